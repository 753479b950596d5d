"""The `casebook` command. The service's modules are imported on use, so that it starts quickly."""

import typer

from app.cli import keys, processes
from app.cli.terminal import refusals_as_one_line

app = typer.Typer(
    help="Finds the few-shot examples that make a language model best at a task.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (processes.serve, processes.worker):
    app.command()(command)
app.add_typer(keys.commands, name="keys")


def main() -> None:
    with refusals_as_one_line():
        app()

"""The `casebook` command. The service's modules are imported on use, so that it starts quickly."""

import typer

from app.cli import datasets, evaluate, jobs, keys, output, predict, processes, rerun, revise, run
from app.cli.terminal import refusals_as_one_line

app = typer.Typer(
    help="Finds the few-shot examples that make a language model best at a task.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    run.run,
    predict.predict,
    output.output,
    revise.revise,
    jobs.jobs,
    jobs.show,
    jobs.cancel,
    jobs.resume,
    rerun.rerun,
    jobs.promote,
    jobs.prompt,
    jobs.export,
    processes.serve,
    processes.worker,
):
    app.command()(command)
app.command("eval")(evaluate.evaluate)
app.add_typer(datasets.commands, name="datasets")
app.add_typer(keys.commands, name="keys")


@refusals_as_one_line()
def main() -> None:
    app()

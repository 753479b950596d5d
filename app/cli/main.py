"""The `casebook` command."""

import os
import sys

import typer

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.command()
def serve(host: str = "127.0.0.1", port: int = 8000) -> None:
    """Run the API. It migrates the database first."""
    from app import logs
    from app.cli.service import build_server
    from app.settings import Settings
    from app.store.context import Context

    settings = Settings()
    logs.configure(settings.log_level)
    build_server(Context.open(settings), host, port).run()


@app.command()
def worker() -> None:
    """Run a Celery worker, with the sweep beside it."""
    # -P keeps a folder named `app` or `worker` in the current directory from being imported.
    os.execv(sys.executable, [sys.executable, "-P", "-m", "worker"])


def main() -> None:
    app()

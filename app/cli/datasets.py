"""`casebook datasets`: finds and deletes stored rows."""

from contextlib import suppress
from typing import Annotated

import typer

from app.cli.connection import Url, connect
from app.cli.outcome import AsJson
from app.cli.terminal import note, one_line, say, say_json, table
from casebook.errors import NotFound
from casebook.schemas.dataset import Dataset

commands = typer.Typer(no_args_is_help=True, help="List, search and delete the stored datasets.")

_HEADING = ["ID", "CREATED (UTC)", "ROWS", "NAME"]
_ROWS_SHOWN = 5


@commands.command("list")
def list_datasets(url: Url = None, as_json: AsJson = False) -> None:
    """List the uploaded datasets, newest first."""
    with connect(url) as client:
        listed = list(client.datasets())
    say_json(listed) if as_json else say(table([_HEADING, *map(_cells, listed)]))


@commands.command()
def search(
    text: Annotated[str, typer.Argument(help="Some of a row's text. Case and spacing may differ.")],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List the datasets in which a row holds a text, and the jobs that use them."""
    with connect(url) as client:
        found = client.search_datasets(text)
    if as_json:
        say_json(found)
    elif found:
        rows = [[*_cells(each), _numbers(each.rows), " ".join(each.jobs)] for each in found]
        say(table([[*_HEADING, "IN ROWS", "JOBS"], *rows]))
    else:
        note("No dataset holds this text.")


@commands.command()
def delete(
    ids: Annotated[list[str], typer.Argument(metavar="DATASET...", help="The datasets' ids.")],
    jobs: Annotated[
        bool, typer.Option("--jobs", help="Also delete the jobs that use them, with their replies.")
    ] = False,
    url: Url = None,
) -> None:
    """Delete datasets for good. One that an alias's job uses is refused."""
    with connect(url) as client:
        # All are looked up first: rows that came in a job's body go with that job.
        for dataset in [client.dataset(each) for each in ids]:
            with suppress(NotFound):
                client.delete_dataset(dataset, jobs=jobs)
            note(f"Deleted {dataset.id}.")


def _cells(dataset: Dataset) -> list[str]:
    created = f"{dataset.created_at:%Y-%m-%d %H:%M}"
    return [dataset.id, created, f"{dataset.row_count:,}", one_line(dataset.name)]


def _numbers(rows: list[int]) -> str:
    return ",".join(map(str, rows[:_ROWS_SHOWN])) + (",…" if len(rows) > _ROWS_SHOWN else "")

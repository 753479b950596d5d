"""`casebook revise`: a finished job's recipes on corrected rows."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.connection import Url, connect
from app.cli.follow import follow
from app.cli.job_file import Json, check_files, source
from app.cli.outcome import AsJson, conclude
from app.cli.run import Encoding, flag


def revise(
    job: Annotated[str, typer.Argument(metavar="JOB", help="A finished job's id, or an alias.")],
    file: Annotated[
        str, typer.Argument(help="All the rows, as they are now: a file or a dataset's id.")
    ],
    name: Annotated[str | None, flag("TEXT", "A name for the revision.", "--name")] = None,
    encoding: Encoding = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Take added, fixed and removed rows into a finished job's recipe. Calls no model."""
    body: Json = {"revise": job, "dataset": source(file, Path()), "name": name}
    check_files(body)
    with connect(url) as client, client.draft(body, encoding=encoding) as draft:
        conclude(follow(client, draft.run), as_json, url=url)

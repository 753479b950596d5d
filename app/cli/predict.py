"""`casebook predict`: a finished job's answers for a file of rows."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli import views
from app.cli.connection import Url, connect
from app.cli.follow import follow
from app.cli.job_file import Json, check_files, source
from app.cli.listed_inputs import listed_inputs
from app.cli.other_models import models_named
from app.cli.outcome import AsJson, conclude_backlog
from app.cli.output import Destination, Format, OutputFile
from app.cli.run import Encoding, flag
from app.cli.terminal import note, say, say_json
from casebook.schemas.task import Task
from casebook.schemas.values import Row


def predict(
    job: Annotated[str, typer.Argument(metavar="JOB", help="A finished job's id, or an alias.")],
    file: Annotated[
        str, typer.Argument(help="The rows to answer: a file, a list in a .txt, or a dataset's id.")
    ],
    output: OutputFile = None,
    format: Format = None,
    recipe: Annotated[
        str | None, flag("ID", "By default the cascade, or else the best prompt.")
    ] = None,
    base_url: Annotated[str | None, flag("URL", "Ask a model on another server.")] = None,
    model: Annotated[str | None, flag("NAME", "Ask another model.")] = None,
    endpoint: Annotated[str | None, flag("NAME", "Ask a model that the operator set up.")] = None,
    max_calls: Annotated[
        int | None, flag("N", "Pause after this many calls. By default, enough for every row.")
    ] = None,
    max_tokens: Annotated[int | None, flag("N", "The same, of tokens.")] = None,
    max_cost: Annotated[float | None, flag("N", "The same, of cost.")] = None,
    name: Annotated[str | None, flag("TEXT", "A name for this job.", "--name")] = None,
    estimate: Annotated[bool, typer.Option("--estimate", help="Stop after the estimate.")] = False,
    encoding: Encoding = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Answer rows that have no answers. Ctrl-C pauses the job.

    Without -o, the answers are printed: up to 50 as a table, and more as CSV.
    """
    caps = {"max_calls": max_calls, "max_tokens": max_tokens, "max_cost": max_cost}
    budget = {cap: most for cap, most in caps.items() if most is not None}
    rows, destination = source(file, Path()), Destination(output, format)
    body: Json = {"predict": job, "dataset": rows, "recipe": recipe, "budget": budget, "name": name}
    check_files(body)
    destination.check(rows if isinstance(rows, Path) else None)
    with connect(url) as client:
        earlier = client.job(job)
        if isinstance(rows, Path):
            body["dataset"] = _listed_rows(rows, earlier.spec.task, encoding) or rows
        named = [model] if model else [], [endpoint] if endpoint else []
        if llms := models_named(lambda: earlier.spec.target, base_url, *named):
            body["target_llm"] = llms[0]
        with client.draft(body, encoding=encoding) as draft:
            planned = draft.estimate()
            if estimate:
                say_json(planned) if as_json else say(views.estimate(planned))
                return
            note(views.estimate(planned))
            conclude_backlog(follow(client, draft.run, planned.warnings), as_json, destination, url)


def _listed_rows(file: Path, task: Task, encoding: str | None) -> list[Row] | None:
    field, *others = task.input_fields
    if others or (inputs := listed_inputs(file, field, encoding)) is None:
        return None
    note(f"{file} is read as a list of {len(inputs):,} inputs.")
    return [{field: each} for each in inputs]

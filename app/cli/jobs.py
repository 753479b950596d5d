"""The commands on jobs that exist."""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, cast

import typer

from app.cli import result_views, served_view, views
from app.cli.connection import Url, connect
from app.cli.follow import follow
from app.cli.inputs import input_row
from app.cli.job_file import Json
from app.cli.model_keys import OWN_KEY, new_key_for
from app.cli.outcome import AsJson, conclude, conclude_backlog, result_of
from app.cli.output import Destination, Format, OutputFile
from app.cli.scorer_process import scorer_for
from app.cli.terminal import say, say_json
from casebook.errors import Invalid
from casebook.schemas.replies import ExportFormat

JobId = Annotated[str, typer.Argument(metavar="JOB", help="The job's id.")]
JobName = Annotated[str, typer.Argument(metavar="JOB", help="The job's id, or an alias.")]


def jobs(
    words: Annotated[
        str | None, typer.Argument(help="Such as a job's name, alias, model, file or status.")
    ] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List the jobs, newest first."""
    with connect(url) as client:
        listed = list(client.jobs(words))
    say_json(listed) if as_json else say(views.jobs(listed))


def show(job_id: JobName, url: Url = None, as_json: AsJson = False) -> None:
    """Show a job's state, its advice and its examples."""
    with connect(url) as client:
        job = client.job(job_id)
        result = result_of(job)
        found = None
        if result and not as_json:
            alias = client.alias(job_id) if job_id != job.id else None
            if alias and alias.recipe:
                found = served_view.of_alias(job, result, alias.name, alias.recipe)
            else:
                found = result_views.result(job, result, url)
    if as_json:
        say_json(job.model_dump(mode="json") | {"result": result})
        return
    say("\n".join([views.state(job, url), *map(views.warning, job.warnings)]))
    if found:
        say(f"\n{found}")
    elif job.status == "succeeded":
        say(f"To read the answers: casebook output {job.id} -o FILE")


def cancel(job_id: JobId, url: Url = None, as_json: AsJson = False) -> None:
    """Stop a job for good. The best so far stays readable."""
    with connect(url) as client:
        job = client.job(job_id).cancel()
    say_json(job) if as_json else say(views.state(job))


def resume(
    job_id: JobId,
    max_calls: Annotated[
        int | None, typer.Option(metavar="N", help="A new cap, with the calls made so far.")
    ] = None,
    max_tokens: Annotated[
        int | None, typer.Option(metavar="N", help="The same, of tokens.")
    ] = None,
    max_cost: Annotated[float | None, typer.Option(metavar="N", help="The same, of cost.")] = None,
    new_key: Annotated[
        bool, typer.Option("--new-key", help=f"Replace one model's key with {OWN_KEY}.")
    ] = False,
    role: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Whose key, such as judge_llm. By default the model at fault."
        ),
    ] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="FILE.py:FUNCTION", help="The job's scorer, as in `run`.")
    ] = None,
    output: OutputFile = None,
    format: Format = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Go on with a paused job, or follow a running one."""
    caps = {"max_calls": max_calls, "max_tokens": max_tokens, "max_cost": max_cost}
    budget = {name: cap for name, cap in caps.items() if cap is not None}
    changes: Json = {"budget": budget} if budget else {}
    with scorer_for(metric) as scorer, connect(url) as client:
        job = client.job(job_id)
        if new_key or role:
            changes |= new_key_for(job, role)
        destination = Destination(output, format)
        destination.check_for(client, job)
        ended = follow(client, partial(job.resume, metric=scorer, **changes))
        if job.spec.is_scored:
            conclude(ended, as_json, url=url)
        else:
            conclude_backlog(ended, as_json, destination, url)


def promote(
    alias: Annotated[str, typer.Argument(metavar="ALIAS", help="The name that callers use.")],
    job_id: JobName,
    recipe: Annotated[str | None, typer.Option(metavar="ID", help="Not the chosen one.")] = None,
    require: Annotated[
        Literal["level", "ahead"] | None,
        typer.Option(help="Refuse unless the job's advice is at least this."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Even if the job is behind, or has not succeeded.")
    ] = False,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Point an alias at a job: a release, or a roll-back."""
    with connect(url) as client:
        before = next((each for each in client.aliases() if each.name == alias), None)
        moved = client.promote(alias, job_id, recipe=recipe, require=require, force=force)
    say_json(moved) if as_json else say(views.promotion(moved, before))


def prompt(
    job_id: JobName,
    text: Annotated[str, typer.Argument(help="The input: a JSON object if it has several fields.")],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Print the prompt for a new input. Calls no model."""
    with connect(url) as client:
        job = client.job(job_id)
        [built] = job.prompts([input_row(job.spec.task, text)])
    say_json(built) if as_json else say(served_view.prompt(job.spec, built))


def export(
    job_id: JobName,
    format: Annotated[
        str, typer.Option(metavar="NAME", help="bundle, json, dspy, langchain or promptfoo.")
    ] = "bundle",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write it to this file.")
    ] = None,
    recipe: Annotated[str | None, typer.Option(metavar="ID", help="Not the chosen one.")] = None,
    url: Url = None,
) -> None:
    """Export the prompt as a file that needs no service. Only a bundle holds every kind."""
    if format == "bundle" and not output and sys.stdout.isatty():
        raise Invalid("no_output", "A bundle is not text. Give --output FILE.")
    with connect(url) as client, tempfile.TemporaryDirectory() as folder:
        job = client.job(job_id)
        file = output or Path(folder, "export")
        try:
            job.export(file, cast(ExportFormat, format), recipe=recipe)
        except OSError as error:
            message = f"{file} cannot be written: {error.strerror}."
            raise Invalid("unwritable_file", message) from error
        if not output:
            _print_export(file, format)


def _print_export(file: Path, format: str) -> None:
    if format == "bundle":
        typer.echo(file.read_bytes(), nl=False)
    else:
        say_json(json.loads(file.read_bytes()))

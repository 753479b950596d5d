"""The commands on jobs that exist."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from app.cli import views
from app.cli.connection import Url, connect
from app.cli.follow import follow
from app.cli.hosted_scorer import FLAG, hosted
from app.cli.inputs import input_row, prompts_for
from app.cli.model_keys import OWN_KEY, keys_for
from app.cli.outcome import AsJson, conclude, with_result
from app.cli.terminal import note, say, say_json
from casebook._job import save_export
from casebook._scorer import is_hosted
from casebook._transport import Json, job_path
from casebook.errors import Invalid
from casebook.schemas.job import ACTIVE

JobId = Annotated[str, typer.Argument(metavar="JOB", help="The job's id.")]


def jobs(
    words: Annotated[
        str | None, typer.Argument(help="Words in a job's name, alias or status.")
    ] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List the jobs, newest first."""
    with connect(url) as client:
        listed = list(client.every("/v1/jobs", q=words))
    say_json(listed) if as_json else say(views.jobs(listed))


def show(job_id: JobId, url: Url = None, as_json: AsJson = False) -> None:
    """Show a job's state, its advice and its examples."""
    with connect(url) as client:
        job = with_result(client, client.get(job_path(job_id)))
    if as_json:
        say_json(job)
        return
    say("\n".join([views.state(job), *map(views.warning, job["warnings"])]))
    if job["result"]:
        say(f"\n{views.result(job)}")


def cancel(job_id: JobId, url: Url = None, as_json: AsJson = False) -> None:
    """Stop a job for good. The best so far stays readable."""
    with connect(url) as client:
        job = client.post(job_path(job_id, "/cancel"), {})
    say_json(job) if as_json else say(views.state(job))


def resume(
    job_id: JobId,
    max_calls: Annotated[
        int | None, typer.Option(metavar="N", help="A new cap, with the calls made so far.")
    ] = None,
    new_key: Annotated[
        bool, typer.Option("--new-key", help=f"Replace the model's key with {OWN_KEY}.")
    ] = False,
    metric: Annotated[
        str | None, typer.Option(metavar="FILE.py:FUNCTION", help="The job's scorer, as in `run`.")
    ] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Go on with a paused job, or follow a running one."""
    changes: Json = {} if max_calls is None else {"budget": {"max_calls": max_calls}}
    with hosted(metric, url) as scorer, connect(url) as client:
        job = client.get(job_path(job_id))
        if metric:
            changes |= scorer(job["spec"])
            # A command that was killed leaves its job running, with a scorer that is gone.
            if job["status"] in ACTIVE:
                client.post(job_path(job_id, "/pause"), {})
        elif job["status"] == "paused" and is_hosted(job["spec"]):
            raise Invalid("no_scorer", f"The job's scorer ended with its command. Add {FLAG}.")
        if new_key:
            keys = keys_for(job["spec"])
            if not keys:
                raise Invalid("no_key", f"--new-key needs {OWN_KEY}, and a job with a base URL.")
            changes |= {role: {"api_key": key} for role, key in keys.items()}
        # It may have finished while nobody followed it.
        if changes or job["status"] != "succeeded":
            job = follow(client, lambda: client.post(job_path(job_id, "/resume"), changes))
        conclude(client, job, as_json)


def prompt(
    job_id: JobId,
    text: Annotated[str, typer.Argument(help="The input: a JSON object if it has several fields.")],
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Print the prompt for a new input. Calls no model."""
    with connect(url) as client:
        job = client.get(job_path(job_id))
        [built] = prompts_for(client, job, [input_row(job["spec"], text)])
    say_json(built) if as_json else say(views.prompt(job["spec"], built))


def export(
    job_id: JobId,
    format: Annotated[
        str, typer.Option(metavar="NAME", help="bundle, json, dspy, langchain or promptfoo.")
    ] = "json",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write it to this file.")
    ] = None,
    recipe: Annotated[str | None, typer.Option(metavar="ID", help="Not the chosen one.")] = None,
    url: Url = None,
    _as_json: Annotated[bool, typer.Option("--json", help="All but a bundle are JSON.")] = False,
) -> None:
    """Export the prompt as a file that needs no service. Only a bundle holds every kind."""
    if format == "bundle" and not output and sys.stdout.isatty():
        raise Invalid("no_output", "A bundle is not text. Give --output FILE.")
    path = job_path(job_id, "/export")
    with connect(url) as client:
        if output:
            try:
                save_export(client, job_id, output, format, recipe)
            except OSError as error:
                raise Invalid(
                    "unwritable_file", f"{output} cannot be written: {error.strerror}."
                ) from error
        elif format == "bundle":
            client.download(path, held := io.BytesIO(), format=format, recipe=recipe)
            typer.echo(held.getvalue(), nl=False)
        else:
            say_json(client.get(path, format=format, recipe=recipe))
        # Some formats have no place for this.
        if format != "bundle" and (omission := client.get(path, recipe=recipe)["omission"]):
            note(f"Warning: {omission} `--format bundle` holds the recipe whole.")

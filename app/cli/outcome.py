"""Shows a job with what it has found."""

from collections.abc import Sequence
from typing import Annotated

import typer

from app.cli import views
from app.cli.inputs import prompts_for
from app.cli.terminal import note, say, say_json
from casebook._transport import Json, Transport, job_path
from casebook.errors import Conflict

AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]

_INTERRUPTED = 130


def with_result(client: Transport, job: Json) -> Json:
    try:
        return job | {"result": client.get(job_path(job["id"], "/result"))}
    except Conflict:
        return job | {"result": None}


def conclude(client: Transport, job: Json, as_json: bool, tries: Sequence[Json] = ()) -> Json:
    """Shows the job, and gives it with its result. Exits with an error unless it succeeded."""
    job, succeeded = with_result(client, job), job["status"] == "succeeded"
    if as_json:
        say_json(job | {"prompts": prompts_for(client, job, tries) if tries and succeeded else []})
    elif succeeded:
        say(f"\n{views.state(job)}\n\n{views.result(job)}")
        for prompt in prompts_for(client, job, tries) if tries else ():
            say(f"\nThe prompt for a new input:\n\n{views.prompt(job['spec'], prompt)}")
    if not succeeded:
        note(views.state(job))
        raise typer.Exit(_INTERRUPTED if client.interrupted else 1)
    return job

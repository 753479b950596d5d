"""Shows a job with what it has found."""

from collections.abc import Sequence
from typing import Annotated

import typer

from app.cli import result_views, served_view, views
from app.cli.follow import Ended
from app.cli.output import Destination
from app.cli.terminal import note, say, say_json
from casebook import Job
from casebook.errors import Conflict
from casebook.schemas.result import Result
from casebook.schemas.values import Row

AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]

_INTERRUPTED = 130


def result_of(job: Job) -> Result | None:
    """The job's result, if it has one yet."""
    try:
        return job.result
    except Conflict:
        return None


def conclude(
    ended: Ended, as_json: bool, tries: Sequence[Row] = (), url: str | None = None
) -> None:
    """Shows the job and the prompts for `tries`. Exits with an error unless it succeeded."""
    job = ended.job
    succeeded = job.status == "succeeded"
    prompts = job.prompts(tries) if tries and succeeded else []
    if as_json:
        say_json(job.model_dump(mode="json") | {"result": result_of(job), "prompts": prompts})
    elif succeeded:
        say(f"\n{views.state(job)}\n\n{result_views.result(job, job.result, url)}")
        for prompt in prompts:
            say(f"\nThe prompt for a new input:\n\n{served_view.prompt(job.spec, prompt)}")
    elif (so_far := result_of(job)) and so_far.models:
        say(f"\n{result_views.result(job, so_far)}\n")
    _exit_unless_succeeded(ended, url)


def conclude_backlog(
    ended: Ended, as_json: bool, destination: Destination, url: str | None
) -> None:
    """The same for a `predict` job. Its answers are delivered only if they are all there."""
    job = ended.job
    succeeded, is_in_json = job.status == "succeeded", as_json and not destination.file
    if succeeded and not is_in_json:
        destination.deliver(job)
    if as_json:
        rows = {"output": list(job.output())} if succeeded and is_in_json else {}
        say_json(job.model_dump(mode="json") | rows)
    _exit_unless_succeeded(ended, url, destination.flags)
    note(views.state(job))


def _exit_unless_succeeded(ended: Ended, url: str | None, output_flags: str = "") -> None:
    if ended.job.status != "succeeded":
        note(views.state(ended.job, url, output_flags))
        raise typer.Exit(_INTERRUPTED if ended.was_interrupted else 1)

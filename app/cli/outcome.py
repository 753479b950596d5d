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
from casebook.prompting.fields import input_text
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
    ended: Ended,
    as_json: bool,
    tries: Sequence[Row] = (),
    to_answer: Sequence[Row] = (),
    url: str | None = None,
) -> None:
    """Shows the job, the prompts for `tries`, and the answers to `to_answer`.

    Exits with an error unless the job succeeded.
    """
    job = ended.job
    succeeded = job.status == "succeeded"
    prompts = job.prompts(tries) if tries and succeeded else []
    if as_json:
        found = {"result": result_of(job), "prompts": prompts}
        answers = {"predictions": job.predict(to_answer)} if to_answer and succeeded else {}
        say_json(job.model_dump(mode="json") | found | answers)
    elif succeeded:
        say(f"\n{views.state(job)}\n\n{result_views.result(job, job.result, url)}")
        for prompt in prompts:
            say(f"\nThe prompt for a new input:\n\n{served_view.prompt(job.spec, prompt)}")
        if to_answer:
            inputs = [input_text(job.spec.task, row) for row in to_answer]
            say(f"\n{views.predictions(inputs, job.predict(to_answer))}")
    elif (so_far := result_of(job)) and so_far.models:
        say(f"\n{result_views.result(job, so_far)}\n")
    _exit_unless_succeeded(ended)


def conclude_backlog(ended: Ended, as_json: bool, destination: Destination) -> None:
    """The same for a `predict` job. Its answers are delivered only if they are all there."""
    job = ended.job
    succeeded, is_in_json = job.status == "succeeded", as_json and not destination.file
    if succeeded and not is_in_json:
        destination.deliver(job)
    if as_json:
        rows = {"output": list(job.output())} if succeeded and is_in_json else {}
        say_json(job.model_dump(mode="json") | rows)
    _exit_unless_succeeded(ended, destination.flags)
    note(views.state(job))


def _exit_unless_succeeded(ended: Ended, resume_flags: str = "") -> None:
    if ended.job.status != "succeeded":
        note(views.state(ended.job, resume_flags))
        raise typer.Exit(_INTERRUPTED if ended.was_interrupted else 1)

"""The kinds of job. Each is a package of its own, which this table finds by the kind's name."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from app.engine import evaluate, optimize, predict, revise
from app.engine.stages.job_run import JobRun
from app.engine.submission.draft import Draft, Preview, Submitter
from casebook.schemas.job import Kind
from casebook.schemas.result import Result


@dataclass(frozen=True)
class JobKind:
    """What a kind of job must do. Each function takes the kind's own request, spec and plan."""

    plan: Callable[[Submitter, Any], Draft[Any, Any]]
    """Checks a request, and settles all that needs no model."""
    preview: Callable[[Draft[Any, Any]], Preview]
    """What the estimate shows of it."""
    run: Callable[[JobRun[Any, Any]], Awaitable[Result | None]]
    """Takes the job through its phases, from wherever its last slice left it. It gives the job's
    result, if its kind has one."""


KINDS: dict[Kind, JobKind] = {
    "optimize": JobKind(optimize.plan, optimize.preview, optimize.run),
    "evaluate": JobKind(evaluate.plan, evaluate.preview, evaluate.run),
    "predict": JobKind(predict.plan, predict.preview, predict.run),
    "revise": JobKind(revise.plan, revise.preview, revise.run),
}

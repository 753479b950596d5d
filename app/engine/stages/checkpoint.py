"""A search's checkpoint: what is stored after each round, and the view of it that callers get."""

from typing import Any, Literal

from pydantic import ValidationError

from app.engine.job_data import JobData
from app.selection import registry
from app.selection.strategy import Strategy
from app.store import checkpoints, jobs
from app.store.database import Database
from casebook.errors import Conflict
from casebook.schemas.job import Job
from casebook.schemas.replies import Checkpoint
from casebook.schemas.values import Value


class Saved(Value):
    version: Literal[1] = 1
    budget: int
    """The pairs that the strategy was planned to score."""
    pairs_told: int
    strategy: dict[str, Any]


def load_saved(db: Database, job_id: str) -> Saved | None:
    state = checkpoints.state(db, job_id)
    try:
        return Saved(**state) if state else None
    except ValidationError as error:
        message = "A newer release of Casebook wrote this job's checkpoint. Upgrade every process."
        raise Conflict("unreadable_checkpoint", message) from error


def strategy_for(data: JobData, budget: int, state: dict[str, Any] | None) -> Strategy:
    problem = data.problem(budget)
    return registry.restore(problem, state) if state else registry.start(problem)


def describe(db: Database, job: Job) -> Checkpoint:
    """Worked out on request: the stored form is factored, and far smaller than V̂⁻¹."""
    if job.spec.evaluate:
        raise Conflict("no_result", "An evaluation searches nothing, so it has no checkpoint.")
    saved = load_saved(db, job.id) if job.phase != "prepare" else None
    if saved is None:
        raise checkpoints.nothing_yet(job)
    data = JobData.load(db, job, jobs.inputs(db, job.id).plan)
    strategy = strategy_for(data, saved.budget, saved.strategy)
    belief, pool = strategy.belief(), data.search_pool
    return Checkpoint(
        round=strategy.round,
        features=[
            feature.name if feature.exemplar is None else f"row:{pool.numbers[feature.exemplar]}"
            for feature in belief.features
        ],
        alpha=belief.alpha.tolist(),
        v_inv=belief.v_inv.tolist(),
        top=[list(pool.row_numbers(subset)) for subset in belief.top],
        challengers=[list(pool.row_numbers(subset)) for subset in belief.challengers],
    )

"""The checkpoints of the search and of the race, and the view of the search's that callers get."""

from typing import Any, Literal

from pydantic import Field, ValidationError

from app.engine.optimize.running.data import JobData
from app.engine.optimize.running.problem import search_pool, strategy_for
from app.planning.plan import OptimizePlan
from app.selection.race import without
from app.store import checkpoints, jobs
from app.store.database import Database
from casebook.errors import Conflict, TooLarge
from casebook.schemas import limits
from casebook.schemas.job import Job, OptimizeSpec
from casebook.schemas.replies import Checkpoint
from casebook.schemas.result import Mistake
from casebook.schemas.values import Value


class SavedSearch(Value):
    version: Literal[2] = 2
    budget: int
    """The trials that the strategy was planned to run."""
    trials_told: int
    strategy: dict[str, Any]


class SavedCascade(Value):
    """How far the choice of the cascade's prompt has come."""

    paid_before: int
    """The trials that its model had been paid for when it began."""
    trials: int
    """Those that it may pay for, of which its race gets `race_trials`."""
    race_trials: int
    allowance: int
    race: dict[str, Any] | None = None
    rows_to_ask: int | None = None
    """How many rows the chosen prompt is then asked about."""


class SavedRace(Value):
    screen_allowance: int | None = None
    allowance: int | None = None
    """The trials that the race may have asked for, by the screen's end and by its own."""
    search_gain: float = 0.0
    token_scale: float | None = None
    """The tokens that the endpoint counts for each one that we estimate."""
    subsets: dict[str, list[list[int]]] = Field(default_factory=dict)
    """By recipe, the subsets that its scores are of."""
    race: dict[str, Any] | None = None
    cascade: SavedCascade | None = None
    asked_with: str | None = None
    """The recipe that the cascade was last fitted for, in this job or the one that it continues."""
    mistakes: list[Mistake] | None = None
    """Once it has ended: the validation rows that its winner got wrong, for the report."""


def load_search(db: Database, job_id: str) -> SavedSearch | None:
    state = checkpoints.state(db, job_id)
    try:
        return SavedSearch(**state) if state else None
    except ValidationError as error:
        message = "A newer release of Casebook wrote this job's checkpoint. Upgrade every process."
        raise Conflict("unreadable_checkpoint", message) from error


def load_race(db: Database, job_id: str) -> SavedRace:
    return SavedRace.model_validate(checkpoints.race(db, job_id) or {}, extra="ignore")


def inherit_race(db: Database, parent_id: str) -> dict[str, Any] | None:
    """The parent's scores, for a job that continues it and plans its own allowances."""
    saved = load_race(db, parent_id)
    if saved.race is None:
        return None
    race = without(saved.race, ())
    kept = saved.model_dump(include={"token_scale", "subsets", "asked_with"})
    return SavedRace(**kept, race=race).model_dump()


def describe_search(db: Database, job: Job) -> Checkpoint:
    """Works out the search's linear model. The stored form is factored, and far smaller."""
    spec, plan = job.spec, jobs.inputs(db, job.id).plan
    if not (
        isinstance(spec, OptimizeSpec) and isinstance(plan, OptimizePlan) and plan.shares.search
    ):
        raise Conflict("no_result", "This job searches nothing, so it has no checkpoint.")
    saved = load_search(db, job.id) if job.phase != "prepare" else None
    if saved is None:
        raise checkpoints.nothing_yet(job)
    pool = search_pool(data := JobData.load(db, job, spec, plan))
    subsets = spec.search.top_m + spec.search.challengers
    if min(subsets * spec.search.subset_size, len(pool.numbers)) > limits.CHECKPOINT_EXEMPLARS:
        message = (
            f"A checkpoint is shown for up to {limits.CHECKPOINT_EXEMPLARS:,} exemplars, but this "
            f"job's `top_m` and `challengers` make {subsets} subsets of {spec.search.subset_size}. "
            "The job can still be resumed, and its result has the top subsets."
        )
        raise TooLarge("checkpoint_too_large", message)
    strategy = strategy_for(data, pool, saved.budget, saved.strategy)
    belief = strategy.belief()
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

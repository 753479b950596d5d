"""An optimization chooses a recipe on validation rows, and tests it on held-out ones."""

from app.engine.optimize.planning.continued import plan_continued
from app.engine.optimize.planning.fresh import plan_fresh
from app.engine.optimize.planning.preview import preview
from app.engine.optimize.running.phases import run
from app.engine.submission.draft import Draft, Submitter
from app.planning.plan import OptimizePlan
from app.store import aliases
from casebook.schemas.job import OptimizeSpec
from casebook.schemas.requests import OptimizeRequest

__all__ = ["plan", "preview", "run"]


def plan(by: Submitter, request: OptimizeRequest) -> Draft[OptimizeSpec, OptimizePlan]:
    if request.continue_from:
        parent_id, _ = aliases.resolve(
            by.context.db, by.tenant, request.continue_from, "continue_from"
        )
        return plan_continued(by, request, parent_id)
    return plan_fresh(by, request)

"""Counts the jobs that have had one holdout. Each was a chance for luck to look like a gain."""

from app.planning.plan import Plan
from app.store import jobs
from app.store.database import Database


def looks_so_far(db: Database, parent_id: str, parent: Plan) -> int:
    """Counts the holdout's uses, by the jobs that it continues and all that continue those."""
    continuations = jobs.continuations(db, parent.pool.dataset)
    first_of: dict[str, str] = {}
    for each in continuations:  # oldest first, so a parent comes before its children
        first_of[each.id] = first_of.get(each.parent_id, each.parent_id)
    first = first_of.get(parent_id, parent_id)
    family = [each for each in continuations if first_of[each.id] == first]
    # A deleted job is missing from the family, but later ones had counted it.
    return max(1 + len(family), parent.holdout.looks, *(each.looks or 1 for each in family))

"""The prompt that a report shows."""

from dataclasses import dataclass

from app.evaluation.ways import Way
from app.pools.loading import load_rows
from app.serving.prompts import Served
from app.serving.sample_prompt import sample_prompt
from app.store import datasets
from casebook.prompting.compose import compose
from casebook.prompting.query import Query
from casebook.prompting.tool_turns import said_in
from casebook.schemas.job import ACTIVE
from casebook.schemas.values import Row


@dataclass(frozen=True)
class Sent:
    row: Row
    is_held_out: bool
    messages: list[tuple[str, str]]
    """Each one's role and text. Empty if there is no prompt to show."""


def sent_by(served: Served, way: Way) -> Sent:
    """A real prompt: for the first held-out input, or else for one of the job's rows."""
    db, job, plan = served.db, served.job, served.inputs.plan
    dataset, numbers = plan.holdout.dataset, plan.holdout.rows
    if not (is_held_out := bool(numbers)):
        dataset = plan.pool.dataset
        numbers = plan.pool.rows(datasets.get(db, served.tenant, dataset).row_count)
    row = datasets.rows_at(db, dataset, numbers[:1])[numbers[0]]
    recipe = served.recipe(way.prompt.id) if way.prompt else None
    # A page that follows a job must not fit a ranker beside its worker.
    is_unready = job.status in ACTIVE or job.phase == "prepare"
    if recipe is None or (recipe.picker.needs_embeddings and is_unready):
        return Sent(row, is_held_out, [])
    if is_held_out:
        prompt = sample_prompt(served, way.id).prompt
    else:
        query = Query(row)
        if recipe.picker.needs_embeddings:
            query = load_rows(db, job.spec.task, plan.pool, dataset).query(numbers[0])
        prompt = compose(recipe, served.pool(recipe), query, job.spec.target).prompt
    if job.spec.target.is_base_model:
        return Sent(row, is_held_out, [("prompt", prompt.text)])
    return Sent(row, is_held_out, [(each["role"], said_in(each)) for each in prompt.messages])

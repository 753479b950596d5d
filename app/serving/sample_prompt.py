"""A real prompt to show people: the one for a job's first held-out input."""

from app.pools.loading import load_rows, load_scored_pool
from app.serving.prompts import Served
from app.store import datasets
from casebook.errors import Conflict
from casebook.prompting.compose import Composed, compose
from casebook.prompting.query import Query


def sample_prompt(served: Served, recipe_id: str | None = None) -> Composed:
    """Composes it from the pool that was scored, since the served one may hold the input itself."""
    db, job, plan, recipe = served.db, served.job, served.inputs.plan, served.recipe(recipe_id)
    if not plan.holdout.rows:
        message = "This job has no held-out rows. Send an input of your own to /prompts."
        raise Conflict("no_holdout", message)
    dataset, number = plan.holdout.dataset, plan.holdout.rows[0]
    if recipe.picker.needs_embeddings:
        pool = load_scored_pool(db, job, plan.pool, with_ranker=recipe.picker.needs_ranker)
        query = load_rows(db, job.spec.task, plan.pool, dataset).query(number)
    else:
        pool, query = served.pool(recipe), Query(datasets.rows_at(db, dataset, [number])[number])
    return compose(recipe, pool, query, job.spec.target)

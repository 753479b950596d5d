"""Carries a job's recipes over to corrected rows."""

from collections.abc import Collection, Mapping, Sequence

from app.planning.plan import PoolPlan
from casebook.errors import Invalid
from casebook.schemas.cascade import CASCADE, CLASSIFIER, Join
from casebook.schemas.recipe import RankedRecipe
from casebook.schemas.result import Result
from casebook.schemas.values import Notice


def served_recipes(result: Result) -> list[RankedRecipe]:
    """Those that answer by default: the best prompt, and the one that the cascade asks with."""
    return [result.recipe, *([result.recipe_by_id(CASCADE)] if result.cascade else [])]


def preferring(result: Result, recipe_id: str | None) -> Result:
    """The result, with the prompt that an alias names as its own."""
    if recipe_id in (None, CASCADE, CLASSIFIER):
        return result
    return result.replace(recipe=result.recipe_by_id(recipe_id))


def renumbered(result: Result, pool: PoolPlan, moved: Mapping[int, int]) -> Result:
    """The result's recipes on the new rows, without what was measured on the old ones.

    `moved` gives the new number of each row that remains. A recipe keeps its id, and goes if it
    has none of its rows left.
    """

    def remaining(rows: Sequence[int]) -> list[int]:
        return list(dict.fromkeys(moved[row] for row in rows if row in moved))

    recipes = {}
    for each in result.recipes:
        subsets = list(filter(None, map(remaining, each.subsets)))
        if subsets or not each.subsets:
            recipe = pool.recipe(each.replace(subsets=subsets))
            recipes[each.id] = recipe.ranked(prompt_tokens=each.prompt_tokens).replace(id=each.id)
    for each in served_recipes(result):
        if each.id not in recipes:
            message = (
                f"The recipe `{each.id}` shows fixed examples, and the rows hold none of them. "
                "Keep at least one, or start a new job on these rows."
            )
            raise Invalid("too_few_rows", message, "dataset")
    top = [each.replace(rows=rows) for each in result.subsets if (rows := remaining(each.rows))]
    return Result(
        subsets=[each.replace(rank=rank, exemplars=[]) for rank, each in enumerate(top, 1)],
        recipe=recipes[result.recipe.id],
        recipes=list(recipes.values()),
        cascade=result.cascade,
        why_no_cascade=result.why_no_cascade,
        joins={name: join for name, join in result.joins.items() if name in recipes},
    )


def relabelled(result: Result, labels: Sequence[str], new: Collection[str]) -> Result:
    """The result for these `labels`. The `new` ones had no rows when its cascade was fitted."""
    if cascade := result.cascade:
        unfitted = {*cascade.new_labels, *new}
        cascade = cascade.replace(new_labels=[label for label in labels if label in unfitted])
    joins = {name: _with_only(join, set(labels)) for name, join in result.joins.items()}
    return result.replace(cascade=cascade, joins=joins)


def subset_warnings(result: Result, moved: Collection[int], fixed: Collection[int]) -> list[Notice]:
    """Says what became of the fixed examples of the `result` that is revised."""
    served = {row for each in served_recipes(result) for rows in each.subsets for row in rows}
    others = {row for each in result.subsets for row in each.rows} - served
    said = []
    for rows, name in (served, "that are served"), (others, "that are not served by default"):
        gone = sum(row not in moved for row in rows)
        corrected = sum(row in moved and row in fixed for row in rows)
        if gone or corrected:
            said.append(
                f"Of the {len(rows)} fixed examples {name}, {len(rows) - gone} remain, "
                f"{corrected} of them corrected."
            )
    if not said:
        return []
    said.append("No other row takes the place of one that is gone: that takes a new search.")
    return [Notice(code="subset_changed", message=" ".join(said))]


def _with_only(join: Join, labels: set[str]) -> Join:
    kept = [at for at in range(len(join.counts)) if {join.said[at], join.right[at]} <= labels]
    return join.replace(
        said=[join.said[at] for at in kept],
        right=[join.right[at] for at in kept],
        counts=[join.counts[at] for at in kept],
    )

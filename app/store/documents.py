"""The JSON that a job is stored as. Each document has a version, and is upgraded when read."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from app.evaluation.summary import BASELINE_NAMES
from app.evaluation.verdict import advise
from casebook.errors import Conflict
from casebook.schemas.job import JobSpec
from casebook.schemas.plan import Plan
from casebook.schemas.recipe import Entrant, Recipe
from casebook.schemas.result import Advice, Comparison, Result, race_fields
from casebook.schemas.values import Value

VERSION = 2
"""Version 1 has no number."""

Document = dict[str, Any]
V = TypeVar("V", bound=Value)


def written(value: Value) -> Document:
    return {"version": VERSION, **value.model_dump(mode="json")}


def read_spec(spec: Document) -> JobSpec:
    return _read(JobSpec, spec, lambda: spec)


def read_plan(plan: Document, spec: Document) -> Plan:
    return _read(Plan, plan, lambda: _plan_from_1(plan, spec["search"]))


def read_result(result: Document, spec: Document) -> Result:
    return _read(Result, result, lambda: _result_from_1(result, spec))


def read_advice(holdout: Mapping[Any, Any], spec: Document) -> Advice:
    """Version 1 stored none, but it follows from the baselines."""
    if holdout.get("advice"):
        return Advice.model_validate(holdout["advice"], extra="ignore")
    compared = {name: Comparison(**each) for name, each in holdout["baselines"].items()}
    rivals = [name for name in BASELINE_NAMES if name != "current" or spec["search"]["current"]]
    return advise(compared, rivals)


def _read(kind: type[V], stored: Document, from_1: Callable[[], Document]) -> V:
    version = stored.get("version", 1)
    if version > VERSION:
        message = "A newer release of Casebook wrote this job. Upgrade every process."
        raise Conflict("unreadable_job", message)
    # A request's unknown field is a typo. A document's is from a release that added it.
    return kind.model_validate(from_1() if version == 1 else stored, extra="ignore")


def _plan_from_1(plan: Document, search: Document) -> Document:
    """The job goes on as it was planned: a whole search, then a choice among five generators."""
    generators = ["best" if search["generator"] == "auto" else search["generator"]]
    if plan["generator_pairs"]:
        generators = ["best", "knn", "mmr", "knn-pool", "mmr-pool"]
    return plan | {
        "cross_fitted": False,
        "generators": generators,
        "shot_counts": [search["shots"]],
        "shots_given": True,
        "opening_pairs": None,
        "screen_pairs": 0,
        "digests": {"validation": "", "holdout": ""},
    }


def _result_from_1(result: Document, spec: Document) -> Document:
    ranked = [subset["rows"] for subset in result["subsets"]] or [[]]

    def entrant(generator: Any, subsets: int, **findings: float) -> Entrant:
        recipe = Recipe.of(generator, spec["search"]["shots"], ranked[:subsets])
        return Entrant.entered(recipe, **findings)

    served = entrant(result["generator"], result["routed_subsets"])
    tried = [entrant(**trial) for trial in result["generator_trials"]]
    by_id = {each.id: each for each in [served, *sorted(tried, key=lambda e: -(e.score or 0))]}
    upgraded = race_fields(list(by_id.values())) | result
    if holdout := result["holdout"]:
        upgraded["holdout"] = holdout | {"advice": read_advice(holdout, spec)}
    return upgraded

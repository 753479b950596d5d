"""Plans an evaluation: a finished result's recipe on new rows, alone or against another job's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from app.datasets.checks.rows import input_key, inspect_rows
from app.datasets.values import listed
from app.engine.submission.draft import Draft, admit_models, check_budget, unsealed
from app.engine.submission.rates import recipe_rate
from app.engine.submission.sources import Source, open_source
from app.models.endpoints import check_host, with_output_of
from app.rows import Mapped
from app.store import aliases, checkpoints, jobs
from app.store.context import Context
from casebook.errors import CasebookError, Conflict, Invalid
from casebook.prompting.lookup import has_field
from casebook.prompting.own_prompt import slots
from casebook.prompting.text import fold
from casebook.schemas import limits
from casebook.schemas.job import FINISHED, JobSpec
from casebook.schemas.llm import LlmSpec, Role
from casebook.schemas.plan import Plan, Rates, Spend
from casebook.schemas.result import Result, serving
from casebook.schemas.spec import JobRequest
from casebook.schemas.task import Task
from casebook.schemas.values import Notice, Row

_OF_A_SEARCH = ("dataset", "validation", "task", "llm", "teacher_llm", "search", "continue_from")
_NO_SEARCH: dict[str, Any] = {
    "taught_rows": [],
    "search_rows": [],
    "generator_rows": [],
    "generators": [],
    "opening_pairs": 0,
    "screen_pairs": 0,
    "generator_pairs": 0,
    "inherited_pairs": 0,
}


@dataclass(frozen=True)
class _Scored:
    """A finished job, with the recipe that is to be scored as the one that it serves."""

    id: str
    spec: JobSpec
    """With its secrets."""
    plan: Plan
    dialects: dict[str, Any]
    result: Result
    dataset: Source

    @property
    def pool(self) -> list[int]:
        return self.plan.pool_rows(len(self.dataset.rows))

    def rate(self, llm: LlmSpec, judge: LlmSpec | None, queries: Sequence[Row]) -> Spend:
        spec = self.spec.model_copy(update={"target_llm": llm, "judge_llm": judge})
        return recipe_rate(spec, self.result.recipe, self.dataset.rows, self.pool, queries)


def draft_evaluation(
    context: Context, tenant: str, request: JobRequest, name: str, any_host: bool
) -> Draft:
    _check_fields(request)
    ours = _open(context, tenant, request, name, "evaluate")
    theirs = (
        _open(context, tenant, request, request.against, "against") if request.against else None
    )
    both = [ours, theirs] if theirs else [ours]
    if theirs:
        _check_same_task(ours, theirs)
    assert not isinstance(request.holdout, int | None)
    source = open_source(context.db, tenant, "holdout", request.holdout)
    rows, warnings = _new_rows(source, both)

    llms, dialects = _models(context, request, ours, theirs, any_host)
    queries, judge = Mapped(source.rows.__getitem__, rows), llms.get("judge_llm")
    each_row = ours.rate(llms["llm"], judge, queries)
    if theirs:
        each_row += theirs.rate(llms["against_llm"], judge, queries)
    check_budget(request.budget, each_row * len(rows), Spend())
    spec = JobSpec(
        dataset=ours.dataset.id,
        validation=0,
        holdout=source.id,
        task=ours.spec.task,
        llm=llms["llm"],
        scorer=request.scorer or ours.spec.scorer,
        search=ours.spec.search,
        budget=request.budget,
        evaluate=ours.id,
        against=theirs.id if theirs else None,
    ).with_llms(llms)
    plan = ours.plan.model_copy(
        update=_NO_SEARCH
        | {
            "validation_dataset": ours.dataset.id,
            "holdout_dataset": source.id,
            "holdout_rows": rows,
            "rates": Rates(pair=each_row, holdout_row=each_row),
            "against_recipe": theirs.result.recipe.id if theirs else None,
        }
    )
    sources = {each.id: each for each in (ours.dataset, source)}
    result = ours.result.model_copy(update={"holdout": None})
    return Draft(spec, plan, warnings, sources, dialects=dialects, result=result)


def _check_fields(request: JobRequest) -> None:
    for name in _OF_A_SEARCH:
        if name in request.model_fields_set and getattr(request, name) is not None:
            fix = {
                "llm": "Give another model as `target_llm`.",
                "dataset": "Give the new rows as `holdout`.",
            }
            message = f"An evaluation searches nothing, so it takes no `{name}`. "
            raise Invalid("invalid_field", message + fix.get(name, "Leave it out."), name)
    if isinstance(request.holdout, int | None):
        code = "missing_field" if request.holdout is None else "invalid_field"
        message = "An evaluation needs `holdout`: the rows to score on, or a dataset's id."
        raise Invalid(code, message, "holdout")
    if request.against_llm and not request.against:
        raise Invalid("invalid_field", "`against_llm` goes with `against`.", "against_llm")


def _open(context: Context, tenant: str, request: JobRequest, name: str, param: str) -> _Scored:
    db = context.db
    try:
        job_id, recipe_id = aliases.resolve(db, tenant, name)
        job = jobs.get(db, tenant, job_id)
        if job.status not in FINISHED:
            message = f"{job.id} is {job.status}. Wait for it to finish, or cancel it."
            raise Conflict("job_not_finished", message)
        result, inputs = checkpoints.bare_result(db, job.id), jobs.inputs(db, job.id)
        if result is None or not result.subsets:
            raise checkpoints.nothing_yet(job)
    except CasebookError as error:
        error.param = param
        raise
    return _Scored(
        job.id,
        unsealed(context, job.spec, inputs.secrets, request),
        inputs.plan,
        inputs.dialects,
        result.model_copy(update=serving(result.entrant(recipe_id))),
        open_source(db, tenant, "dataset", inputs.plan.pool_dataset),
    )


def _check_same_task(ours: _Scored, theirs: _Scored) -> None:
    """Instructions and formats may differ, and a new job may have a few labels more or less."""
    one, other = ours.spec.task, theirs.spec.task
    differing = [
        name
        for name in ("input_fields", "answer_field", "metric", "conversation", "any_answer")
        if _plain(getattr(one, name)) != _plain(getattr(other, name))
    ]
    shared = {*map(fold, one.labels)} & {*map(fold, other.labels)}
    if 2 * len(shared) < min(len(one.labels), len(other.labels)):
        differing.append("labels")
    if differing:
        first, second = (getattr(task, differing[0]) for task in (one, other))
        raise Invalid(
            "different_tasks",
            f"The two jobs have different tasks, so their scores cannot be compared: "
            f"`task.{differing[0]}` is {_shown(first)} in {ours.id}, and {_shown(second)} in "
            f"{theirs.id}.",
            "against",
        )


def _plain(value: object) -> object:
    return sorted(map(fold, value)) if isinstance(value, list) else fold(str(value))


def _shown(value: object) -> str:
    return listed(value, most=5) if isinstance(value, list) else repr(value)


def _new_rows(source: Source, both: Sequence[_Scored]) -> tuple[list[int], list[Notice]]:
    """The usable rows that no pool holds."""
    task = both[0].spec.task
    for each in both:
        _check_has_fields(source, each)
    inspection = inspect_rows(task, source.rows, "holdout")
    pooled = {key for each in both for key in _pool_inputs(task, each)}
    new = [row for row in inspection.usable if inspection.inputs[row] not in pooled]
    warnings = inspection.warnings
    if left_out := len(inspection.usable) - len(new):
        message = (
            f"{left_out:,} of the rows are in the pool of exemplars, so a prompt could show their "
            "answers. They are left out."
        )
        if not new:
            raise Invalid("unusable_split", f"{message} Give rows that are new.", "holdout")
        warnings.append(Notice(code="holdout_rows_in_pool", message=message))
    if not 0 < len(new) <= limits.SCORED_ROWS:
        message = (
            f"`holdout` has {len(new):,} rows with an input and an answer. "
            f"It needs from 1 to {limits.SCORED_ROWS:,}."
        )
        raise Invalid("unusable_split", message, "holdout")
    return new, warnings


def _pool_inputs(task: Task, scored: _Scored) -> list[str]:
    return [input_key(task, scored.dataset.rows[row]) for row in scored.pool]


def _check_has_fields(source: Source, scored: _Scored) -> None:
    task, own = scored.spec.task, scored.spec.search.own_prompt
    in_slots = slots(own) if own and scored.result.generator == "current" else []
    for name in [*task.input_fields, task.answer_field, *in_slots]:
        if not any(has_field(row, name) for row in source.rows):
            message = (
                f"The rows in `holdout` have no field {name!r}, which {scored.id} needs. "
                f"The first has {listed(list(source.rows[0]))}."
            )
            raise Invalid("missing_field", message, "holdout")


def _models(
    context: Context, request: JobRequest, ours: _Scored, theirs: _Scored | None, any_host: bool
) -> tuple[dict[Role, LlmSpec], dict[str, Any]]:
    """By role, the models, and what the servers of those that are inherited are known to take.

    `llm` is the model that is scored. `target_llm`, if given, is the same.
    """
    settings, given = context.settings, admit_models(request, context.settings, any_host)
    llms: dict[Role, LlmSpec] = {}
    dialects: dict[str, Any] = {}

    def cast(role: Role, new: LlmSpec | None, earlier: _Scored, its_role: Role) -> None:
        its_role = earlier.spec.playing(its_role)
        old = earlier.spec.llms[its_role]
        if new:
            llms[role] = new if role == "judge_llm" else with_output_of(new, old, settings)
            return
        check_host(old, settings, role, any_host=any_host)
        llms[role] = old
        dialects.update({role: earlier.dialects[its_role]} if its_role in earlier.dialects else {})

    target = given.get("target_llm")
    cast("llm", target, ours, "target_llm")
    if target:
        llms["target_llm"] = llms["llm"]
    if ours.spec.task.metric == "judge":
        cast("judge_llm", given.get("judge_llm"), ours, "judge_llm")
    if theirs:
        # A recipe against itself can only be meant to compare two models.
        is_itself = (theirs.id, theirs.result.recipe) == (ours.id, ours.result.recipe)
        shared = None if is_itself else target
        cast("against_llm", given.get("against_llm", shared), theirs, "target_llm")
    return llms, dialects

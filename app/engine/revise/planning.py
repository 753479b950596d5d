"""Plans a revision. It copies all that it needs, so the earlier job and its rows may then go."""

from collections.abc import Sequence

from app.datasets.checks.rows import inspect_rows
from app.datasets.inference.context_fields import check_new_context
from app.datasets.inference.output_shape import with_structure
from app.datasets.sampling import sample
from app.datasets.values import listed
from app.engine.revise.labels import labels_in, labels_of, labels_to_keep, with_labels_of
from app.engine.revise.matching import match_rows
from app.engine.revise.pool import kept_working, reader_for, revise_pool
from app.engine.revise.recipes import (
    preferring,
    relabelled,
    renumbered,
    served_recipes,
    subset_warnings,
)
from app.engine.submission.draft import Draft, Preview, Submitter
from app.engine.submission.estimates import Estimator
from app.planning.plan import HoldoutPlan, PoolPlan, RevisePlan
from app.rows import Mapped
from app.scoring.settling import with_instruction, with_units
from app.store import checkpoints
from app.store.jobs import Inherited
from casebook.errors import Invalid
from casebook.prompting.lookup import has_field
from casebook.prompting.wordings import OtherInstruction, StoredWording
from casebook.schemas.job import Changes, JobSpec, ReviseSpec
from casebook.schemas.requests import ReviseRequest
from casebook.schemas.result import Result
from casebook.schemas.spec import Budget
from casebook.schemas.task import Task
from casebook.schemas.values import Notice, Row

_FEWEST_ROWS = 2


def plan(by: Submitter, request: ReviseRequest) -> Draft[ReviseSpec, RevisePlan]:
    earlier = by.open_job(request.revise, "revise")
    job_id, inputs = earlier.job.id, earlier.inputs
    before = by.unsealed(earlier.job.spec, inputs.secrets, {})
    result = preferring(earlier.result, earlier.recipe_id)
    old_task, old_pool = before.task, inputs.plan.pool
    old_rows = by.source("revise", old_pool.dataset).rows
    source = by.source("dataset", request.dataset)
    rows = source.rows
    _check_fields(old_task, rows, job_id)
    check_new_context(old_task, rows, "dataset")

    matches = match_rows(old_task, old_rows, rows)
    stated = labels_to_keep(old_task, old_pool.stated_labels, old_rows)
    task = with_labels_of(old_task, rows, Mapped(rows.__getitem__, matches.changed), stated)
    inspection = inspect_rows(task, rows, "dataset")
    pool = revise_pool(old_pool, inspect_rows(old_task, old_rows, "dataset"), inspection, matches)
    working = kept_working(checkpoints.working(by.context.db, job_id), matches, pool)
    _check_enough(len(working if task.rationales else pool.rows), task, old_pool, result)
    usable = Mapped(rows.__getitem__, inspection.usable)
    task = _with_room_for(with_units(task, sample(usable)), before, usable)

    every = set(range(len(rows)))
    planned = old_pool.replace(
        dataset=source.id,
        outside=sorted(every - set(pool.rows)),
        joining=[],
        unembedded={source.id: sorted(every - set(inspection.usable))},
        reader=reader_for(old_pool.reader, task, usable),
        wordings=[_reworded(wording, task, old_task) for wording in old_pool.wordings],
        stated_labels=[label for label in labels_of(task) if label in stated],
    )
    fitted_on = Mapped(old_rows.__getitem__, old_pool.served("succeeded").rows(len(old_rows)))
    unfitted = labels_in(task, usable) - labels_in(old_task, fitted_on)
    revised = relabelled(renumbered(result, planned, pool.moved), task.labels, unfitted)
    changes = Changes(
        added=len(matches.added),
        fixed=len(matches.fixed),
        removed=len(matches.removed),
        new_labels=[label for label in labels_of(task) if label not in labels_of(old_task)],
        removed_labels=len(set(labels_of(old_task)) - set(labels_of(task))),
    )
    spec = ReviseSpec(
        revise=job_id,
        recipe=earlier.recipe_id,
        dataset=source.id,
        changes=changes,
        task=task,
        llm=before.llm,
        target_llm=before.target_llm,
        judge_llm=before.judge_llm,
        scorer=before.scorer,
        budget=Budget(),
    )
    corrected = {row for row in pool.moved if row not in matches.unchanged}
    warnings = [
        *inspection.warnings,
        *subset_warnings(result, pool.moved, corrected),
        *_pool_warnings(task, pool.left_out, len(set(matches.changed) & set(pool.rows))),
        *_label_warnings(spec, planned, revised),
    ]
    return Draft(
        spec,
        RevisePlan(pool=planned, holdout=HoldoutPlan(dataset=source.id, rows=[]), result=revised),
        warnings,
        {source.id: source},
        Inherited(working=working),
        {role: inputs.dialects[role] for role in spec.llms if role in inputs.dialects},
    )


def preview(draft: Draft[ReviseSpec, RevisePlan]) -> Preview:
    planned = draft.plan.pool
    recipe, rows = planned.recipe(draft.plan.result.recipe), draft.sources[planned.dataset].rows
    pool = sorted(draft.inherited.working or planned.rows(len(rows)))
    estimator = Estimator(draft.spec.task, rows, pool, [rows[pool[-1]]], planned.seed)
    [prompt] = estimator.prompts(recipe.picker.shots, recipe.picker.subsets, recipe.wording)
    return Preview({}, {"pool": len(pool)}, prompt)


def _check_fields(task: Task, rows: Sequence[Row], job_id: str) -> None:
    own_working = None if task.rationales else task.rationale_field
    for name in filter(
        None, [*task.input_fields, task.answer_field, own_working, task.group_field]
    ):
        if not any(has_field(row, name) for row in rows):
            first = f" The first has {listed(list(rows[0]))}." if rows else ""
            message = f"The rows in `dataset` have no field {name!r}, which {job_id} needs.{first}"
            raise Invalid("missing_field", message, "dataset")


def _check_enough(count: int, task: Task, pool: PoolPlan, result: Result) -> None:
    needed = max(_FEWEST_ROWS, pool.shots, *(each.shots for each in served_recipes(result)))
    if count < needed:
        which = "unchanged, and so keep their working" if task.rationales else "usable as examples"
        message = (
            f"Only {count} of the rows are {which}, and the job's prompts need {needed}. A "
            "revision takes all the rows with their answers, not only the changed ones."
        )
        raise Invalid("too_few_rows", message, "dataset")


def _with_room_for(task: Task, before: JobSpec, rows: Sequence[Row]) -> Task:
    """Fits the cap on a structured reply to these rows' longest answer."""
    if task.structure and (measured := with_structure(task, before.llm, rows).structure):
        return task.replace(structure=task.structure.replace(reply_tokens=measured.reply_tokens))
    return task


def _reworded(wording: StoredWording, task: Task, old_task: Task) -> StoredWording:
    if not isinstance(wording, OtherInstruction) or labels_of(task) == labels_of(old_task):
        return wording
    return wording.replace(lists_labels=with_instruction(task, wording.instruction).lists_labels)


def _pool_warnings(task: Task, left_out: int, changed: int) -> list[Notice]:
    if task.rationales and changed:
        message = (
            f"{changed:,} of the rows are new or fixed, so they have no generated working, "
            "and writing it takes a new job. A fixed subset shows such a row with its answer "
            "alone, and other recipes do not show it."
        )
        return [Notice(code="working_missing", message=message)]
    if left_out and not task.rationales:
        message = (
            f"The earlier job kept {left_out:,} of the rows out of its pool, by `search.exclude` "
            "or to keep its scores fair. They are unchanged, so they stay out."
        )
        return [Notice(code="rows_still_excluded", message=message)]
    return []


def _label_warnings(spec: ReviseSpec, pool: PoolPlan, result: Result) -> list[Notice]:
    if not (new := spec.changes.new_labels):
        return []
    message = f"The rows bring new labels: {listed(new)}. If one is a slip, fix its rows."
    if any(pool.recipe(each).is_own_prompt for each in served_recipes(result)):
        message += " Your own prompt is sent as it is, so it does not list them."
    if spec.task.structure:
        message += (
            " The tools or schema in `llm.extra_body` stay as they are. If they list the labels, "
            "the model cannot give a new one: that takes a new job."
        )
    return [Notice(code="new_labels", message=message)]

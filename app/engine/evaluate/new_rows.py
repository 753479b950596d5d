"""Chooses the rows that an evaluation is scored on."""

from collections.abc import Sequence

from app.datasets.checks.groups import Part, find_groups, how_related
from app.datasets.checks.rows import inspect_rows
from app.datasets.inference.context_fields import check_new_context
from app.datasets.values import listed
from app.engine.evaluate.earlier import EarlierJob
from app.engine.submission.sources import Source
from app.planning.plan import HoldoutPlan
from casebook.errors import Invalid
from casebook.prompting.lookup import has_field
from casebook.prompting.own_prompt import slots
from casebook.prompting.wordings import OwnMessages
from casebook.schemas import limits
from casebook.schemas.task import Task
from casebook.schemas.values import Notice


def new_rows(
    task: Task, source: Source, both: Sequence[EarlierJob]
) -> tuple[HoldoutPlan, list[Notice]]:
    """The usable rows whose groups no served pool holds."""
    for each in both:
        _check_has_fields(source, each)
        check_new_context(each.spec.task, source.rows, "holdout")
    inspection = inspect_rows(task, source.rows, "holdout")
    given, new, groups = Part(source.rows, inspection.usable), inspection.usable, {}
    for each in reversed(both):
        # Each job's own `group_field` says what its pool gives away.
        its_task = task.replace(group_field=each.spec.task.group_field)
        groups, pool = find_groups(its_task, [given, Part(each.dataset.rows, each.pool)])
        pooled = set(pool.values())
        new = [row for row in new if groups[row] not in pooled]
    warnings = inspection.warnings
    if left_out := len(inspection.usable) - len(new):
        message = _why_left_out(left_out, [each.spec.task for each in both])
        if not new:
            raise Invalid("unusable_split", f"No row is left to score. {message}", "holdout")
        warnings.append(Notice(code="holdout_rows_in_pool", message=message))
    if not 0 < len(new) <= limits.SCORED_ROWS:
        message = (
            f"`holdout` has {len(new):,} rows with an input and an answer. "
            f"It needs from 1 to {limits.SCORED_ROWS:,}."
        )
        raise Invalid("unusable_split", message, "holdout")
    return HoldoutPlan.of(source.id, new, groups), warnings


def _why_left_out(count: int, tasks: Sequence[Task]) -> str:
    task = next((each for each in tasks if each.group_field), tasks[0])
    said = (
        f"{count:,} of the rows are in the pool of exemplars, so a prompt could show their "
        "answers. They are left out. A row counts as in the pool if it and a row there are "
        f"{how_related(task)}. Give rows that are new"
    )
    if not task.group_field:
        return f"{said}."
    return (
        f"{said} or, to score new rows of a known {task.group_field!r}, set `task.group_field` "
        'to "" in this evaluation.'
    )


def _check_has_fields(source: Source, earlier: EarlierJob) -> None:
    task, wording = earlier.spec.task, earlier.recipe.wording
    in_slots = slots(wording.prompt) if isinstance(wording, OwnMessages) else []
    for name in [*task.given_fields, task.answer_field, *in_slots]:
        if not any(has_field(row, name) for row in source.rows):
            message = (
                f"The rows in `holdout` have no field {name!r}, which {earlier.id} needs. "
                f"The first has {listed(list(source.rows[0]))}."
            )
            raise Invalid("missing_field", message, "holdout")

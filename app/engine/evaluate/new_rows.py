"""Chooses the rows that an evaluation is scored on."""

from collections.abc import Sequence

from app.datasets.checks.rows import input_key, inspect_rows
from app.datasets.values import listed
from app.engine.evaluate.earlier import EarlierJob
from app.engine.submission.sources import Source
from casebook.errors import Invalid
from casebook.prompting.lookup import has_field
from casebook.prompting.own_prompt import slots
from casebook.prompting.wordings import OwnMessages
from casebook.schemas import limits
from casebook.schemas.task import Task
from casebook.schemas.values import Notice


def new_rows(
    task: Task, source: Source, both: Sequence[EarlierJob]
) -> tuple[list[int], list[Notice]]:
    """The usable rows that no pool holds."""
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


def _pool_inputs(task: Task, earlier: EarlierJob) -> list[str]:
    return [input_key(task, earlier.dataset.rows[row]) for row in earlier.pool]


def _check_has_fields(source: Source, earlier: EarlierJob) -> None:
    task, wording = earlier.spec.task, earlier.recipe.wording
    in_slots = slots(wording.prompt) if isinstance(wording, OwnMessages) else []
    for name in [*task.input_fields, task.answer_field, *in_slots]:
        if not any(has_field(row, name) for row in source.rows):
            message = (
                f"The rows in `holdout` have no field {name!r}, which {earlier.id} needs. "
                f"The first has {listed(list(source.rows[0]))}."
            )
            raise Invalid("missing_field", message, "holdout")

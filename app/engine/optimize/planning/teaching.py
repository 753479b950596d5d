"""Plans a job whose exemplars' working is written by a teacher."""

from collections.abc import Sequence

from app.datasets.inference.instruction import plain_instruction
from app.datasets.inference.task import infer_task
from app.scoring.settling import with_instruction
from casebook.prompting.lookup import field_value
from casebook.schemas.spec import SearchSpec
from casebook.schemas.task import Task, TaskSpec
from casebook.schemas.values import Notice, Row

_ROWS_TO_A_SHOT = 4
"""So that a teacher that is right half the time still leaves the search a choice."""
_FEW_OPTIONS = 10


def task_of(spec: TaskSpec, rows: Sequence[Row]) -> Task:
    """Infers the task.

    Generated working gets a field of its own, or replaces the working that the rows have.
    """
    if not spec.rationales:
        return infer_task(spec, rows)

    def is_free(name: str) -> bool:
        return all(field_value(row, name) is None for row in rows)

    name = spec.rationale_field or "working"
    if is_free(name):
        spec = spec.model_copy(update={"rationale_field": None})
    task = infer_task(spec, rows)
    while not (task.rationale_field or is_free(name)):
        name += "_"
    is_plain = spec.instruction is None and task.instruction == plain_instruction(task, False)
    instruction = plain_instruction(task, True) if is_plain else task.instruction
    task = task.model_copy(update={"rationale_field": task.rationale_field or name})
    return with_instruction(task, instruction)


def fewest_taught(task: Task, search: SearchSpec) -> int:
    return _ROWS_TO_A_SHOT * search.most_shots if task.rationales else 0


def teaching_warnings(task: Task) -> list[Notice]:
    has_few = task.metric == "choice" or 0 < len(task.labels) <= _FEW_OPTIONS
    if not (task.rationales and has_few):
        return []
    message = (
        "With so few possible answers, wrong working often reaches the right one, and is then "
        "kept. Read the working in the report before you serve it."
    )
    return [Notice(code="working_may_be_wrong", message=message)]

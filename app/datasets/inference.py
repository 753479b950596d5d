"""Fills in what the caller left out of a task, and refuses a task that its data cannot serve."""

from collections import Counter
from collections.abc import Sequence

from app.datasets import answer_kinds as kinds
from app.datasets.instruction import plain_instruction
from app.datasets.roles import infer_roles
from app.domain.errors import Invalid
from app.domain.task import Metric, Task, TaskSpec
from app.domain.values import Row
from app.prompting.answers import check_pattern, gold


def infer_task(spec: TaskSpec, rows: Sequence[Row]) -> Task:
    if not rows:
        raise Invalid("empty_dataset", "The dataset has no rows. Send some.", "dataset")
    if spec.extract is not None:
        check_pattern(spec.extract)
    roles = infer_roles(spec, rows)
    task = Task(
        **spec.model_dump(include={"extract", "format", "samples", "tolerance"}),
        instruction="",
        input_fields=roles.inputs,
        answer_field=roles.answer,
        rationale_field=roles.rationale,
    )
    written = kinds.tally(rows, roles.answer)
    answers: kinds.Tally = Counter()
    for text, count in written.items():
        answers[gold(task, {roles.answer: text})] += count
    worked = kinds.mostly(written, lambda text: "####" in text)
    labels = spec.labels
    if labels is None:
        labels = kinds.infer_labels(answers, roles.answer) if spec.metric in (None, "exact") else []
    task = task.model_copy(update={"labels": labels})
    task = task.model_copy(update={"metric": spec.metric or _metric(task, answers)})
    instruction = spec.instruction
    if instruction is None:
        instruction = plain_instruction(task, worked or roles.rationale is not None)
    return task.model_copy(update={"instruction": instruction})


def _metric(task: Task, answers: kinds.Tally) -> Metric:
    if task.labels:
        return "exact"
    if kinds.are_numbers(answers):
        return "number"
    if kinds.are_json(answers):
        return "json"
    return "token_f1" if kinds.are_prose(answers) else "exact"

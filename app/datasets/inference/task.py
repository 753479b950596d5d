"""Fills in what the caller left out of a task, and refuses a task that its data cannot serve."""

import re
from collections.abc import Sequence

from app.datasets.inference.answer_kinds import (
    cleaned,
    infer_labels,
    is_json,
    is_sentence,
    metric_needed,
    reorders_input,
    tally,
)
from app.datasets.inference.answer_lists import blank_means_no_tags, with_lists
from app.datasets.inference.average import infer_average
from app.datasets.inference.context_fields import check_context
from app.datasets.inference.conversation import with_chat
from app.datasets.inference.group_field import infer_group_field
from app.datasets.inference.instruction import plain_instruction
from app.datasets.inference.reading import infer_reading
from app.datasets.inference.roles import empty_field, infer_roles
from app.datasets.layouts.chats import check_chats
from app.datasets.prose import is_prose
from app.datasets.sampling import mostly, sample
from app.datasets.values import listed, quoted
from app.rows import Mapped
from app.scoring.settling import with_instruction, with_spellings, with_units
from casebook.errors import Invalid
from casebook.prompting.expected import gold, holds_working
from casebook.prompting.fields import answer_text, find_options
from casebook.prompting.lookup import as_text, field_value
from casebook.prompting.text import fold
from casebook.reading.choices import read_option
from casebook.reading.formulas import is_algebra, is_formula
from casebook.reading.numbers import parse_number, plain
from casebook.reading.patterns import check_pattern
from casebook.reading.text import normalise
from casebook.schemas.task import Metric, Task, TaskSpec
from casebook.schemas.values import Row

_NEEDS = {
    "number": "numbers",
    "choice": "answers that are letters, labels or options in an input field",
    "json": "JSON objects or lists",
}


def infer_task(spec: TaskSpec, rows: Sequence[Row]) -> Task:
    if not rows:
        raise Invalid("empty_dataset", "The dataset has no rows. Send some.", "dataset")
    if spec.extract is not None:
        check_pattern(spec.extract)
    roles = infer_roles(spec, rows)
    task = Task(
        **spec.model_dump(include={"extract", "format", "samples", "tolerance", "rationales"}),
        instruction="",
        input_fields=roles.inputs,
        context_fields=roles.context,
        answer_field=roles.answer,
        rationale_field=roles.rationale,
        metric=spec.metric or "exact",
        reading=spec.reading or "answer",
    )
    task = with_chat(task, spec, rows)
    check_context(task, rows)
    check_chats(task, rows, "dataset")
    if not any(as_text(field_value(row, n)).strip() for row in rows for n in task.input_fields):
        raise empty_field(task.input_fields[0], "input_fields")
    answered = Mapped(rows.__getitem__, [n for n, row in enumerate(rows) if answer_text(task, row)])
    if not answered:
        raise empty_field(roles.answer, "answer_field")
    in_answer = mostly(answered, lambda row: holds_working(task, row))
    task = with_lists(task, spec, answered)
    if len(answered) < len(rows) and blank_means_no_tags(task, answered):
        task = task.replace(spellings={"": "[]"})
    if not task.is_set:
        task = _with_labels(task, spec, answered, in_answer)
        task = _with_metric(task, spec, answered)
    if spec.reading is None and not in_answer:
        task = task.model_copy(update={"reading": infer_reading(task, answered)})
    task = task.replace(average=infer_average(task, spec.average, answered))
    task = task.replace(group_field=infer_group_field(task, spec.group_field, answered))
    instruction = (task.instruction or None) if spec.instruction is None else spec.instruction
    if instruction is None:
        instruction = plain_instruction(task, worked=in_answer or roles.rationale is not None)
    return with_instruction(task, instruction)


def restates(spec: TaskSpec, task: Task) -> bool:
    """Whether all that `spec` says is true of a stored task.

    Inferring the task again would not tell, since a later release may infer otherwise.
    """
    stated = spec.model_dump(exclude_unset=True, exclude_none=True)
    if task.is_set and stated.get("labels"):
        stated["tags"] = stated.pop("labels")

    def comparable(name: str, value: object) -> object:
        texts = value if isinstance(value, list) else [value]
        if name.endswith(("_field", "_fields")):
            return [fold(as_text(text)) for text in texts]
        return cleaned(map(as_text, texts)) if name in ("labels", "tags") else value

    return all(comparable(n, v) == comparable(n, getattr(task, n)) for n, v in stated.items())


def _with_labels(task: Task, spec: TaskSpec, rows: Sequence[Row], worked: bool) -> Task:
    if spec.labels is not None:
        labels = cleaned(spec.labels)
        task = with_spellings(task.model_copy(update={"labels": labels}), rows)
        _check_given_labels(task, rows)
        return task
    if task.metric not in ("exact", "choice") or task.any_answer:
        return task
    if worked and mostly(rows, lambda row: parse_number(gold(task, row))):
        return task
    answers = tally(gold(task, row) for row in rows)
    labels = infer_labels(answers, task.answer_field)
    return with_spellings(task.model_copy(update={"labels": labels}), rows)


def _check_given_labels(task: Task, rows: Sequence[Row]) -> None:
    """Refuses labels that leave out most rows' answers. A few unlisted ones get only a warning."""
    if task.labels and not mostly(rows, lambda row: gold(task, row) in task.labels):
        answers = dict.fromkeys(gold(task, row) for row in rows[:1000])
        unlisted = [answer for answer in answers if answer not in task.labels]
        raise Invalid(
            "unlisted_answers",
            f"task.labels leaves out the answers of most rows, such as {listed(unlisted, 5)}. "
            "List every answer as the data spells it, or leave task.labels out.",
            "task.labels",
        )


def _with_metric(task: Task, spec: TaskSpec, rows: Sequence[Row]) -> Task:
    if spec.metric is not None and not _can_read(task, rows):
        raise Invalid(
            "unsuitable_metric",
            f"The metric '{spec.metric}' needs {_NEEDS[spec.metric]}, but "
            f"{quoted(task.answer_field)} holds answers such as {quoted(gold(task, rows[0]))}. "
            f"Set task.metric to '{_likely_metric(task, rows)}', or check the task's fields.",
            "task.metric",
        )
    metric = spec.metric or _likely_metric(task, rows)
    if metric == "judge" and spec.metric is None:
        raise metric_needed(task, gold(task, rows[0]))
    task = with_units(task.replace(metric=metric), sample(rows))
    # Each row has options of its own, so only their keys are labels.
    are_texts = any(len(label) > 1 for label in task.labels)
    if task.metric == "choice" and spec.labels is None and are_texts and _has_options(task, rows):
        return task.model_copy(update={"labels": []})
    return task


def _likely_metric(task: Task, rows: Sequence[Row]) -> Metric:
    if _has_options(task, rows) and not _computes(task, rows):
        return "choice"
    if task.labels:
        return "exact"
    if mostly(rows, lambda row: is_json(gold(task, row))):
        return "json"
    if _are_quantities([gold(task, row) for row in sample(rows)]):
        return "number"
    return "judge" if mostly(rows, lambda row: _is_free_text(task, row)) else "exact"


def _is_free_text(task: Task, row: Row) -> bool:
    answer = gold(task, row)
    return is_sentence(answer) and not reorders_input(task, row, answer)


def _can_read(task: Task, rows: Sequence[Row]) -> bool:
    if task.metric == "number":
        return mostly(rows, lambda row: _is_maths(gold(task, row)) or _is_option(task, row))
    if task.metric == "choice":
        return bool(task.labels) or mostly(
            rows, lambda row: len(normalise(gold(task, row))) == 1 or _is_option(task, row)
        )
    return task.metric != "json" or mostly(rows, lambda row: is_json(gold(task, row)))


def _computes(task: Task, rows: Sequence[Row]) -> bool:
    """A list of numbers to compute with often holds the answer, and is no list of options."""
    as_number, as_choice = task.replace(metric="number"), task.replace(metric="choice")

    def is_computed(row: Row) -> bool:
        options = find_options(as_choice, row)
        numbers_columns = options and not options.field and list(options.texts) == task.labels
        is_option = numbers_columns or find_options(as_number, row)
        return bool(parse_number(gold(task, row))) and not is_option

    return mostly(rows, is_computed)


def _has_options(task: Task, rows: Sequence[Row]) -> bool:
    as_choice = task.model_copy(update={"metric": "choice"})
    return mostly(rows, lambda row: _is_option(as_choice, row))


def _is_option(task: Task, row: Row) -> bool:
    options = find_options(task, row)
    return options is not None and read_option(options, gold(task, row)) is not None


def _are_quantities(answers: list[str]) -> bool:
    """Whether they are numbers with at most one unit. `number` would take `5` for `5 March`."""
    numbers = [parse_number(answer) if _may_be_quantity(answer) else None for answer in answers]
    units = {number.unit for number in numbers if number and number.unit}
    counts = [bool(number and (len(units) == 1 or not number.unit)) for number in numbers]
    return mostly(range(len(answers)), lambda n: counts[n] or is_algebra(answers[n]))


def _is_maths(answer: str) -> bool:
    return bool(parse_number(answer)) or is_formula(plain(answer))


def _may_be_quantity(answer: str) -> bool:
    """Not a code such as `007`, whose zeros count, nor a sentence that starts with a number."""
    is_padded = answer[:1] == "0" and answer[1:2].isdigit()
    return not is_padded and not is_prose(re.sub(r"(?<=\d)\s(?=\d)", "", answer))

"""Where other tools' exports keep the input and the answer."""

from collections.abc import Sequence
from typing import NamedTuple

from app.datasets import names
from app.datasets.layouts.chats import check_field, holds_chats
from app.datasets.layouts.label_studio import annotated_answer, is_label_studio
from app.datasets.layouts.paths import paths_in, values_of
from app.datasets.sampling import mostly
from casebook.errors import Invalid
from casebook.prompting.lookup import field_value, find_field, has_field
from casebook.schemas.task import TaskSpec
from casebook.schemas.values import Row

_LANGFUSE_MARKS = frozenset({"datasetid", "datasetname", "sourcetraceid"})
_MOST_FIELDS = 20


class Layout(NamedTuple):
    """What a file's shape settles. The rest is inferred from names and values."""

    inputs: Sequence[str] = ()
    answer: str | None = None
    rationale: str | None = None
    choices: Sequence[str] = ()
    """The paths among which to look for the inputs, if not the row's own fields."""


def known_layout(spec: TaskSpec, fields: Sequence[str], rows: Sequence[Row]) -> Layout:
    if is_label_studio(fields, rows):
        answer = annotated_answer(rows) if spec.answer_field is None else None
        return Layout(answer=answer, choices=paths_in("data", rows))
    return _traced(spec, fields, rows) or _fine_tuning(spec, fields, rows) or Layout()


def inner_answer(field: str, rows: Sequence[Row]) -> str:
    """The path to the answer, if the field wraps it in an assistant's turn or in SQuAD's spans."""
    values = values_of(field, rows)
    for step, wraps in (("answer", _is_reply), ("text", _is_spans)):
        if values and all(map(wraps, values)):
            return f"{field}.{step}"
    return field


def _is_reply(value: object) -> bool:
    match value:
        case {"role": "assistant", "content": _} | [{"role": "assistant"}]:
            return True
    return False


def _is_spans(value: object) -> bool:
    match value:
        case {"text": list(), **others}:
            return others.keys() <= {"answer_start"}
    return False


def _traced(spec: TaskSpec, fields: Sequence[str], rows: Sequence[Row]) -> Layout | None:
    """LangSmith's `inputs` and `outputs`, and Langfuse's `input` and `expectedOutput`."""
    by_name = {names.plain(field).replace("_", ""): field for field in fields}
    for keys in (("inputs", "outputs"), ("input", "expectedoutput")):
        if by_name.keys() >= set(keys):
            asked, answer = map(by_name.__getitem__, keys)
            if find_field(spec.input_fields or (), asked):
                return Layout([asked], answer)
            inputs = paths_in(asked, rows)
            if inputs or by_name.keys() & _LANGFUSE_MARKS:
                return _unwrapped(spec, inputs or [asked], answer, rows)
    return None


def _unwrapped(spec: TaskSpec, inputs: list[str], answer: str, rows: Sequence[Row]) -> Layout:
    """Finds the answer inside an object.

    An object with one key, or with one and its working, only wraps the answer.
    """
    outputs = paths_in(answer, rows)
    worked = [path for path in outputs if names.named([path[len(answer) :]], names.RATIONALES)]
    rest = [path for path in outputs if path not in worked] or outputs
    if len(rest) != 1 or len(worked) > 1 or spec.metric == "json":
        return Layout(inputs, inner_answer(answer, rows))
    is_worked = worked and worked != rest and spec.answer_field in (None, rest[0])
    return Layout(inputs, inner_answer(rest[0], rows), worked[0] if is_worked else None)


def _fine_tuning(spec: TaskSpec, fields: Sequence[str], rows: Sequence[Row]) -> Layout | None:
    """Recognises chats that end in their answer, unless another field could be the answer."""
    alone = (field for field in fields[:_MOST_FIELDS] if names.stands_alone(field, fields))
    chat = next((field for field in alone if holds_chats(field, rows)), None)
    # A caller who names the whole chat as the input means another field to be the answer.
    if chat is None or (len(fields) > 1 and find_field(spec.input_fields or (), chat)):
        return None
    # `prompt` may be a copy of the user's turn, or all that a lone assistant's turn answers.
    if "prompt" in fields and not mostly(rows, lambda row: has_field(row, f"{chat}.input")):
        return None
    if spec.answer_field is not None and not _is_last_turn(spec.answer_field, chat, rows):
        return None
    check_field(chat, rows, "dataset")
    if not any(has_field(row, f"{chat}.answer") for row in rows):
        raise Invalid(
            "no_answers",
            f"No chat in {chat!r} ends in an assistant's turn, and no other field holds an "
            "answer. End each chat with its answer, or set task.answer_field.",
            "task.answer_field",
        )
    return Layout([f"{chat}.input"], f"{chat}.answer")


def _is_last_turn(path: str, chat: str, rows: Sequence[Row]) -> bool:
    """Whether the path leads to the chat's last turn.

    Any earlier turn is part of the input, and so cannot be the answer.
    """
    if path.startswith((f"{chat}.answer", f"{chat}.-1.")):
        return True
    same = (field_value(row, path) == field_value(row, f"{chat}.answer") for row in rows)
    return path.startswith(f"{chat}.") and all(same)

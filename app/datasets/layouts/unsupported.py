"""Well-known shapes whose rows are not examples. Each is refused for what it is."""

from collections.abc import Sequence

from app.datasets import names
from app.datasets.files.json_shapes import several_splits
from app.datasets.layouts.paths import values_of
from app.datasets.sampling import mostly
from app.datasets.values import listed, quoted
from casebook.errors import Invalid
from casebook.prompting.lookup import as_text, field_value, parsed
from casebook.schemas.values import Row

_QUESTIONS = frozenset({"question", "query", "input", "prompt"})
_SPLIT_FIELDS = frozenset({"split", "set", "subset", "partition", "data_split", "dataset_split"})
_SCORE_WORDS = frozenset({"scores", "targets", "probabilities", "probs", "votes"})
_MOST_FIELDS = 100


def check_one_split(fields: Sequence[str], rows: Sequence[Row]) -> None:
    """Refuses rows from several splits, so that test rows do not become exemplars unasked."""
    for field in names.named(fields, _SPLIT_FIELDS):
        values = dict.fromkeys(as_text(field_value(row, field)) for row in rows)
        if len(splits := names.named(values, names.SPLITS)) > 1:
            otherwise = " To use all rows alike, set task.input_fields."
            raise several_splits(f"The field {quoted(field)}", splits, otherwise)


def check_flat(fields: Sequence[str], rows: Sequence[Row]) -> None:
    """Refuses rows that each hold many examples, unless a field is named as the answer."""
    columns = {field: values_of(field, rows) for field in fields[:_MOST_FIELDS]}
    nested = [name for name, values in columns.items() if mostly(values, _is_nested)]
    if len(splits := names.named(nested, names.SPLITS)) > 1:
        raise several_splits("Each row", splits)
    lists = [field for field in nested if names.plain(field) in ("questions", "answers")]
    if len(lists) > 1:
        raise _nested_questions(f"the lists {listed(lists)}")
    if names.named(fields, names.ANSWERS):
        return
    for field in nested:
        if path := _question_list(columns[field][0], field):
            raise _nested_questions(quoted(path, 200))
        if mostly(columns[field], _is_sharegpt) and names.stands_alone(field, fields):
            raise Invalid(
                "unsupported_shape",
                f"The field {quoted(field)} holds turns with 'from' and 'value', as ShareGPT "
                "writes them. Rename these to 'role' and 'content', with the roles 'system', "
                "'user' and 'assistant', or set task.answer_field if another field is the answer.",
                "task.answer_field",
            )


def check_not_scores(answer: str, others: Sequence[str], rows: Sequence[Row]) -> None:
    """Refuses a score for each option, which would be taken for JSON that the model is to write."""
    is_named = names.has_word(answer, _SCORE_WORDS)
    options = names.named(others, frozenset({"options", "choices"}))

    def is_scores(row: Row) -> bool:
        match value := parsed(field_value(row, answer)):
            case {"choices": list(), "labels": list(marks)}:
                return _are_numbers(marks)
            case dict():
                return is_named and _are_numbers(list(value.values()))
            case list() if _are_numbers(value) and set(value) == {0, 1}:
                lists = (parsed(field_value(row, name)) for name in options)
                return any(isinstance(each, list) and len(each) == len(value) for each in lists)
        return False

    if mostly(rows, is_scores):
        raise Invalid(
            "unsupported_shape",
            f"The field {quoted(answer)} is a table of scores, one for each option, and not an "
            "answer. Give each row its options as a list, and the best one as its answer. "
            "If the model is to write the scores, set task.metric to 'json'.",
            "task.answer_field",
        )


def check_not_label_columns(fields: Sequence[str], rows: Sequence[Row]) -> None:
    def is_flag(field: str) -> bool:
        return {as_text(value) for value in values_of(field, rows)} in ({"0", "1"}, {"0"}, {"1"})

    if len(flags := list(filter(is_flag, fields[:_MOST_FIELDS]))) > 1:
        raise Invalid(
            "ambiguous_field",
            f"The answer is not clear: the fields {listed(flags)} are a table of scores, with 0 or "
            "1 for each label. Add a column that names each row's labels, or set "
            f"task.answer_field to one of: {listed(fields)}.",
            "task.answer_field",
        )


def _is_nested(value: object) -> bool:
    return isinstance(value, dict | list)


def _are_numbers(values: Sequence[object]) -> bool:
    return len(values) > 1 and all(isinstance(value, int | float) for value in values)


def _is_sharegpt(value: object) -> bool:
    match value:
        case [{"from": _, "value": _}, *_]:
            return True
    return False


def _question_list(value: object, path: str, depth: int = 0) -> str | None:
    """The path to a list of objects that each have a question and an answer, if there is one."""
    is_list = isinstance(value, list) and bool(value)
    item = value[0] if isinstance(value, list) and value else value
    if not isinstance(item, dict) or depth > 4:
        return None
    keys = list(map(str, item))
    if is_list and names.named(keys, _QUESTIONS) and names.named(keys, names.ANSWERS):
        return path
    found = (_question_list(inner, f"{path}.{key}", depth + 1) for key, inner in item.items())
    return next(filter(None, found), None)


def _nested_questions(where: str) -> Invalid:
    return Invalid(
        "nested_questions",
        f"Each row holds several questions, nested in {where}. Write one row for each question, "
        "with its context. If the model is to write the whole list, set task.answer_field.",
        "task.answer_field",
    )

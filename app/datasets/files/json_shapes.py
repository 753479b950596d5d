"""JSON whose entries are not yet rows: lists of values, and SQuAD's nested questions."""

from collections.abc import Iterator, Sequence

from app.datasets import names
from app.datasets.files.table import check_names
from app.datasets.values import listed
from casebook.errors import Invalid
from casebook.prompting.conversation import is_turns
from casebook.schemas.values import Row

Placed = Iterator[tuple[str, object]]
"""Values, each after its place in the file."""


def from_lists(entries: Placed, header: Sequence[object] | None = None) -> Placed:
    """Names the values of rows that are lists, by `header` or by a first row that is one."""
    for number, (where, entry) in enumerate(entries):
        if is_turns(entry):
            yield where, {"messages": entry}
        elif not isinstance(entry, list):
            yield where, entry
        elif header is None and not number and _is_header(entry):
            header = entry
        else:
            yield where, _named(entry, header, where)


def _is_header(entry: list[object]) -> bool:
    """Lists have no header as a rule, so it takes conventional names to show one."""
    texts = [item for item in entry if isinstance(item, str)]
    known = [name for name in names.named(texts, names.CONVENTIONAL) if len(name) > 1]
    return len(texts) == len(entry) and len(known) > 1


def _named(values: list[object], header: Sequence[object] | None, where: str) -> Row:
    if header is None:
        raise Invalid(
            "invalid_row",
            f"{where} is a list, and no header names its values. Write each row as an object, "
            'such as {"text": "…", "label": "…"}, or put ["text", "label"] first.',
        )
    if len(values) != len(header):
        raise Invalid(
            "ragged_row",
            f"{where} has {len(values)} values, but the header has {len(header)}. "
            "Give it one for each name.",
        )
    row = dict(zip(map(str, header), values, strict=True))
    if len(row) < len(header):
        check_names(list(map(str, header)), "The header")
    return row


def unnested(entries: Placed) -> Placed:
    """SQuAD's articles as a row for each question, in the shape that Hugging Face gives them."""
    for where, entry in entries:
        match entry:
            case {"paragraphs": [_, *_] as paragraphs, **rest} if all(
                map(_has_questions, paragraphs)
            ):
                title = {"title": rest["title"]} if "title" in rest else {}
                yield from ((where, title | row) for each in paragraphs for row in _questions(each))
            case dict() if _has_questions(entry):
                yield from ((where, row) for row in _questions(entry))
            case _:
                yield where, entry


def _has_questions(paragraph: object) -> bool:
    match paragraph:
        case {"context": str(), "qas": list(questions)}:
            return all(
                isinstance(each, dict)
                and "question" in each
                and isinstance(each.get("answers"), list)
                for each in questions
            )
    return False


def _questions(paragraph: Row) -> Iterator[Row]:
    for each in paragraph["qas"]:
        texts = [item.get("text") if isinstance(item, dict) else item for item in each["answers"]]
        row = {"context": paragraph["context"], "question": each["question"]}
        yield row | {"answers": {"text": texts}}


def several_splits(what: str, splits: Sequence[str], otherwise: str = "") -> Invalid:
    return Invalid(
        "ambiguous_file",
        f"{what} holds several splits: {listed(splits)}. Send each as a file of its own, "
        f"for `dataset`, `validation` or `holdout`.{otherwise}",
    )

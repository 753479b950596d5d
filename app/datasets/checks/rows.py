"""What is wrong with a dataset's rows, found before any call is paid for."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from heapq import nlargest

from app.datasets.inference.reading import reads_back
from app.datasets.layouts.chats import check_chats
from app.scoring.metrics import is_local
from casebook.prompting.conversation import transcript
from casebook.prompting.expected import gold
from casebook.prompting.fields import answer_text, context_text
from casebook.prompting.lookup import as_text, field_value, has_field
from casebook.prompting.render import shown_reply
from casebook.prompting.text import fold
from casebook.reading.tag_reading import tag_set
from casebook.reading.text import canonical
from casebook.schemas.task import Task
from casebook.schemas.values import Notice, Row

_SHOWN = 5
_TRIED = 1000
_TRIED_WITH_PATTERN = 10
_MARKS = re.compile(r"[^\w ]")
_FINDINGS = {
    "missing_answers": ("no answer", "Such rows are left out. Fill in the answers to use them."),
    "missing_inputs": (
        "an empty input or a missing input field",
        "Such rows are left out. Fill in the inputs to use them.",
    ),
    "duplicate_rows": (
        "the input and answer of an earlier row",
        "Only the first of each set of duplicates is used.",
    ),
    "conflicting_answers": (
        "the same input as another row, but a different answer",
        "They are all used, and no prompt can get them all right. Correct or remove them.",
    ),
    "unlisted_answers": (
        "an answer that is not in task.labels",
        "No reply can get them right. Add the answers to task.labels, or correct the rows.",
    ),
    "unscorable_answers": (
        "an answer that would not score 1 even if the model gave it word for word",
        "They are used, and lower every score. Correct them, or check task.metric, task.reading "
        "and task.extract.",
    ),
}


@dataclass(frozen=True)
class Inspection:
    usable: list[int]
    """The rows that have an input and an answer, in order, without duplicates."""
    inputs: list[str]
    """For each row, a key that is equal for equal inputs. Empty for a row with no input."""
    warnings: list[Notice]


def inspect_rows(task: Task, rows: Sequence[Row], name: str) -> Inspection:
    """Finds the rows that can be used, and warns of what is wrong with any.

    `name` is what the warnings call these rows, such as "dataset" or "holdout".
    """
    check_chats(task, rows, name)
    labels = set(task.labels)

    @lru_cache(maxsize=10_000)
    def meaning(written: str) -> str:
        answer = gold(task, {task.answer_field: written})
        if answer and task.is_set:
            return repr(sorted(tag_set(answer, task.tags)))
        return answer if answer in labels else canonical(answer)

    inputs = [input_key(task, row) for row in rows]
    found: dict[str, list[int]] = {code: [] for code in _FINDINGS}
    first: dict[tuple[str, str], int] = {}
    for number, (row, key) in enumerate(zip(rows, inputs, strict=True)):
        answer = meaning(answer_text(task, row))
        if not answer:
            found["missing_answers"].append(number)
        elif not key:
            found["missing_inputs"].append(number)
        elif first.setdefault((key, answer), number) != number:
            found["duplicate_rows"].append(number)
        elif labels and answer not in labels:
            found["unlisted_answers"].append(number)
    # With another context, the same input may well have another answer.
    asked = {n: (key, _context_hash(task, rows, n)) for (key, _), n in first.items()}
    answers_to = Counter(asked.values())
    found["conflicting_answers"] = [n for n, key in asked.items() if answers_to[key] > 1]
    unlisted = set(found["unlisted_answers"])
    listed = {answer: n for (_, answer), n in first.items() if n not in unlisted}
    failing = _unscorable(task, {answer: rows[n] for answer, n in listed.items()})
    found["unscorable_answers"] = [n for (_, answer), n in first.items() if answer in failing]
    warnings = [_notice(code, name, numbers) for code, numbers in found.items() if numbers]
    return Inspection(list(first.values()), inputs, warnings)


def _context_hash(task: Task, rows: Sequence[Row], number: int) -> int:
    return hash(context_text(task, rows[number])) if task.context_fields else 0


def _unscorable(task: Task, rows: dict[str, Row]) -> set[str]:
    """The answers that fail when they are given back as an exemplar shows them."""
    if not is_local(task):
        return set()
    # A caller's pattern may take a second for each.
    most = _TRIED_WITH_PATTERN if task.extract else _TRIED
    # The longest and the most marked-up go first, since they are the ones that fail.
    tried = nlargest(most, rows, key=lambda answer: (len(_MARKS.findall(answer)), len(answer)))
    return {
        each for each in tried if not reads_back(task, rows[each], shown_reply(task, rows[each]))
    }


def input_key(task: Task, row: Row) -> str:
    """Digests a row's input, so that a long one is not held twice.

    Case and spacing do not count.
    """
    texts = list(map(fold, input_texts(task, row)))
    return blake2b("\n".join(texts).encode(), digest_size=12).hexdigest() if any(texts) else ""


def input_texts(task: Task, row: Row) -> list[str]:
    """The text of each input field, or nothing if the row lacks any."""
    texts = []
    for wanted in task.input_fields:
        value = field_value(row, wanted)
        if not has_field(row, wanted) or (task.conversation and value in ([], "[]")):
            return []
        texts.append(transcript(value) if task.conversation and value else as_text(value))
    return texts


def _notice(code: str, name: str, numbers: Sequence[int]) -> Notice:
    fault, outcome = _FINDINGS[code]
    subject, noun = ("row has", "row") if len(numbers) == 1 else ("rows have", "rows")
    shown = ", ".join(map(str, numbers[:_SHOWN])) + (", …" if len(numbers) > _SHOWN else "")
    return Notice(
        code=code,
        message=f"{len(numbers):,} {name} {subject} {fault} ({noun} {shown}, counted from 0). "
        f"{outcome}",
    )

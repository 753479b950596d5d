"""The part of a reply that answers: not the input again, or a made-up next case."""

import re
from collections.abc import Iterable

import regex

from casebook.prompting.layouts import block_opening
from casebook.prompting.text import fold
from casebook.reading import phrases, replies
from casebook.reading.labels import label_set
from casebook.schemas.task import Task

_HEADING = r"[-*#> ]{0,6}(?:(?:[^\W\d][\w ]{0,30})\*{0,2}[:：]\*{0,2}\s{0,3})?"
_BEFORE_ECHO = re.compile(rf"{_HEADING}[\"“«「'*]{{0,2}}")
_AFTER_ECHO = re.compile(r"[\"”»」'*]{0,2}(?: {0,3}\r?\n| ?(?:->|=>|→)|: | [-–—=] | (?=\w+: ))")
_GREETING = re.compile(r"\D+[.!:。！：]\**|(?:[^\d\s]+\s+){4}\D+")
_LONGEST_GREETING = 200
_QUOTES = [tuple(marks) for marks in ('""', "“”", "„“", "''", "«»", "「」")]
_HEADED_LINE = phrases.compiled(
    r"^[*# ]{0,6}(?:(?:next|new) )?(?<name>[\w][\w ]{0,30}?)(?<number> ?\d{1,4})?\*{0,2} ?[:：]"
    r"(?<rest>.*)"
)
_QUESTION = phrases.compiled(phrases.QUESTION)
_STEP = phrases.compiled(r"step|wait|check|hint|note|first|next|then|now|finally|so|but|thought")


def own_part(task: Task, reply: str, inputs: dict[str, str]) -> str:
    """The reply without an echo of `inputs` before its answer, or another case after it."""
    if task.reading == "whole":
        return reply
    is_short = task.reading == "answer" and task.metric in ("exact", "number", "choice", "set")
    if not task.extract:
        reply = _without_echo(task, reply, inputs.values())
        if is_short and (task.labels or task.metric != "exact"):
            reply = _without_quotations(reply, inputs.values())
    gap = "\n" if task.conversation else " "
    reply = reply.partition(f"\n{block_opening(task)}{gap}")[0]
    return (_before_next_case(task, reply) if is_short else reply).strip()


def _without_echo(task: Task, reply: str, inputs: Iterable[str]) -> str:
    """What follows a repeated input. An echo is set off, since an answer may extend its input."""
    texts = list(filter(None, map(str.strip, inputs)))
    for text in texts:
        start = reply.find(text, 0, len(text) + _LONGEST_GREETING)
        greeting, _, heading = reply[:start].rpartition("\n")
        if start < 0 or not _BEFORE_ECHO.fullmatch(heading) or _may_answer(task, greeting):
            continue
        # One of several fields may be an option, which is an answer and no echo.
        if len(texts) > 1 and not start and len(text.split()) == 1 and len(text) < 12:
            continue
        if gap := _AFTER_ECHO.match(reply, start + len(text)):
            reply = reply[gap.end() :].strip() or reply
    return reply


def _may_answer(task: Task, text: str) -> bool:
    """Whether what comes before an echo is more than a greeting or an announcement."""
    if not text.strip():
        return False
    if replies.MARK.search(text) or label_set(task.labels or task.tags).named_in(text):
        return True
    return not _GREETING.fullmatch(text.strip())


def _without_quotations(reply: str, inputs: Iterable[str]) -> str:
    """The reply without any quoted input, whose labels and numbers are not the model's."""
    texts = [text for text in map(str.strip, inputs) if " " in text and text != reply[1:-1]]
    for text in texts:
        for opening, closing in _QUOTES:
            reply = reply.replace(f"{opening}{text}{closing}", "it")
    return reply


def _before_next_case(task: Task, reply: str) -> str:
    """The reply up to a made-up next question. One before any answer is the model's working."""
    answered = _answer_starts(task, reply)
    for line in _HEADED_LINE.finditer(reply, pos=answered + 1):
        if _opens_a_case(task, line):
            return reply[: line.start()]
    return reply


def _answer_starts(task: Task, reply: str) -> int:
    """The earliest place at which the reply may have answered."""
    mark = replies.MARK.search(reply)
    marked = mark.start() if mark else len(reply)
    if task.rationale_field and mark:
        return int(marked)
    if task.metric == "number":
        digit = re.search(r"\d", reply)
        return min(marked, digit.start()) if digit else 0
    opening = reply.partition("\n")[0]
    return int(marked) if opening.rstrip().endswith(":") else 0


def _opens_a_case(task: Task, line: regex.Match[str]) -> bool:
    name = fold(line["name"])
    if _QUESTION.fullmatch(name) or name == fold(task.input_fields[0]):
        return True
    if task.conversation and name == "user":
        return True
    # In any other language, it is one word and a question.
    is_word = " " not in name and not line["number"] and not _STEP.fullmatch(name)
    asks = line["rest"].rstrip(" *\r").endswith(("?", "？", "؟"))
    return is_word and asks and not replies.MARK.search(line[0])

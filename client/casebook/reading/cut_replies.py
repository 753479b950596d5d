"""Tells whether a reply that the output cap ended had already given its answer."""

from casebook.errors import Invalid
from casebook.reading import replies
from casebook.reading.answers import extract_answer
from casebook.reading.text import words
from casebook.schemas.task import Task
from casebook.schemas.values import Row


def has_answered(task: Task, row: Row, reply: str) -> bool:
    """Whether it states an answer and goes on. One that is only mentioned may yet be taken back.

    The row's own answer is not read, so a wrong answer gets no second try that a right one lacks.
    """
    try:
        answer = extract_answer(task, reply, row)
        if answer is None:
            return False
        if task.extract:
            return extract_answer(task, reply.rstrip().rpartition(" ")[0], row) == answer
    except Invalid:
        return True  # The pattern is too slow, which reading the reply will report.
    places = replies.marked(reply)
    if task.labels or task.metric in ("number", "choice", "json") or _opens_with_bare_line(reply):
        places.append(reply)
    return any(_opens_with(place, answer) for place in places)


def _opens_with_bare_line(reply: str) -> bool:
    """Where any text can be an answer, a first sentence or a heading may only lead up to it."""
    line = reply.strip().partition("\n")[0].strip()
    return line[:1].isalnum() and line[-1:].isalnum()


def _opens_with(text: str, answer: str) -> bool:
    """And has more words after it, so that the cap cannot have ended the answer itself."""
    said, wanted = words(text), words(answer)
    return len(said) > len(wanted) and said[: len(wanted)] == wanted

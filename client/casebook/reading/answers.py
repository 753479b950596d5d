"""The answer that a reply gives."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from string import ascii_uppercase

from casebook.prompting.conversation import text_of, turns_in
from casebook.prompting.fields import find_options, input_values
from casebook.prompting.lookup import as_text, field_value
from casebook.prompting.options import Options
from casebook.prompting.tags import join_tags
from casebook.reading import replies
from casebook.reading.choices import opens_with_option, read_option
from casebook.reading.cleaning import clean_reply
from casebook.reading.formulas import is_formula
from casebook.reading.json_answers import comparable_json, find_json
from casebook.reading.labels import label_set
from casebook.reading.numbers import parse_number, plain
from casebook.reading.own_part import own_part
from casebook.reading.patterns import apply_pattern
from casebook.reading.results import concluding_number, stated_number
from casebook.reading.tag_reading import read_tags, tag_set
from casebook.reading.text import canonical, normalise, plain_characters, unwrap, words
from casebook.reading.thinking import names_thinking
from casebook.reading.tool_replies import answer_in
from casebook.reading.units import stated, with_unit
from casebook.schemas.task import Task
from casebook.schemas.values import Row

_YES_OR_NO = ("yes", "no")
_UNSEEN_OPTIONS = Options("", dict.fromkeys(ascii_uppercase, ""), keyed=True)
_COLUMN = re.compile(r"\b(?:option|choice|alternative)[ _]?(\d|[a-z](?<![a-z]{2}))\b", re.I)
_LIST_ITEM = re.compile(r"\d\. .{1,200}\n")
_DIGIT = re.compile(r"[\d¼-¾π]|\\pi")
_ANSWER_LINE = re.compile(r"^\*{0,2}(?:final )?answer\*{0,2}:\*{0,2}", re.IGNORECASE | re.MULTILINE)
_HEADING = re.compile(r"\A[^\n:：,\[]{1,80}[:：]\*{0,2}\s*")
_REASONS = re.compile(r"(?<=[^\W\d]{2})\.\s|。|,? (?:because|since) |\n(?=(?:\w+:? ){4})")


def extract_answer(task: Task, reply: str, row: Row) -> str | None:
    """The reply's answer to the row's input, or None if it gives no single, readable one."""
    # The readers get the input alone, so that a scored row is read just as a served one is.
    query = {name: field_value(row, name) for name in task.input_fields}
    if reply.strip() not in task.labels and not _needs_raw_reply(task):
        reply = clean_reply(reply)
    if task.structure and not task.extract:
        reply = answer_in(task, reply).strip()
    if (label := " ".join(reply.split())) in task.labels and not task.extract:
        return label  # whatever marks it may hold
    reply = own_part(task, reply, _repeatable(task, query))
    if task.extract:
        from_end = bool(task.rationale_field) or task.metric == "number"
        reply = (apply_pattern(task.extract, reply, last=from_end) or "").strip()
    read = _read_set if task.is_set else _READERS[task.metric]
    return (read(task, reply, query) or None) if reply else None


def vote(task: Task, answers: Sequence[str | None]) -> int:
    """The position of the commonest answer. Ties go to the earliest; None has no vote."""
    meanings = {n: _meaning(task, answer) for n, answer in enumerate(answers) if answer is not None}
    votes = Counter(meanings.values())
    return max(meanings, key=lambda n: votes[meanings[n]], default=0)


def _needs_raw_reply(task: Task) -> bool:
    """Whether the caller's pattern finds its way by tags or tokens that cleaning takes out."""
    pattern = task.extract or ""
    return names_thinking(pattern) or any(part in pattern for part in (r"<\|", "assistantfinal"))


def _repeatable(task: Task, query: Row) -> dict[str, str]:
    """The texts that a model may repeat before it answers. Of a conversation, its last turn."""
    if task.conversation:
        return {name: text_of(turns_in(turns)[-1].get("content")) for name, turns in query.items()}
    return input_values(task, query)


def _meaning(task: Task, answer: str) -> Hashable:
    """Equal for answers that the metric takes to be the same."""
    if task.is_set:
        return tag_set(answer, task.tags)
    if task.metric in ("number", "choice") and (number := parse_number(answer)):
        return number.value, stated(answer).unit
    if task.metric == "json" and (value := comparable_json(answer)) is not None:
        return repr(value)
    if task.metric == "token_f1":
        return tuple(words(answer))
    if task.reading != "answer":
        return canonical(answer)
    return label_set(task.labels).match(answer) or normalise(answer)


def _first(read: Callable[[str], str | None], places: Iterable[str]) -> str | None:
    return next(filter(None, map(read, places)), None)


def _read_exact(task: Task, reply: str, row: Row) -> str | None:
    if task.labels:
        return _read_label(task, reply, task.labels)
    if task.extract:
        return reply
    if task.reading != "answer":
        return _read_as_written(task, reply)
    if spans := replies.marked(reply):
        reply = spans[0]
    elif task.rationale_field:
        reply = replies.last_line(reply)
    paragraph = replies.first_paragraph(reply)
    answer = replies.as_written(paragraph)
    return unwrap(answer if "```" in paragraph else answer.partition("\n")[0])


def _read_as_written(task: Task, reply: str) -> str:
    if task.rationale_field:
        reply = _ANSWER_LINE.split(reply, maxsplit=1)[-1].strip()
    if task.reading == "whole":
        return replies.code_block(reply)
    return replies.as_written(replies.first_paragraph(reply))


def _read_set(task: Task, reply: str, row: Row) -> str | None:
    options = find_options(task, row)
    if spans := replies.marked(reply, in_prose=not (task.rationale_field or task.tags)):
        reply = spans[0]
    elif task.rationale_field:
        reply = replies.last_line(reply)
    if (heading := _HEADING.match(reply)) and _announces_list(task, heading[0]):
        reply = reply[heading.end() :]
    listed = replies.as_written(replies.first_paragraph(reply))
    if task.tags and not listed.startswith("["):
        listed = _until_reasons(listed, task.tags)
    return join_tags(read_tags(listed, task.tags, options)) if listed else None


def _announces_list(task: Task, heading: str) -> bool:
    """Whether words that end in a colon are no part of the first item."""
    if task.tags:
        return not any(":" in tag for tag in task.tags)
    return "\n" in heading or normalise(heading) == normalise(task.answer_field)


def _until_reasons(text: str, tags: Sequence[str]) -> str:
    """Without the sentences that explain a list."""
    if any(map(_REASONS.search, tags)):
        return text
    return _REASONS.split(text, maxsplit=1)[0]


def _read_label(task: Task, reply: str, names: Sequence[str]) -> str | None:
    labels = label_set(names)
    if not task.rationale_field and labels.match(replies.first_line(reply)):
        return labels.read(replies.unfenced(reply))
    if spans := replies.marked(reply):
        return _first(labels.read, map(replies.unfenced, spans))
    if task.rationale_field:
        return _first(labels.read, [*replies.conclusions(reply), replies.first_line(reply)])
    return labels.read(replies.unfenced(reply))


def _read_choice(task: Task, reply: str, row: Row) -> str | None:
    options = find_options(task, row)
    if options is None:
        if task.labels and (label := _read_label(task, reply, task.labels)):
            return label
        return _read_key(task, reply, _UNSEEN_OPTIONS) or _read_number(task, reply, row)
    key = (_read_column if options.column_keys else _read_key)(task, reply, options)
    if key is None:
        return None
    return key if options.keyed or key in task.labels else options.texts[key]


def _read_column(task: Task, reply: str, options: Options) -> str | None:
    """The key of an option whose column has another number: `Choice 1` may be the label 0."""
    letters = dict(zip(options.column_keys, ascii_uppercase, strict=False))
    named = _COLUMN.sub(lambda found: f"option {letters.get(found[1].upper(), '?')}", reply)
    if named == reply and (key := _read_key(task, reply, options)):
        return key
    lettered = dict(zip(ascii_uppercase, options.texts.values(), strict=False))
    letter = _read_key(task, named, Options("", lettered, keyed=True))
    return list(options.texts)[ascii_uppercase.index(letter)] if letter else None


def _read_key(task: Task, reply: str, options: Options) -> str | None:
    places = [replies.first_line(span) for span in replies.marked(reply)]
    if not places:
        opening = replies.first_line(reply)
        opens = opens_with_option(options, opening) and not _goes_through_options(options, reply)
        places = [opening] if opens else replies.conclusions(reply)
    return _first(lambda line: read_option(options, line), places)


def _goes_through_options(options: Options, reply: str) -> bool:
    """Whether the reply's first option only starts a review of them all."""
    lines = reply[: replies.SPAN].splitlines()
    return len(lines) > 1 and opens_with_option(options, lines[1])


def _read_number(task: Task, reply: str, row: Row) -> str | None:
    """A number, or words: sets of arithmetic questions hold some that ask for yes or a name."""
    if find_options(task, row):
        return _read_choice(task, reply, row)
    opening = replies.first_line(replies.without_cue(reply))
    if "=" in opening:  # a repeated cue, then the working
        reply = replies.without_cue(reply)
    question = "\n".join(as_text(field_value(row, name)) for name in task.input_fields)
    if (answer := _read_marked_number(task, reply, question)) is not None:
        return answer
    start = opening.partition(" (")[0] if opening.rstrip(".").endswith(")") else opening
    is_bare = parse_number(start) and len(start.split()) <= 3 and not _LIST_ITEM.match(reply)
    if (is_bare and not task.rationale_field) or (opening == reply and _is_maths(reply)):
        return _with_unit(task, stated_number(opening), opening) or unwrap(opening)
    closing = replies.last_line(reply)
    if verdict := _yes_or_no(closing) or _yes_or_no(opening):
        return verdict
    line = next(filter(_DIGIT.search, reversed(reply[-replies.SPAN :].splitlines())), "")
    if not line:
        return unwrap(closing if task.rationale_field else opening)
    return _with_unit(task, concluding_number(line, question), line)


def _read_marked_number(task: Task, reply: str, question: str) -> str | None:
    """None if no mark gives the answer, and "" if one gives an unreadable one."""
    spans = replies.marked(reply)
    if not spans:
        return None
    lines = list(map(replies.first_line, spans))
    if verdict := _yes_or_no(lines[0]):
        return verdict
    if line := next((line for line in lines if _DIGIT.search(line) or _is_maths(line)), None):
        return _with_unit(task, stated_number(line, question), line) or ""
    # "The answer is found by multiplying" only announces the working.
    announces = len(lines[0].split()) > 2 and _DIGIT.search(spans[0][-replies.SPAN :])
    return None if announces else unwrap(lines[0])


def _with_unit(task: Task, number: str | None, line: str) -> str | None:
    return with_unit(number, line) if number and task.has_units else number


def _is_maths(line: str) -> bool:
    return is_formula(unwrap(plain(line)))


def _yes_or_no(line: str) -> str | None:
    return label_set(_YES_OR_NO).read(line)


def _read_json(task: Task, reply: str, row: Row) -> str | None:
    spans = replies.marked(reply) if task.rationale_field else []
    bare = replies.unfenced(reply)
    if comparable_json(bare) is not None:
        return bare
    return _first(find_json, [*spans, reply, plain_characters(reply)])


def _read_text(task: Task, reply: str, row: Row) -> str | None:
    if task.reading != "answer":
        return _read_as_written(task, reply)
    is_marked = task.rationale_field or task.metric == "token_f1"
    spans = replies.marked(reply, in_prose=not task.rationale_field) if is_marked else []
    return spans[0] if spans else replies.without_cue(reply)


def _read_for_scorer(task: Task, reply: str, row: Row) -> str | None:
    """The answer for a caller's scorer, which is likely to run it."""
    text = _read_text(task, reply, row) or ""
    return replies.code_in(text) if task.reading == "answer" else text


_READERS: dict[str, Callable[[Task, str, Row], str | None]] = {
    "exact": _read_exact,
    "number": _read_number,
    "choice": _read_choice,
    "token_f1": _read_text,
    "json": _read_json,
    "judge": _read_text,
    "remote": _read_for_scorer,
}

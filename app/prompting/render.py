"""The one renderer: search, serving and export all get their prompts here."""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache

import regex

from app.domain.prompt import Message, Prompt, estimate_tokens
from app.domain.task import Task
from app.domain.values import Row
from app.prompting.expected import gold, holds_working, working
from app.prompting.fields import answer_text, input_text
from app.prompting.labels import index_by, spaced
from app.prompting.replies import block_opening

_WORD = r"[[\w+#]--[\p{Han}\p{Hiragana}_]]"
_BEFORE = rf"(?<!{_WORD}|[-−.]|\d[,:/])"
_AFTER = rf"(?!{_WORD}|[-'’.]\w|[,:/]\d|-(?!\S))"
_WORKED_ENDING = 'Work step by step, then end with a line that reads "Answer: " and {}.'
_DIRECT_ENDING = "Reply with {}."
_ANSWER_KINDS = {
    "exact": "the answer alone",
    "number": "the answer alone",
    "choice": "your choice alone",
    "token_f1": "the answer alone",
    "set": "all that apply, separated by commas",
    "json": "JSON alone",
    "judge": "your answer",
    "remote": "the answer alone",
}
_WORKED_TOKENS = 512
_LABEL_TOKENS = 12
"""Room for the words that a chat model puts around a label."""
_ANSWER_TOKENS = {
    "exact": 64,
    "number": 256,
    "choice": 64,
    "token_f1": 128,
    "set": 128,
    "json": 512,
    "judge": 512,
    "remote": 512,
}


def render(task: Task, exemplars: Sequence[Row], query: Row) -> Prompt:
    """The prompt for `query`. Only its input fields are read, so its answer cannot leak."""
    return renderer(task, exemplars)(query)


def renderer(task: Task, exemplars: Sequence[Row]) -> Callable[[Row], Prompt]:
    """`render` for many queries, with the work on the exemplars done once."""
    worked = _is_worked(task, exemplars)
    instruction = _instruction(task, worked, zero_shot=not exemplars)
    shots = [(input_text(task, row), shown_reply(task, row)) for row in exemplars]

    opening = f"{block_opening(task)} " if len(task.input_fields) == 1 else ""
    cue = _cue(task, worked, zero_shot=not exemplars)
    blocks = [f"{opening}{asked}\n{cue} {reply}" for asked, reply in shots]

    shown = [reply for _, reply in shots]
    next_block = f"\n{block_opening(task)}"
    is_long = worked or bool(task.extract)
    has_paragraphs = task.metric in ("json", "judge", "remote") or task.reading == "whole"
    one_line = not is_long and not has_paragraphs and "\n" not in "".join(shown)
    reply_tokens = _reply_tokens(task, shown, is_long)

    def prompt_for(query: Row) -> Prompt:
        question = input_text(task, query)
        text = "\n\n".join(filter(None, [instruction, *blocks, f"{opening}{question}\n{cue}"]))
        return Prompt(
            messages=(
                _turns(instruction, shots, question)
                if task.format == "chat"
                else (Message(role="user", content=text),)
            ),
            text=text,
            format=task.format,
            stop=(next_block, "\n\n") if one_line else (next_block,),
            reply_tokens=reply_tokens,
        )

    return prompt_for


def full_instruction(task: Task) -> str:
    """The task's instruction, and its labels unless it names them all."""
    labels = task.labels or task.tags
    if not labels or _names_all(task.instruction, tuple(labels)):
        return task.instruction
    listed = f"The possible answers are: {', '.join(map(_listed, labels))}"
    return f"{task.instruction}\n{listed}" if task.instruction else listed


@lru_cache(maxsize=128)
def _names_all(instruction: str, labels: tuple[str, ...]) -> bool:
    """Stored prompts depend on this, so it shares no pattern with the reading of replies."""
    named = index_by(labels, lambda label: spaced(label).rstrip(".?!")) | index_by(labels, spaced)
    either = "|".join(map(regex.escape, sorted(filter(None, named), key=len, reverse=True)))
    pattern = regex.compile(f"{_BEFORE}(?:{either or '(?!)'}){_AFTER}", regex.V1)
    return {named[name] for name in pattern.findall(spaced(instruction))}.issuperset(labels)


def _is_worked(task: Task, exemplars: Sequence[Row]) -> bool:
    """Whether the reply is to hold working before its answer."""
    if task.rationale_field:
        return True
    if exemplars:
        return any(holds_working(task, row) for row in exemplars)
    # The exemplars that this prompt is compared with may hold working, so it may work too.
    return task.metric == "number" and not task.labels


def _instruction(task: Task, worked: bool, zero_shot: bool) -> str:
    lines = [full_instruction(task)]
    # Exemplars show how to answer, and so does a closing `Label:`. Without them it must be said.
    if zero_shot and not task.extract and (worked or not (task.labels and task.format == "text")):
        kind = "the label alone" if task.labels else _ANSWER_KINDS[task.metric]
        lines.append((_WORKED_ENDING if worked else _DIRECT_ENDING).format(kind))
    return "\n".join(filter(None, lines))


def _listed(label: str) -> str:
    return json.dumps(label, ensure_ascii=False) if "," in label or "\n" in label else label


def _cue(task: Task, worked: bool, zero_shot: bool) -> str:
    if task.rationale_field or (worked and zero_shot):
        return "Reasoning:"
    return "Label:" if task.labels and not worked else "Answer:"


def shown_reply(task: Task, row: Row) -> str:
    """The row's answer as an exemplar shows it."""
    if task.rationale_field:
        return f"{working(task, row)}\nAnswer: {gold(task, row)}".lstrip()
    return answer_text(task, row) if holds_working(task, row) else gold(task, row)


def _turns(instruction: str, shots: list[tuple[str, str]], question: str) -> tuple[Message, ...]:
    turns = [Message(role="system", content=instruction)] if instruction else []
    for asked, reply in shots:
        turns += [Message(role="user", content=asked), Message(role="assistant", content=reply)]
    return (*turns, Message(role="user", content=question))


def _reply_tokens(task: Task, shown: list[str], is_long: bool) -> int:
    longest = 2 * max(map(estimate_tokens, shown + task.labels), default=0)
    # With no exemplar to show how long a text is, a low cap would handicap the zero-shot prompt.
    if is_long or (task.metric == "token_f1" and not shown):
        return max(longest, _WORKED_TOKENS)
    if task.labels and task.metric != "choice":
        return longest + _LABEL_TOKENS
    return max(longest, _ANSWER_TOKENS[task.metric])

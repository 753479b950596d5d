"""The one renderer: search, serving and export all get their prompts here."""

import json
from collections.abc import Sequence
from typing import Protocol

from casebook.prompting.caller_messages import NO_MESSAGES, CallerMessages
from casebook.prompting.expected import gold, holds_working, working
from casebook.prompting.fields import answer_text
from casebook.prompting.layouts import block_opening, layout_for
from casebook.prompting.tool_calls import calls_for, dumped, shaped_answer
from casebook.prompting.turns import calling
from casebook.schemas.prompt import Message, Opening, Prompt, estimate_tokens
from casebook.schemas.task import Task
from casebook.schemas.values import Row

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
_NEXT_TURN = "\nUser:"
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


class Renderer(Protocol):
    def __call__(self, query: Row, caller: CallerMessages = NO_MESSAGES, /) -> Prompt:
        """Gives the prompt for an input, with any messages that its caller sent beside it."""


def render(task: Task, exemplars: Sequence[Row], query: Row) -> Prompt:
    """The prompt for `query`. Only its given fields are read, so its answer cannot leak."""
    return renderer(task, exemplars)(query)


def renderer(task: Task, exemplars: Sequence[Row]) -> Renderer:
    """`render` for many queries, with the work on the exemplars done once."""
    worked = _is_worked(task, exemplars)
    instruction = _instruction(task, worked, zero_shot=not exemplars)
    shown = [shown_reply(task, row) for row in exemplars]
    answers = [_answer_turns(task, row, shown[n], n + 1) for n, row in enumerate(exemplars)]
    layout = layout_for(task)
    asked = layout.examples(exemplars)

    cue = _cue(task, worked, zero_shot=not exemplars)
    blocks = [f"{block}\n{cue} {reply}" for (block, _), reply in zip(asked, shown, strict=True)]
    examples = [
        turn for (_, turns), answer in zip(asked, answers, strict=True) for turn in turns + answer
    ]
    is_long = worked or bool(task.extract)
    stop, reply_tokens = _stops(task, shown, is_long), _reply_tokens(task, shown, is_long)
    schema_tokens = task.structure.prompt_tokens if task.structure else 0

    def prompt_for(query: Row, caller: CallerMessages = NO_MESSAGES) -> Prompt:
        block, messages = layout.question(instruction, examples, query)
        ending = "\n\n".join(filter(None, [caller.earlier_text, f"{block}\n{cue}"]))
        text = "\n\n".join(filter(None, [instruction, caller.system_text, *blocks, ending]))
        if task.format == "chat":
            messages = caller.added_to(messages)
            fixed = Opening(turns=len(examples) + (1 if instruction or caller.system else 0))
        else:
            messages = (Message(role="user", content=text),)
            fixed = Opening(characters=len(text) - len(ending))
        return Prompt(
            messages=messages,
            text=text,
            format=task.format,
            stop=stop,
            reply_tokens=reply_tokens,
            schema_tokens=schema_tokens + caller.other_tokens,
            fixed=fixed,
        )

    return prompt_for


def full_instruction(task: Task) -> str:
    """The task's instruction as it is sent, with any list of its labels."""
    labels = task.labels or task.tags
    if not (labels and task.lists_labels):
        return task.instruction
    listed = f"The possible answers are: {', '.join(map(_listed, labels))}"
    return f"{task.instruction}\n{listed}" if task.instruction else listed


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
        lines.append(_ending(task, worked))
    return "\n".join(filter(None, lines))


def _ending(task: Task, worked: bool) -> str:
    # Asking for a bare answer would speak against the tools, or the schema.
    if task.structure and (task.structure.tools or task.structure.key):
        return ""
    kind = "the label alone" if task.labels else _ANSWER_KINDS[task.metric]
    return (_WORKED_ENDING if worked else _DIRECT_ENDING).format(kind)


def _listed(label: str) -> str:
    return json.dumps(label, ensure_ascii=False) if "," in label or "\n" in label else label


def _cue(task: Task, worked: bool, zero_shot: bool) -> str:
    if task.rationale_field or (worked and zero_shot):
        return "Reasoning:"
    return "Label:" if task.labels and not worked else "Answer:"


def shown_reply(task: Task, row: Row) -> str:
    """The row's answer as an exemplar shows it."""
    answer = shaped_answer(task, gold(task, row))
    if task.rationale_field:
        return f"{working(task, row)}\nAnswer: {answer}".lstrip()
    return answer_text(task, row) if holds_working(task, row) else answer


def _answer_turns(task: Task, row: Row, shown: str, number: int) -> list[Message]:
    if task.structure and (calls := calls_for(task, row, gold(task, row))):
        made = [(call.name, dumped(call.arguments)) for call in calls]
        return calling(working(task, row), made, number)
    return [Message(role="assistant", content=shown)]


def _stops(task: Task, shown: list[str], is_long: bool) -> tuple[str, ...]:
    stops = [f"\n{block_opening(task)}"]
    if task.conversation and not any(_NEXT_TURN in reply for reply in shown):
        stops.append(_NEXT_TURN)
    has_paragraphs = task.metric in ("json", "judge", "remote") or task.reading == "whole"
    if not (is_long or has_paragraphs or task.structure or "\n" in "".join(shown)):
        stops.append("\n\n")
    return tuple(stops)


def _reply_tokens(task: Task, shown: list[str], is_long: bool) -> int:
    longest = 2 * max(map(estimate_tokens, shown + task.labels), default=0)
    if task.structure:
        return max(longest, task.structure.reply_tokens)
    # With no exemplar to show how long a text is, a low cap would handicap the zero-shot prompt.
    if is_long or (task.metric == "token_f1" and not shown):
        return max(longest, _WORKED_TOKENS)
    if task.labels and task.metric != "choice":
        return longest + _LABEL_TOKENS
    return max(longest, _ANSWER_TOKENS[task.metric])

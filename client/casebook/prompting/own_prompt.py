"""The caller's own prompt: literal messages, whose `{{field}}` slots are filled from a row."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from casebook.prompting.caller_messages import NO_MESSAGES, CallerMessages
from casebook.prompting.conversation import INSTRUCTING, is_turns
from casebook.prompting.fields import input_values
from casebook.prompting.lookup import as_text, field_value, find_field, parsed
from casebook.prompting.render import render
from casebook.prompting.turns import with_conversation
from casebook.schemas.prompt import Message, Opening, Prompt
from casebook.schemas.recipe import OwnMessage, OwnPrompt
from casebook.schemas.task import Task
from casebook.schemas.values import Row

_SLOT = re.compile(r"""\{\{ {0,9}(\w[^{}"':\n]{0,200})\}\}""")
"""With a quote or a colon between the braces, it is JSON and stays text."""
_REPLY_TOKENS = 512
"""The prompt may ask for any kind of reply, and a cap that cut it would flatter ours."""


def slots(own: OwnPrompt) -> list[str]:
    found = (name.strip() for each in own.messages for name in _SLOT.findall(each.content))
    return list(dict.fromkeys(found))


def needs_only_inputs(task: Task, own: OwnPrompt) -> bool:
    """Whether it can be served, which gives it nothing but the input and context fields."""
    return all(find_field(task.given_fields, name) for name in slots(own))


def own_prompt(
    task: Task, own: OwnPrompt, row: Row, caller: CallerMessages = NO_MESSAGES
) -> Prompt:
    """Fills the caller's own prompt from a row.

    Slots are filled in one pass, so a value that holds `{{…}}` stays text.
    """
    messages = [sent for each in own.messages for sent in _messages(task, each, row)]
    plain = render(task, [], row)
    literal = len(list(takewhile(lambda each: not _SLOT.search(each.content), own.messages)))
    leading = len(list(takewhile(lambda each: each.role in INSTRUCTING, own.messages)))
    texts = [_filled(task, each.content, row) for each in own.messages]
    if caller.earlier:
        texts.insert(max(len(texts) - 1, leading), caller.earlier_text)
    if caller.system:
        texts.insert(leading, caller.system_text)
    return replace(
        plain,
        messages=caller.added_to(messages),
        text="\n\n".join(texts),
        stop=plain.stop[:1] if task.format == "text" else (),
        reply_tokens=max(plain.reply_tokens, _REPLY_TOKENS),
        schema_tokens=plain.schema_tokens + caller.other_tokens,
        fixed=Opening(turns=literal + (1 if caller.system and not leading else 0)),
    )


def _messages(task: Task, message: OwnMessage, row: Row) -> Sequence[Message]:
    slot = _SLOT.fullmatch(message.content.strip())
    value = parsed(field_value(row, slot[1].strip())) if slot else None
    if task.conversation and is_turns(value):
        return with_conversation("", (), value)
    return [Message(role=message.role, content=_filled(task, message.content, row))]


def _filled(task: Task, content: str, row: Row) -> str:
    def value(slot: re.Match[str]) -> str:
        # An input is written as our own prompts write it, such as options with their letters.
        if name := find_field(task.input_fields, slot[1].strip()):
            return input_values(task, row)[name]
        return as_text(field_value(row, slot[1].strip()))

    return _SLOT.sub(value, content)

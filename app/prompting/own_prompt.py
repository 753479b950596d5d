"""The caller's own prompt: literal messages, whose `{{field}}` slots are filled from a row."""

import re
from dataclasses import replace
from typing import cast

from app.domain.prompt import Message, Prompt
from app.domain.recipe import OwnPrompt
from app.domain.task import Task
from app.domain.values import Row
from app.prompting.fields import as_text, field_value, find_field
from app.prompting.render import render

_SLOT = re.compile(r"""\{\{([^{}"':\n]*\w[^{}"':\n]*)\}\}""")
"""With a quote or a colon between the braces, it is JSON and stays text."""
_REPLY_TOKENS = 512
"""The prompt may ask for any kind of reply, and a cap that cut it would flatter ours."""


def slots(own: OwnPrompt) -> list[str]:
    found = (name.strip() for each in own.messages for name in _SLOT.findall(each.content))
    return list(dict.fromkeys(found))


def needs_only_inputs(task: Task, own: OwnPrompt) -> bool:
    """Whether it can be served, which gives it nothing but the task's input fields."""
    return all(find_field(task.input_fields, name) for name in slots(own))


def own_prompt(task: Task, own: OwnPrompt, row: Row) -> Prompt:
    """Slots are filled in one pass, so a value that holds `{{…}}` stays text."""
    messages = [
        cast(Message, {"role": each.role, "content": _filled(each.content, row)})
        for each in own.messages
    ]
    plain = render(task, [], row)
    return replace(
        plain,
        messages=tuple(messages),
        text="\n\n".join(each["content"] for each in messages),
        stop=plain.stop if task.format == "text" else (),
        reply_tokens=max(plain.reply_tokens, _REPLY_TOKENS),
    )


def _filled(content: str, row: Row) -> str:
    return _SLOT.sub(lambda slot: as_text(field_value(row, slot[1].strip())), content)

"""The `promptfoo` export: a JSON prompt file, whose every string is a Nunjucks template."""

import json
from typing import Any

from app.serving.exports.template import (
    FixedPrompt,
    slot_fields,
    template,
    usage,
    variables,
)
from casebook.promptfoo import escaped, with_texts

_TURNS = (
    "The input is a conversation, but a prompt file cannot hold a varying number of turns. "
    "Text is sent as one user turn, as it was scored. A list of turns is sent as a transcript "
    "in one user turn, so the job's holdout score does not apply to it."
)
_TEXT_OR_TRANSCRIPT = (
    "{% if NAME is string %}{{ NAME }}{% else %}{% for turn in NAME %}"
    "{{ turn.role | capitalize }}: {{ turn.content | indent(2) }}"
    "{% if not loop.last %}\n{% endif %}{% endfor %}{% endif %}"
)


def promptfoo_prompt(export: FixedPrompt) -> list[Any]:
    task, extra_body = export.task, export.extra_body
    names = zip(slot_fields(task), variables(slot_fields(task)), strict=True)
    slot = _TEXT_OR_TRANSCRIPT if task.conversation else "{{ NAME }}"
    slots = {field: slot.replace("NAME", name) for field, name in names}
    messages: list[Any] = with_texts(
        export.with_slots().messages, lambda text: template(text, escaped, slots)
    )
    notes = [export.omission, usage(task, with_turns=_TURNS, with_fields=_config(extra_body))]
    if note := " ".join(filter(None, notes)):
        # A comment, because any other key would be sent to the model.
        messages[0]["content"] = f"{{# {note} #}}{messages[0]['content']}"
    return messages


def _config(extra_body: dict[str, Any]) -> str | None:
    if not extra_body:
        return None
    # As an escape, no `#` of the schema's can end the comment.
    config = json.dumps(extra_body, ensure_ascii=False).replace("#", "\\u0023")
    return f"A prompt file cannot hold tools or a schema. Give the provider this config: {config}"

"""The `json` export, for any language: no template syntax, so nothing in it is escaped."""

from typing import Any

from app.serving.exports.template import (
    SYSTEM_TURN,
    FixedPrompt,
    Slot,
    parts,
    usage,
)

_TURNS = (
    "The input is a conversation. Send its turns after `prompt.messages`, in place of "
    f"`prompt.last_message`. {SYSTEM_TURN} In `prompt.text`, its slot takes a transcript."
)
_FIELDS = "Add the fields of `prompt.extra_body` to every request."


def plain_document(export: FixedPrompt) -> dict[str, Any]:
    task, extra_body = export.task, export.extra_body
    prompt = export.with_slots()
    *fixed, query = prompt.messages
    note = usage(task, with_turns=_TURNS, with_fields=_FIELDS if extra_body else None)
    return {
        "version": 1,
        "omission": export.omission,
        **({"usage": note} if note else {}),
        "task": task.model_dump(mode="json"),
        "prompt": {
            "messages": fixed,
            "last_message": _listed(query["content"]),
            "text": _listed(prompt.text),
            "stop": list(prompt.stop),
            "max_tokens": prompt.reply_tokens,
            **({"extra_body": extra_body} if extra_body else {}),
        },
        **export.result.model_dump(mode="json"),
    }


def _listed(content: str | None) -> list[str | dict[str, str]]:
    return [{"field": part.field} if isinstance(part, Slot) else part for part in parts(content)]

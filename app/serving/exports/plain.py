"""The `json` export, for any language: no template syntax, so nothing in it is escaped."""

from typing import Any

from app.domain.result import Result
from app.domain.task import Task
from app.serving.exports.template import Slot, exported, omission, parts


def plain_document(task: Task, result: Result) -> dict[str, Any]:
    prompt = exported(task, result).prompt
    *fixed, query = prompt.messages
    return {
        "version": 1,
        "omission": omission(result),
        "task": task.model_dump(mode="json"),
        "prompt": {
            "messages": fixed,
            "last_message": _listed(query["content"]),
            "text": _listed(prompt.text),
            "stop": list(prompt.stop),
            "max_tokens": prompt.reply_tokens,
        },
        **result.model_dump(mode="json"),
    }


def _listed(content: str) -> list[str | dict[str, str]]:
    return [{"field": part.field} if isinstance(part, Slot) else part for part in parts(content)]

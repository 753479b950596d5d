"""The `promptfoo` export: a JSON prompt file, whose every string is a Nunjucks template."""

import re

from app.domain.result import Result
from app.domain.task import Task
from app.serving.exports.template import exported, omission, template, variables

# What opens a tag or closes a comment, and what promptfoo would load as a file.
_SPECIAL = re.compile(r"\{(?=[{%#]|\Z)|(?<=#)\}|(?<=file):(?=//)")


def promptfoo_prompt(task: Task, result: Result) -> list[dict[str, str]]:
    names = zip(task.input_fields, variables(task.input_fields), strict=True)
    slots = {field: f"{{{{ {name} }}}}" for field, name in names}
    messages = [
        {"role": turn["role"], "content": template(turn["content"], _escaped, slots)}
        for turn in exported(task, result).prompt.messages
    ]
    if note := omission(result):
        # A comment, because any other key would be sent to the model.
        messages[0]["content"] = f"{{# {note} #}}{messages[0]['content']}"
    return messages


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"{{ '\g<0>' }}", text)

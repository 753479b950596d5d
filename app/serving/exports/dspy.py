"""The `dspy` export: the saved state of a `dspy.Predict`."""

from typing import Any

from app.serving.exports.template import AS_TRANSCRIPT, FixedPrompt, slot_fields, usage, variables
from casebook.prompting.expected import gold, working
from casebook.prompting.fields import input_values
from casebook.prompting.render import full_instruction
from casebook.schemas.values import Row

_LAYOUT = "DSPy lays the prompt out in its own way, so its score may differ from the job's."
_TURNS = f"DSPy cannot show the examples or the input as turns. {AS_TRANSCRIPT}"
_FIELDS = (
    "The job was scored with the tools or schema in `metadata.extra_body`. This program does not "
    "send them, since DSPy asks for replies in a shape of its own."
)


def dspy_state(export: FixedPrompt) -> dict[str, Any]:
    task, extra_body = export.task, export.extra_body
    exemplars = export.exemplars
    worked = bool(task.rationale_field) or any(working(task, row) for row in exemplars)
    steps = [task.rationale_field or "reasoning"] if worked else []
    given = slot_fields(task)
    fields = [*given, *steps, task.answer_field]
    names = variables(fields)
    inputs, outputs = names[: len(given)], names[len(given) :]
    in_demos = inputs[: len(task.input_fields)] + outputs

    def demo(row: Row) -> dict[str, str]:
        shown = [working(task, row)] if worked else []
        values = [*input_values(task, row).values(), *shown, gold(task, row)]
        return dict(zip(in_demos, values, strict=True))

    note = usage(task, with_turns=_TURNS, with_fields=_FIELDS if extra_body else None)
    return {
        "traces": [],
        "train": [],
        "demos": [demo(row) for row in exemplars],
        "signature": {
            "instructions": full_instruction(task),
            "fields": [
                {"prefix": f"{field}:", "description": f"${{{name}}}"}  # DSPy's "no description"
                for field, name in zip(fields, names, strict=True)
            ],
        },
        "lm": None,
        "metadata": {
            "dependency_versions": {},
            # DSPy matches saved fields by position and drops demos with other names, silently.
            "signature": f"{', '.join(inputs)} -> {', '.join(outputs)}",
            "variables": dict(zip(given, inputs, strict=True)),
            "layout": _LAYOUT,
            "omission": export.omission,
            **({"usage": note} if note else {}),
            **({"extra_body": extra_body} if extra_body else {}),
        },
    }

"""Reads the answer in a reply that is a tool call or a schema's object."""

from casebook.prompting.structured import parse_json
from casebook.prompting.tool_calls import Call, as_answer, calls_in, dumped
from casebook.reading.json_answers import find_json
from casebook.reading.replies import unfenced
from casebook.schemas.task import Structure, Task


def answer_in(task: Task, reply: str) -> str:
    """What a reply's calls or object say, in the shape of the rows' answers. Or else the reply."""
    structure = task.structure
    if structure is None:
        return reply
    value = parse_json(unfenced(reply))
    if value is None and (structure.key or task.metric == "json"):
        value = parse_json(find_json(reply) or "")
    calls = calls_in(value, structure)
    if structure.key:
        holder = calls[0].arguments if len(calls) == 1 else value
        if not isinstance(holder, dict) or structure.key not in holder:
            return reply
        found = holder[structure.key]
        return found if isinstance(found, str) else dumped(found)
    if structure.answer == "arguments" and any(_is_misdirected(call, structure) for call in calls):
        return as_answer(calls, structure.model_copy(update={"answer": "call"}))
    return as_answer(calls, structure) if calls else reply


def _is_misdirected(call: Call, structure: Structure) -> bool:
    """Whether its arguments are another tool's, and would pass for a call of that one."""
    fitting = [tool.name for tool in structure.tools if call.arguments.keys() <= {*tool.parameters}]
    return bool(fitting) and call.name not in fitting

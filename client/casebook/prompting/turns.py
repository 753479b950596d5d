"""Conversations as the messages of a request, in an order that providers accept."""

from collections.abc import Iterator, Sequence
from itertools import count
from string import ascii_letters, digits

from casebook.prompting.conversation import (
    INSTRUCTING,
    Turn,
    calls_of,
    check_turns,
    text_of,
    transcript,
    turns_in,
)
from casebook.prompting.fields import input_values
from casebook.prompting.lookup import field_value
from casebook.schemas.prompt import Message, ToolCall
from casebook.schemas.task import Task
from casebook.schemas.values import Row

ABOUT_EXAMPLES = (
    "Example conversations come first, and each stands alone. Their user turns are marked "
    "[Example 1], [Example 2] and so on. The real conversation starts at the first user turn "
    "without such a mark."
)
OPENING = "[The conversation starts.]"
CLOSING = "[The conversation ends. Give your answer.]"
_NO_RESULT = "[No result is shown.]"
_SAME_SYSTEM = "[The same as in the example before.]"
_TENS = digits + ascii_letters
"""Letters go on from the digits, so that an example's number keeps to two places past 99."""


def conversation_of(task: Task, row: Row) -> list[Turn]:
    """The row's turns, without a system turn that only repeats the instruction."""
    value = field_value(row, task.input_fields[0])
    if value is None:
        input_values(task, row)  # refuses a missing field
    turns, instruction = turns_in(value), task.instruction.strip()
    kept = [turn for turn in turns if not instruction or _system_text([turn]) != instruction]
    return kept or turns


def with_context(turns: list[Turn], context: str) -> list[Turn]:
    """Puts the context at the start of the last user turn, where it spoils no cached prefix."""
    if not context:
        return turns
    users = [number for number, turn in enumerate(turns) if turn["role"] == "user"]
    if not users:
        return [{"role": "user", "content": context}, *turns]
    at = users[-1]
    content = f"{context}\n\n{text_of(turns[at].get('content'))}"
    return [*turns[:at], turns[at] | {"content": content}, *turns[at + 1 :]]


def check_conversations(task: Task, inputs: Sequence[Row]) -> None:
    if task.conversation:
        field = task.input_fields[0]
        for number, row in enumerate(inputs):
            check_turns(field_value(row, field), f"inputs.{number}.{field}")


def example_conversations(task: Task, exemplars: Sequence[Row]) -> Iterator[list[Turn]]:
    """Gives each exemplar's turns.

    A long system turn that several have in a row is spelt out only once.
    """
    before = ""
    for row in exemplars:
        turns = conversation_of(task, row)
        system = _system_text(turns)
        if system == before and len(system) > len(_SAME_SYSTEM):
            turns = [{"role": "system", "content": _SAME_SYSTEM}, *_spoken(turns)]
        before = system
        yield turns


def example_messages(turns: list[Turn], number: int) -> list[Message]:
    """Writes an example's turns as messages.

    Many servers take one system message, at the top, so an example's is in its first turn.
    """
    messages = _messages(turns, number, opens_with_user=True)
    if system := _system_text(turns):
        quoted = transcript([{"role": "system", "content": system}])
        messages[0]["content"] = f"{quoted}\n\n{messages[0]['content']}"
    for message in messages:
        if message["role"] == "user":
            message["content"] = f"[Example {number}]\n{message['content']}"
    return messages


def with_conversation(
    instruction: str, examples: Sequence[Message], turns: list[Turn]
) -> tuple[Message, ...]:
    """Joins the instruction, the examples and the real conversation.

    The real conversation bears no mark, so that its text reaches the model unchanged.
    """
    parts = [instruction, ABOUT_EXAMPLES if examples else "", _system_text(turns)]
    system = "\n\n".join(filter(None, parts))
    opening = [Message(role="system", content=system)] if system else []
    return (*opening, *examples, *_messages(turns, 0, opens_with_user=bool(examples)))


def calling(working: str, calls: Sequence[tuple[str, str]], number: int) -> list[Message]:
    """Example `number`'s answer as calls of (name, arguments), and the result that each needs."""
    made = [{"function": {"name": name, "arguments": arguments}} for name, arguments in calls]
    turn = {"role": "assistant", "content": working, "tool_calls": made}
    return _paired([turn], _ids("an", number), is_real=False)


def _system_text(turns: list[Turn]) -> str:
    texts = (text_of(turn.get("content")).strip() for turn in turns if turn["role"] in INSTRUCTING)
    return "\n\n".join(filter(None, texts))


def _spoken(turns: list[Turn]) -> list[Turn]:
    return [turn for turn in turns if turn["role"] not in INSTRUCTING]


def _messages(turns: list[Turn], number: int, opens_with_user: bool) -> list[Message]:
    """Writes turns as messages. `number` is the example's, or 0 for the real conversation."""
    # Rows of a dataset often use the same ids, which one request may not.
    messages = _paired(_spoken(turns), _ids("ex", number), is_real=not number)
    # A provider would go on with a closing assistant turn, or refuse it.
    if not messages or messages[-1]["role"] == "assistant":
        messages.append(Message(role="user", content=CLOSING))
    if opens_with_user and messages[0]["role"] != "user":
        messages.insert(0, Message(role="user", content=OPENING))
    return messages


def _ids(prefix: str, number: int) -> Iterator[str]:
    """Makes ids for tool calls. Mistral takes nine letters and digits, and nothing else."""
    tens, units = divmod(number, 10)
    return (f"{prefix}{_TENS[tens]}{units}{call:05}" for call in count(1))


def _paired(turns: list[Turn], ids: Iterator[str], is_real: bool) -> list[Message]:
    """Matches each tool call with its result.

    Providers refuse a call that no tool turn follows, and a tool turn that follows no call.
    """
    messages: list[Message] = []
    waiting: list[tuple[object, str]] = []  # each call's id as it was given, and as it is sent
    for turn in turns:
        text = text_of(turn.get("content"))
        if turn["role"] == "tool" and waiting:
            named = (pair for pair in waiting if pair[0] == turn.get("tool_call_id"))
            waiting.remove(answered := next(named, waiting[0]))
            messages.append(_result(answered[1], text))
            continue
        messages += [_result(sent, _NO_RESULT) for _, sent in waiting]
        calls = calls_of(turn) if turn["role"] == "assistant" else []
        made = [_call(call, ids, is_real) for call in calls]
        waiting = [(call.get("id"), sent["id"]) for call, sent in zip(calls, made, strict=True)]
        messages.append(_calls(turn, made, is_real) if made else _plain(turn))
    return messages + [_result(sent, _NO_RESULT) for _, sent in waiting]


def _plain(turn: Turn) -> Message:
    """Keeps only a turn's role, text and name.

    Strict servers refuse a log's other keys, such as `weight` or `timestamp`.
    """
    if turn["role"] not in ("user", "assistant"):
        return Message(role="user", content=transcript([turn]))
    message = Message(role=turn["role"], content=text_of(turn.get("content")))
    if isinstance(name := turn.get("name"), str):
        message["name"] = name
    return message


def _calls(turn: Turn, calls: list[ToolCall], is_real: bool) -> Message:
    message = Message(
        role="assistant", content=text_of(turn.get("content")) or None, tool_calls=calls
    )
    # A model that thinks between its calls must be given that thinking back.
    if is_real and isinstance(thinking := turn.get("reasoning_content"), str):
        message["reasoning_content"] = thinking
    return message


def _call(call: ToolCall, ids: Iterator[str], is_real: bool) -> ToolCall:
    given, function = call.get("id"), call["function"]
    arguments = text_of(function.get("arguments")) or "{}"
    sent = {
        "id": given if is_real and given and isinstance(given, str) else next(ids),
        "type": "function",
        "function": {"name": function["name"], "arguments": arguments},
    }
    # Gemini signs its calls here, and refuses them without it.
    if is_real and "extra_content" in call:
        sent["extra_content"] = call["extra_content"]
    return sent


def _result(call_id: str, text: str) -> Message:
    return Message(role="tool", tool_call_id=call_id, content=text)

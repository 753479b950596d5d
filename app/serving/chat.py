"""A caller's chat request: the task's input in it, and the messages around that input."""

import json
from collections.abc import Collection
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from app.datasets.values import check_value, listed, quoted
from casebook.errors import CasebookError, Invalid
from casebook.prompting.caller_messages import CallerMessages
from casebook.prompting.conversation import (
    INSTRUCTING,
    check_turns,
    content_text,
    is_all_text,
)
from casebook.prompting.dialect import Body
from casebook.prompting.fields import input_values, row_from_text
from casebook.prompting.lookup import find_field
from casebook.prompting.tool_turns import said_in
from casebook.schemas.llm import Name
from casebook.schemas.prompt import estimate_tokens
from casebook.schemas.task import Task
from casebook.schemas.values import Row

Cap = Annotated[int, Field(ge=1, le=1_000_000)]
_FAIL_FAST = Field(fail_fast=True)
"""An error for each of a million items would fill the memory."""
_READ_BY_THE_MODEL = ("tools", "functions", "response_format")


class _Open(BaseModel):
    """Unknown fields are the model's to judge."""

    model_config = ConfigDict(extra="allow", use_attribute_docstrings=True)


class Turn(_Open):
    role: str
    content: str | Annotated[list[dict[str, Any]], _FAIL_FAST] | None = None


class ChatRequest(_Open):
    """OpenAI's request. Fields that are not listed here go to the model as they are."""

    model: Name
    """An alias or a job id."""
    messages: Annotated[list[Turn], _FAIL_FAST]
    """The last user message is the input. System and developer messages follow the job's
    instruction, and the other turns its examples. In a `conversation`, they are all the input."""
    context_fields: dict[str, Any] | None = None
    """The value of each of the task's `context_fields`, by its name."""
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    """By default the job's."""
    max_tokens: Cap | None = None
    """By default the job's output cap."""
    max_completion_tokens: Cap | None = None
    stop: str | Annotated[list[str], _FAIL_FAST] | None = None

    @property
    def options(self) -> Body:
        given = self.model_dump(exclude={"model", "messages", "context_fields"})
        return {name: value for name, value in given.items() if value is not None}

    @property
    def cap(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens

    @property
    def wants_usage(self) -> bool:
        """Whether a stream is to end with its usage."""
        return bool((self.stream_options or {}).get("include_usage"))

    @property
    def turns(self) -> list[Body]:
        return [turn.model_dump(exclude_unset=True) for turn in self.messages]

    def query(self, task: Task) -> Row:
        """The input, with any context fields."""
        context = self._context(task)
        if task.conversation:
            return {task.input_fields[0]: self._history()} | context
        if self.context_fields is not None:
            # Then an end user cannot set the context by typing a JSON object.
            task = task.replace(context_fields=[])
        position = self._input_position()
        try:
            return _as_row(task, _text_of(self.messages[position])) | context
        except CasebookError as error:
            error.param = f"messages.{position}.content"
            raise

    def later_turns(self, task: Task) -> list[Body]:
        """What follows the input: a tool call and its result, or the start of an answer."""
        return [] if task.conversation else _spoken(self.turns[self._input_position() + 1 :])

    def system_turns(self, instructions: Collection[str]) -> list[Body]:
        """The system and developer messages, but for those that only repeat an instruction."""
        known, kept = {"", *map(_respaced, instructions)}, []
        for number, turn in enumerate(self.turns):
            if turn["role"] not in INSTRUCTING:
                continue
            if not is_all_text(turn.get("content")):
                message = "A system message must be text: a string, or a list of text parts."
                raise Invalid("input_not_text", message, f"messages.{number}.content")
            if _respaced(content_text(turn.get("content"))) not in known:
                kept.append(turn)
        return kept

    def around_input(self, task: Task, instructions: Collection[str]) -> CallerMessages:
        """All else that the model is to read. The prompt already has the `instructions`."""
        turns, options = self.turns, self.options
        others = [json.dumps(options[name]) for name in _READ_BY_THE_MODEL if name in options]
        tokens = sum(map(estimate_tokens, [*others, *map(said_in, self.later_turns(task))]))
        if task.conversation:
            return CallerMessages(other_tokens=tokens)
        at = self._input_position()
        system = self.system_turns(instructions)
        return CallerMessages(system, _spoken(turns[:at]), turns[at], tokens)

    def _context(self, task: Task) -> Row:
        context = {}
        for name, value in (self.context_fields or {}).items():
            if (field := find_field(task.context_fields, name)) is None:
                message = (
                    f"The task has no context field {quoted(name)}. It has "
                    f"{listed(task.context_fields) or 'none'}. Other text goes in a system message."
                )
                raise Invalid("unknown_field", message, "context_fields")
            context[field] = value
        _check(context, "`context_fields`", "context_fields")
        return context

    def _history(self) -> list[Body]:
        if not self.messages:
            raise Invalid("missing_input", "There are no messages. Send the turns.", "messages")
        turns = self.turns
        _check({"messages": turns}, "The request", "messages")
        check_turns(turns, "messages")
        return turns

    def _input_position(self) -> int:
        positions = [n for n, turn in enumerate(self.messages) if turn.role == "user"]
        if not positions:
            message = "No message has the role `user`. Send the input as the last user message."
            raise Invalid("missing_input", message, "messages")
        return positions[-1]


def _check(value: object, where: str, param: str) -> None:
    try:
        check_value(value, where)
    except CasebookError as error:
        error.param = param
        raise


def _spoken(turns: list[Body]) -> list[Body]:
    return [turn for turn in turns if turn["role"] not in INSTRUCTING]


def _respaced(text: str) -> str:
    return " ".join(text.split())


def _text_of(turn: Turn) -> str:
    if turn.content in (None, []) or not is_all_text(turn.content):
        message = "The last user message must be text: a string, or a list of text parts."
        raise Invalid("input_not_text", message)
    return content_text(turn.content)


def _as_row(task: Task, text: str) -> Row:
    row = row_from_text(task, text, "the last user message")
    check_value(row, "The last user message")
    input_values(task, row)
    return row

"""A caller's chat request, and the task's input in it."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from app.datasets.values import check_value
from casebook.errors import CasebookError, Invalid
from casebook.prompting.conversation import INSTRUCTING, check_turns
from casebook.prompting.dialect import Body, content_text
from casebook.prompting.fields import input_values, row_from_text
from casebook.schemas.llm import Name
from casebook.schemas.task import Task
from casebook.schemas.values import Row

Cap = Annotated[int, Field(ge=1, le=1_000_000)]
_FAIL_FAST = Field(fail_fast=True)
"""An error for each of a million items would fill the memory."""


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
    """The last user message is the input, and the job's prompt replaces all that comes before it.
    If the task is a `conversation`, they are all the input."""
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
        given = self.model_dump(exclude={"model", "messages"})
        return {name: value for name, value in given.items() if value is not None}

    @property
    def cap(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens

    def later_turns(self, task: Task) -> list[Body]:
        """What follows the input: a tool call and its result, or the start of an answer."""
        if task.conversation:
            return []
        later = self.messages[self._input_position() + 1 :]
        return [t.model_dump(exclude_unset=True) for t in later if t.role not in INSTRUCTING]

    def query(self, task: Task) -> Row:
        if task.conversation:
            return {task.input_fields[0]: self._history()}
        position = self._input_position()
        try:
            return _as_row(task, _text_of(self.messages[position]))
        except CasebookError as error:
            error.param = f"messages.{position}.content"
            raise

    def _history(self) -> list[Body]:
        if not self.messages:
            raise Invalid("missing_input", "There are no messages. Send the turns.", "messages")
        turns = [turn.model_dump(exclude_unset=True) for turn in self.messages]
        try:
            check_value({"messages": turns}, "The request")
        except CasebookError as error:
            error.param = "messages"
            raise
        check_turns(turns, "messages")
        return turns

    def _input_position(self) -> int:
        positions = [n for n, turn in enumerate(self.messages) if turn.role == "user"]
        if not positions:
            message = "No message has the role `user`. Send the input as the last user message."
            raise Invalid("missing_input", message, "messages")
        return positions[-1]


def _text_of(turn: Turn) -> str:
    parts = turn.content if isinstance(turn.content, list) else [{"text": turn.content}]
    if not parts or not all(isinstance(part.get("text"), str) for part in parts):
        message = "The last user message must be text: a string, or a list of text parts."
        raise Invalid("input_not_text", message)
    return content_text(parts)


def _as_row(task: Task, text: str) -> Row:
    row = row_from_text(task, text, "the last user message")
    check_value(row, "The last user message")
    input_values(task, row)
    return row

"""How inputs are laid out, as a block of text and as messages: by their fields, or as turns."""

from collections.abc import Sequence
from dataclasses import dataclass

from casebook.prompting.conversation import Turn, transcript
from casebook.prompting.fields import context_text, input_text
from casebook.prompting.turns import (
    conversation_of,
    example_conversations,
    example_messages,
    with_context,
    with_conversation,
)
from casebook.schemas.prompt import Message
from casebook.schemas.task import Task
from casebook.schemas.values import Row

Example = tuple[str, list[Message]]
"""An exemplar's block and its messages, both without its answer."""
Question = tuple[str, tuple[Message, ...]]
"""The input's block, and all the messages of its prompt."""


@dataclass(frozen=True)
class FieldLayout:
    task: Task

    def examples(self, exemplars: Sequence[Row]) -> list[Example]:
        return list(map(self._asked, exemplars))

    def question(self, instruction: str, examples: Sequence[Message], query: Row) -> Question:
        block, asked = self._asked(query)
        if context := context_text(self.task, query):
            # The message takes the block's label too, which shows where the context ends.
            block = f"{context}\n\n{block}"
            asked = [Message(role="user", content=block)]
        system = [Message(role="system", content=instruction)] if instruction else []
        return block, (*system, *examples, *asked)

    def _asked(self, row: Row) -> Example:
        text = input_text(self.task, row)
        block = f"{block_opening(self.task)} {text}" if len(self.task.input_fields) == 1 else text
        return block, [Message(role="user", content=text)]


@dataclass(frozen=True)
class ConversationLayout:
    task: Task

    def examples(self, exemplars: Sequence[Row]) -> list[Example]:
        numbered = enumerate(example_conversations(self.task, exemplars), start=1)
        return [(self._block(turns), example_messages(turns, number)) for number, turns in numbered]

    def question(self, instruction: str, examples: Sequence[Message], query: Row) -> Question:
        turns = with_context(conversation_of(self.task, query), context_text(self.task, query))
        return self._block(turns), with_conversation(instruction, examples, turns)

    def _block(self, turns: list[Turn]) -> str:
        return f"{block_opening(self.task)}\n{transcript(turns)}"


def layout_for(task: Task) -> FieldLayout | ConversationLayout:
    return ConversationLayout(task) if task.conversation else FieldLayout(task)


def block_opening(task: Task) -> str:
    """How each block of a text prompt begins."""
    if task.conversation:
        return "Conversation:"
    return "Input:" if len(task.input_fields) == 1 else f"{task.input_fields[0]}:"

"""What retrieval reads of an input: the passages that are embedded, and the text of its terms.

A job and its bundle store their reader, so a reader never changes. A new way to read is a new type.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from math import ceil
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from casebook.prompting.conversation import Turn, transcript, turns_in
from casebook.prompting.fields import input_text
from casebook.prompting.lookup import field_value, is_system
from casebook.retrieval.shared_text import without
from casebook.retrieval.terms import OPENING_TOKENS, TOKEN
from casebook.schemas.task import Task
from casebook.schemas.values import Row, Value, Vectors

_MOST_CHARACTERS = 32_000
_UNCUT_TOKENS = 96
"""Words and marks. They fit in the 128 tokens of the smaller embedding models."""
_PASSAGE_TOKENS = 24
"""About a sentence. On film reviews, their mean classified better than that of longer passages."""
_MOST_PASSAGES = 48


class Passage(NamedTuple):
    text: str
    weight: float


class InputReader(Value):
    most_tokens: ClassVar[int]
    """How many tokens of `text` give terms."""

    @abstractmethod
    def text(self, task: Task, row: Row) -> str:
        """What the input's terms are taken from."""

    @abstractmethod
    def passages(self, task: Task, row: Row) -> list[Passage]:
        """The passages of the input that are embedded. There is at least one."""


def embed_inputs(
    inputs: Sequence[Sequence[Passage]], embed: Callable[[list[str]], Vectors]
) -> Vectors:
    """For each input, the weighted sum of its passages' embeddings, at unit length."""
    passages = [passage for each in inputs for passage in each]
    vectors = embed([passage.text for passage in passages])
    if len(passages) == len(inputs):
        return vectors
    weights = np.array([[passage.weight] for passage in passages], np.float32)
    sums = np.add.reduceat(weights * vectors, np.cumsum([0, *map(len, inputs[:-1])]))
    unit: Vectors = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)
    return unit


class Opening(InputReader):
    """Reads as much of an input's start as the model takes. Earlier releases' jobs have it."""

    kind: Literal["opening"] = "opening"
    most_tokens = OPENING_TOKENS

    def text(self, task: Task, row: Row) -> str:
        return input_text(task, row)

    def passages(self, task: Task, row: Row) -> list[Passage]:
        return [Passage(input_text(task, row), 1)]


class _Part(NamedTuple):
    """Some of an input's turns, and how much they count."""

    turns: slice
    weight: float
    repeats: int
    """A term weighs 1 + ln(count), so these give about the same proportions as `weight`."""


_PARTS = (
    _Part(slice(-1, None), weight=1, repeats=8),
    _Part(slice(-3, -1), weight=1 / 2, repeats=2),
    _Part(slice(None, -3), weight=1 / 3, repeats=1),
)


class SharedTextReader(InputReader):
    """Reads all of an input but what the pool's rows share. Its latest turns count most."""

    kind: str
    """It stays first, as stored vectors are found by their reader's JSON."""
    shared: list[Annotated[int, Field(ge=0, lt=2**32)]] = Field(default_factory=list)
    """The hashes of the phrases to leave out, ascending."""
    most_tokens = 8192

    def text(self, task: Task, row: Row) -> str:
        parts = self._parts(task, row)
        fewest = min(part.repeats for part, _ in parts)
        return "\n".join(text for part, text in parts for _ in range(part.repeats // fewest))

    def passages(self, task: Task, row: Row) -> list[Passage]:
        parts, passages = self._parts(task, row), list[Passage]()
        for part, text in parts:
            pieces = _cut(text, _MOST_PASSAGES // len(parts))
            passages += [Passage(piece, part.weight / len(pieces)) for piece in pieces]
        return passages

    def turn_texts(self, task: Task, row: Row) -> list[str]:
        """The text of each turn that is read. An input that is no conversation is one turn."""
        if not task.conversation:
            return [_ends([input_text(task, row)])]
        turns = [turn for name in task.input_fields for turn in turns_in(field_value(row, name))]
        return [_ends([transcript([turn])]) for turn in turns if self._reads(turn)] or [""]

    @abstractmethod
    def _reads(self, turn: Turn) -> bool: ...

    def _parts(self, task: Task, row: Row) -> list[tuple[_Part, str]]:
        whole, shared = self.turn_texts(task, row), np.frombuffer(self._shared_bytes, np.uint32)
        own = [text for each in whole if (text := without(shared, each))] or whole
        return [(part, _ends(own[part.turns])) for part in _PARTS if own[part.turns]]

    @cached_property
    def _shared_bytes(self) -> bytes:
        """The shared phrases as bytes. An array would make `==` on two readers raise."""
        return np.array(self.shared, np.uint32).tobytes()


class OwnText(SharedTextReader):
    """Reads every turn. A new job has it only if its inputs are not conversations."""

    kind: Literal["own-text"] = "own-text"

    def _reads(self, turn: Turn) -> bool:
        return True


class Dialogue(SharedTextReader):
    """Reads no system or developer turn, since those tell of the application and not the input."""

    kind: Literal["dialogue"] = "dialogue"

    def _reads(self, turn: Turn) -> bool:
        return not is_system(turn)


StoredReader = Annotated[Opening | OwnText | Dialogue, Field(discriminator="kind")]


def _ends(texts: Iterable[str]) -> str:
    """The texts as one. If that is very long, its start and its end."""
    text, half = "\n".join(texts), _MOST_CHARACTERS // 2
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:half]}\n{text[-half:]}"


def _cut(text: str, most: int) -> list[str]:
    """Into passages of equal length. Of too many, `most` are kept, from the first to the last."""
    starts = [token.start() for token in TOKEN.finditer(text)]
    if len(starts) <= _UNCUT_TOKENS:
        return [text]
    count = ceil(len(starts) / _PASSAGE_TOKENS)
    cuts = [0, *(starts[len(starts) * number // count] for number in range(1, count)), len(text)]
    pieces = [text[start:end] for start, end in pairwise(cuts)]
    if count <= most:
        return pieces
    return [pieces[number * (count - 1) // (most - 1)] for number in range(most)]

"""Prompts from a bundle, with no service."""

import os
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from casebook._onnx import load_embedder
from casebook.bundle import Bundle, damaged
from casebook.errors import Invalid
from casebook.prompting.apis import api_of
from casebook.prompting.compose import Composed, compose
from casebook.prompting.expected import gold, working
from casebook.prompting.fields import input_text, input_values, row_from_text
from casebook.prompting.input_readers import embed_inputs
from casebook.prompting.query import Query
from casebook.prompting.render import shown_reply
from casebook.prompting.turns import check_conversations
from casebook.schemas.prompt import Message
from casebook.schemas.replies import ServedPrompt
from casebook.schemas.values import Row, Vectors

Input = Mapping[str, Any] | str
"""The task's input fields. Where there is only one, its text will do."""
Embed = Callable[[str], ArrayLike]

_SAME_WEIGHTS = 0.995
"""The least cosine between a stored embedding and the one from a build that we chose."""
_SAME_MODEL = 0.95
"""The same for the caller's own embedder. A quantised build passes."""


class Prompter:
    """Gives the prompts that the job's `/prompts` route gives. Threads can share one."""

    def __init__(self, bundle: Bundle, embed: Embed | None) -> None:
        """Use `Prompter.load`."""
        self._manifest, self._pool, self._embed = bundle.manifest, bundle.pool, embed
        self._recipe = bundle.manifest.to_recipe()

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], embedder: str | os.PathLike[str] | Embed | None = None
    ) -> Self:
        """Open a file that was exported with `format="bundle"`.

        A recipe that uses embeddings downloads its model's ONNX build, once. `embedder` names
        another place for it, a folder or a repository, or is a function from a text to a vector.
        """
        bundle, embed = Bundle.read(path), None
        if model := bundle.manifest.embedding:
            embed = embedder if callable(embedder) else load_embedder(model, embedder)
        prompter = cls(bundle, embed)
        prompter._try_out(path, _SAME_MODEL if embedder else _SAME_WEIGHTS)
        return prompter

    @property
    def input_fields(self) -> list[str]:
        return list(self._manifest.task.input_fields)

    def messages(self, input: Input) -> list[Message]:
        """The input's prompt, as messages for a chat model."""
        return self.prompt(input).messages

    def prompt(self, input: Input) -> ServedPrompt:
        """Its `messages`, its `text` for a base model, and the `rows` of its exemplars."""
        return self._compose(input).served()

    def request(self, input: Input) -> dict[str, Any]:
        """The whole body that the job sent: the prompt, the model, the output cap and any tools.

        It is in the shape of the job's `llm.api`.
        """
        llm, dialect, prompt = (
            self._manifest.llm,
            self._manifest.dialect,
            self._compose(input).prompt,
        )
        cap = llm.max_output_tokens or dialect.first_cap(prompt.reply_tokens)
        temperature = llm.temperature_for(self._manifest.task.samples)
        return deepcopy(api_of(llm).request(dialect.body(llm, prompt, temperature, cap, {})))

    def examples(self, input: Input) -> list[dict[str, str]]:
        """The prompt's exemplars in its order, as text: their fields, `input` and `output`."""
        task = self._manifest.task
        return [
            {"input": input_text(task, row), "output": shown_reply(task, row)}
            | input_values(task, row)
            | {task.answer_field: gold(task, row)}
            | ({task.rationale_field: working(task, row)} if task.rationale_field else {})
            for row in self._pool.exemplars(self._compose(input).rows)
        ]

    def _compose(self, input: Input) -> Composed:
        task = self._manifest.task
        row: Row = (
            row_from_text(task, input, "the input") if isinstance(input, str) else dict(input)
        )
        check_conversations(task, [row])
        query = Query(row, self._vector(row))
        return compose(self._recipe, self._pool, query, self._manifest.llm)

    def _vector(self, row: Row) -> Vectors | None:
        if (embed := self._embed) is None or (model := self._manifest.embedding) is None:
            return None

        def unit(text: str) -> Vectors:
            vector = np.asarray(embed(model.prompt + text), np.float32).ravel()
            return vector / np.float32(np.linalg.norm(vector) or 1)

        passages = self._pool.reader.passages(self._manifest.task, row)
        vector: Vectors = embed_inputs([passages], lambda texts: np.stack([*map(unit, texts)]))[0]
        return vector

    def _try_out(self, path: str | os.PathLike[str], least_cosine: float) -> None:
        """Tries one of the bundle's rows, so that a fault shows now and not as worse prompts."""
        if not len(self._pool.numbers):
            return
        number, model = int(self._pool.numbers[0]), self._manifest.embedding
        row = self._pool.rows[number]
        try:
            query = Query(row, self._pool.vectors[number] if model else None)
            compose(self._recipe, self._pool, query).served()
        except Exception as error:
            raise damaged(path, error) from error
        if model and (ours := self._vector(row)) is not None:
            stored = self._pool.vectors[number]
            if ours.shape != stored.shape or not ours @ stored >= least_cosine:
                message = (
                    f"The embedder does not give the embeddings of {model.name}, which the bundle "
                    "was made with. As `embedder`, give that model's ONNX build, or a function."
                )
                raise Invalid("wrong_embedding_model", message)

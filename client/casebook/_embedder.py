"""Embeds a `Prompter`'s inputs, as its bundle's rows were embedded."""

import os
import threading
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from casebook._onnx import load_embedder
from casebook.errors import Invalid
from casebook.manifest import EmbeddingModel
from casebook.prompting.input_readers import embed_inputs
from casebook.prompting.pool import Pool
from casebook.schemas.values import Row, Vectors

Embed = Callable[[str], ArrayLike]
EmbedderSource = str | os.PathLike[str] | Embed | None
"""A folder or a repository, a function from a text to a vector, or None for the usual place."""

_SAME_WEIGHTS = 0.995
"""The least cosine between a stored embedding and the one from a build that we chose."""
_SAME_MODEL = 0.95
"""The same for the caller's own embedder. A quantised build passes."""


class InputEmbedder:
    """Loads its model when that is first needed. Threads can share one."""

    def __init__(self, model: EmbeddingModel, pool: Pool, source: EmbedderSource) -> None:
        self._model, self._pool, self._source = model, pool, source
        self._lock = threading.Lock()
        self._embed: Embed | None = None

    def load(self) -> Embed:
        """Gives the model, once it has been seen to embed a row as the bundle has it."""
        with self._lock:
            if self._embed is None:
                source = self._source
                embed = source if callable(source) else load_embedder(self._model, source)
                self._check(embed)
                self._embed = embed
            return self._embed

    def vector(self, row: Row) -> Vectors:
        return self._vector(self.load(), row)

    def _vector(self, embed: Embed, row: Row) -> Vectors:
        def unit(text: str) -> Vectors:
            vector = np.asarray(embed(self._model.prompt + text), np.float32).ravel()
            return vector / np.float32(np.linalg.norm(vector) or 1)

        passages = self._pool.reader.passages(self._pool.task, row)
        vector: Vectors = embed_inputs([passages], lambda texts: np.stack([*map(unit, texts)]))[0]
        return vector

    def _check(self, embed: Embed) -> None:
        number = int(self._pool.numbers[0])
        ours, stored = self._vector(embed, self._pool.rows[number]), self._pool.vectors[number]
        least_cosine = _SAME_MODEL if self._source else _SAME_WEIGHTS
        if ours.shape != stored.shape or not ours @ stored >= least_cosine:
            message = (
                f"The embedder does not give the embeddings of {self._model.name}, which the "
                "bundle was made with. As `embedder`, give that model's ONNX build, or a function."
            )
            raise Invalid("wrong_embedding_model", message)

"""Texts to unit vectors, with a sentence-transformers model."""

import threading
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from app.domain.errors import Unavailable
from app.domain.values import Vectors

CHUNK_TEXTS = 256
"""The lock is held for one chunk, so that a large pool does not hold up a prompt request."""

_lock = threading.Lock()
"""A tokenizer cannot be used from two threads at once."""


@cache
def _load(name: str) -> Any:
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    logging.disable_progress_bar()
    try:
        return SentenceTransformer(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise Unavailable(
            "embedding_model",
            f"The embedding model {name} could not be loaded: {error} "
            "(CASEBOOK_EMBEDDING_MODEL names it.)",
        ) from error


def _chunks(texts: Sequence[str]) -> Iterator[list[str]]:
    for start in range(0, len(texts), CHUNK_TEXTS):
        yield list(texts[start : start + CHUNK_TEXTS])


class Embedder:
    def __init__(self, name: str) -> None:
        self.name = name

    def embed(self, texts: Sequence[str]) -> Vectors:
        with _lock:
            model = _load(self.name)
        vectors = np.empty((len(texts), model.get_embedding_dimension()), dtype=np.float32)
        for number, chunk in enumerate(_chunks(texts)):
            with _lock:
                part = model.encode(chunk, normalize_embeddings=True, show_progress_bar=False)
            vectors[number * CHUNK_TEXTS : (number + 1) * CHUNK_TEXTS] = part
        return vectors

    def count_cut(self, texts: Sequence[str]) -> int:
        """How many of the texts are longer than the model reads."""
        cut = 0
        for chunk in _chunks(texts):
            with _lock:
                model = _load(self.name)
                encoded = model.tokenizer(chunk, truncation=False, verbose=False)
            cut += sum(len(tokens) > model.max_seq_length for tokens in encoded["input_ids"])
        return cut

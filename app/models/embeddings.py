"""Texts to unit vectors, with a sentence-transformers model."""

import threading
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import compress
from typing import Any

import numpy as np

from app.settings import Settings
from casebook._bundle import EmbeddingModel
from casebook._domain.errors import Unavailable
from casebook._domain.values import Vectors

CHUNK_TEXTS = 256
"""The lock is held for one chunk, so that a large pool does not hold up a prompt request."""
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_UNREAD_SHARE = 0.3

_lock = threading.Lock()
"""A tokenizer cannot be used from two threads at once."""


@cache
def _load(name: str) -> Any:
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    logging.disable_progress_bar()
    # Left to itself it would take a GPU, which is likely to be the language model's.
    device = Settings().embedding_device
    try:
        return SentenceTransformer(name, device=device, trust_remote_code=False)
    except (RuntimeError, AssertionError) as error:
        raise Unavailable(
            "embedding_model",
            f"The embedding model {name} could not be loaded on {device}: {error} "
            "(CASEBOOK_EMBEDDING_DEVICE names the device.)",
        ) from error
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

    def described(self) -> EmbeddingModel:
        """What another build of the model needs, to give the same vectors."""
        with _lock:
            model = _load(self.name)
        pooling = next((str(m.pooling_mode) for m in model if hasattr(m, "pooling_mode")), "mean")
        return EmbeddingModel(name=self.name, pooling=pooling, max_tokens=model.max_seq_length)

    def count_cut(self, texts: Sequence[str]) -> int:
        """How many of the texts are longer than the model reads."""
        cut = 0
        for chunk in _chunks(texts):
            with _lock:
                model = _load(self.name)
                encoded = model.tokenizer(chunk, truncation=False, verbose=False)
            cut += sum(len(tokens) > model.max_seq_length for tokens in encoded["input_ids"])
        return cut

    def count_unread(self, texts: Sequence[str]) -> int:
        """How many of the texts are in good part letters that the model does not know."""
        # Every model knows ASCII, so most datasets need not load one for this.
        foreign = [text for text in texts if _is_much(sum(not c.isascii() for c in text), text)]
        unread = 0
        for chunk in _chunks(foreign):
            with _lock:
                tokenizer = _load(self.name).tokenizer
                encoded = tokenizer(chunk, return_offsets_mapping=True, verbose=False)
            rows = zip(chunk, encoded["input_ids"], encoded["offset_mapping"], strict=True)
            for text, tokens, spans in rows:
                # By letters, since one unknown token may stand for a whole sentence.
                unknown = compress(spans, (token == tokenizer.unk_token_id for token in tokens))
                unread += _is_much(sum(end - start for start, end in unknown), text)
        return unread


def _is_much(letters: int, text: str) -> bool:
    return letters > _UNREAD_SHARE * len(text)

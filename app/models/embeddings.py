"""Texts to unit vectors, with a sentence-transformers model."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import compress
from typing import Any, TypeVar

import numpy as np

from app.models.revisions import current_revision, is_folder
from app.settings import Settings
from casebook.errors import Conflict, Unavailable
from casebook.manifest import EmbeddingModel
from casebook.schemas.values import Vectors

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_UNREAD_SHARE = 0.3

_CHUNK_TEXTS = 256
_CHUNK_CHARACTERS = 2000
"""For serving, where another request may be waiting for the model."""
_READ_CHARACTERS = 1000
"""About as much of a text as a model reads."""

T = TypeVar("T")

_loading = threading.Lock()
"""transformers changes torch's globals while it loads a model."""


def other_weights(name: str) -> Conflict:
    return Conflict(
        "embedding_model_changed",
        f"The embedding model {name} is no longer the one that this job's rows were embedded "
        "with, so their vectors cannot be compared. Put its earlier files back, or submit a new "
        "job.",
    )


def _load(name: str, revision: str | None = None) -> Any:
    if revision and is_folder(name) and current_revision(name) != revision:
        raise other_weights(name)
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    logging.disable_progress_bar()
    # Left to itself it would take a GPU, which is likely to be the language model's.
    device = Settings().embedding_device
    commit = None if is_folder(name) else revision
    load = partial(
        SentenceTransformer, name, revision=commit, device=device, trust_remote_code=False
    )
    try:
        # Otherwise it asks the hub about each file, which takes minutes if the hub is down.
        with suppress(OSError, ValueError, TypeError):
            return load(local_files_only=True)
        return load()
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


class _Copy:
    """A model with a thread of its own. Its tokenizer takes only one, and work is done in turn."""

    def __init__(self, name: str, revision: str | None) -> None:
        self._load = partial(_load, name, revision)
        self._thread = ThreadPoolExecutor(1, "embedding")
        self._model: Any = None

    def run(self, work: Callable[..., T], *arguments: object) -> T:
        return self._thread.submit(lambda: work(self._loaded(), *arguments)).result()

    def _loaded(self) -> Any:
        if self._model is None:
            with _loading:
                self._model = self._load()
        return self._model


_copies: dict[tuple[str, str | None, bool], _Copy] = {}


class Embedder:
    def __init__(
        self,
        name: str,
        revision: str | None = None,
        prompt: str | None = None,
        *,
        serving: bool = False,
    ) -> None:
        """`prompt` goes before every text. It and `revision` default to the model's own.

        Serving has a copy of the model to itself, so that it never waits for a job's rows.
        """
        self.name, self.revision = name, revision or current_revision(name)
        self._prompt, self._serving = prompt, serving
        self._run = _copies.setdefault(
            (name, self.revision, serving), _Copy(name, self.revision)
        ).run

    def load(self) -> None:
        """Loads the model, which its first use would otherwise do."""
        self._run(lambda _: None)

    def embed(self, texts: Sequence[str]) -> Vectors:
        def encode(model: Any, chunk: list[str]) -> Vectors:
            if not chunk:
                return np.empty((0, model.get_embedding_dimension()), np.float32)
            vectors = model.encode(
                chunk, prompt=self._prompt, normalize_embeddings=True, show_progress_bar=False
            )
            return np.asarray(vectors, np.float32)

        return np.concatenate([self._run(encode, chunk) for chunk in self._chunks(texts)])

    def described(self) -> EmbeddingModel:
        """What another build of the model needs, to give the same vectors."""

        def describe(model: Any) -> EmbeddingModel:
            modes = (str(part.pooling_mode) for part in model if hasattr(part, "pooling_mode"))
            return EmbeddingModel(
                name=self.name,
                revision=self.revision,
                prompt=self._prompt or model.prompts.get(model.default_prompt_name) or "",
                pooling=next(modes, "mean"),
                max_tokens=model.max_seq_length,
            )

        return self._run(describe)

    def count_unread(self, texts: Sequence[str]) -> int:
        """How many of the texts are in good part letters that the model does not know."""

        def count(model: Any, chunk: list[str]) -> int:
            tokenizer, unread = model.tokenizer, 0
            encoded = tokenizer(chunk, return_offsets_mapping=True, verbose=False)
            rows = zip(chunk, encoded["input_ids"], encoded["offset_mapping"], strict=True)
            for text, tokens, spans in rows:
                # By letters, since one unknown token may stand for a whole sentence.
                unknown = compress(spans, (token == tokenizer.unk_token_id for token in tokens))
                if _is_much(sum(end - start for start, end in unknown), text):
                    unread += 1
            return unread

        # Every model knows ASCII, so most datasets need not load one for this.
        read = (text[:_READ_CHARACTERS] for text in texts)
        foreign = [text for text in read if _is_much(sum(not c.isascii() for c in text), text)]
        return sum(self._run(count, chunk) for chunk in self._chunks(foreign) if chunk)

    def _chunks(self, texts: Sequence[str]) -> Iterator[list[str]]:
        """Splits the texts into chunks, of which there is at least one."""
        chunk: list[str] = []
        size = 0
        for text in texts:
            if len(chunk) == _CHUNK_TEXTS or (self._serving and size > _CHUNK_CHARACTERS):
                yield chunk
                chunk, size = [], 0
            chunk.append(text)
            size += min(len(text), _READ_CHARACTERS)
        yield chunk


def _is_much(letters: int, text: str) -> bool:
    return letters > _UNREAD_SHARE * len(text)

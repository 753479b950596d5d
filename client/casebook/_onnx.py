"""Embeds a text with the ONNX build of a sentence-transformers model, and so without torch."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from casebook.errors import Unavailable
from casebook.manifest import EmbeddingModel
from casebook.schemas.values import Vectors

_CONVERTED = "sentence-transformers/"
"""Xenova publishes an ONNX build of these, under the same name."""
_POOLINGS: dict[str, Callable[[Vectors], Vectors]] = {
    "mean": lambda by_token: by_token.mean(axis=0),
    "max": lambda by_token: by_token.max(axis=0),
    "cls": lambda by_token: by_token[0],
    "lasttoken": lambda by_token: by_token[-1],
}


def load_embedder(
    model: EmbeddingModel, source: str | os.PathLike[str] | None
) -> Callable[[str], Vectors]:
    """Loads the model's ONNX build.

    Many models have none. Then sentence-transformers runs the model itself, if the program has it.
    """
    try:
        return OnnxEmbedder(model, source)
    except Unavailable as error:
        if source or error.code != "embedding_model" or not find_spec("sentence_transformers"):
            raise
        load = partial(
            import_module("sentence_transformers").SentenceTransformer,
            model.name,
            revision=model.revision,
            device="cpu",
        )
        for is_offline in (True, False):
            with suppress(OSError, ValueError, TypeError):
                return _one_at_a_time(load(local_files_only=is_offline))
        raise


def _one_at_a_time(model: Any) -> Callable[[str], Vectors]:
    """Wraps the model in a lock, since its tokenizer takes only one thread."""
    lock = threading.Lock()

    def embed(text: str) -> Vectors:
        with lock:
            return np.asarray(model.encode(text, prompt="", show_progress_bar=False))

    return embed


class OnnxEmbedder:
    def __init__(self, model: EmbeddingModel, source: str | os.PathLike[str] | None) -> None:
        """`source` is a folder or a Hugging Face repository, if not the model's usual one."""
        try:
            from onnxruntime import InferenceSession, SessionOptions
            from tokenizers import Tokenizer
        except ImportError as error:
            raise Unavailable(
                "missing_extra",
                "This bundle compares inputs by meaning, which needs the extra `embed`. "
                "Install the client again as casebook-client[embed].",
            ) from error
        place = str(source or model.name.replace(_CONVERTED, "Xenova/"))
        fetch = partial(_fetch, place, model.revision if place == model.name else None)
        options = SessionOptions()
        # Its threads would keep the cores busy between inputs, which the caller's program needs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self._pooled = _POOLINGS[model.pooling]
            self._tokenizer = Tokenizer.from_file(fetch("tokenizer.json"))
            self._session = InferenceSession(
                fetch("onnx/model.onnx"), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:
            raise Unavailable(
                "embedding_model",
                f"The ONNX build of {model.name} could not be loaded from {place}: {error} "
                "As `embedder`, give a folder or a repository that has tokenizer.json and "
                "onnx/model.onnx, or a function.",
            ) from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(model.max_tokens)
        self._wanted = [each.name for each in self._session.get_inputs()]

    def __call__(self, text: str) -> Vectors:
        encoded = self._tokenizer.encode(text.strip())
        given = {
            "input_ids": encoded.ids,
            "attention_mask": encoded.attention_mask,
            "token_type_ids": encoded.type_ids,
        }
        inputs = {name: np.array([given[name]], np.int64) for name in self._wanted}
        [by_token], *_ = self._session.run(None, inputs)
        return self._pooled(by_token)


def _fetch(place: str, revision: str | None, name: str) -> str:
    if Path(place).is_dir():
        return str(Path(place, name))
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # A program that starts often should not ask the hub each time.
    cached = try_to_load_from_cache(place, name, revision=revision)
    if isinstance(cached, str):
        return cached
    return str(hf_hub_download(place, name, revision=revision))

"""Embeds a text with the ONNX build of a sentence-transformers model, and so without torch."""

import os
from pathlib import Path

import numpy as np

from casebook.bundle import EmbeddingModel
from casebook.errors import Unavailable
from casebook.schemas.values import Vectors

_CONVERTED = "sentence-transformers/"
"""Xenova publishes an ONNX build of these, under the same name."""


class OnnxEmbedder:
    def __init__(self, model: EmbeddingModel, source: str | os.PathLike[str] | None) -> None:
        """`source` is a folder or a Hugging Face repository, if not the model's usual one."""
        try:
            from onnxruntime import InferenceSession, SessionOptions
            from tokenizers import Tokenizer
        except ImportError as error:
            raise Unavailable(
                "missing_extra",
                "This recipe picks examples by meaning, which needs the extra `embed`. "
                "Install the client again as casebook-client[embed].",
            ) from error
        place = str(source or model.name.replace(_CONVERTED, "Xenova/"))
        options = SessionOptions()
        # Its threads would keep the cores busy between inputs, which the caller's program needs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self._tokenizer = Tokenizer.from_file(_fetch(place, "tokenizer.json"))
            self._session = InferenceSession(
                _fetch(place, "onnx/model.onnx"), options, providers=["CPUExecutionProvider"]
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
        self._pooling = model.pooling

    def __call__(self, text: str) -> Vectors:
        encoded = self._tokenizer.encode(text.strip())
        given = {
            "input_ids": encoded.ids,
            "attention_mask": encoded.attention_mask,
            "token_type_ids": encoded.type_ids,
        }
        inputs = {name: np.array([given[name]], np.int64) for name in self._wanted}
        [by_token], *_ = self._session.run(None, inputs)
        pooled: Vectors = by_token[0] if self._pooling == "cls" else by_token.mean(axis=0)
        return pooled


def _fetch(place: str, name: str) -> str:
    if Path(place).is_dir():
        return str(Path(place, name))
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # A program that starts often should not ask the hub each time.
    cached = try_to_load_from_cache(place, name)
    return cached if isinstance(cached, str) else str(hf_hub_download(place, name))

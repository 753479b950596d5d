"""Tells which weights a model's name stands for now, without loading them."""

import hashlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

_FIRST_FILES = ("modules.json", "config.json")
"""Every model has one of them."""
_HUB_SECONDS = 5


def current_revision(name: str) -> str | None:
    """A digest of a folder's files, or a commit of the hub's: the cached one, if there is one.

    None if the model is not cached, and the hub does not answer for it.
    """
    if is_folder(name):
        return _folder_digest(Path(name))
    from huggingface_hub import (
        get_hf_file_metadata,
        hf_hub_download,
        hf_hub_url,
        try_to_load_from_cache,
    )

    repository = name if "/" in name else f"sentence-transformers/{name}"
    for file in _FIRST_FILES:
        with suppress(ValueError):
            if isinstance(cached := try_to_load_from_cache(repository, file), str):
                return Path(cached).parent.name
    # The hub's client raises many kinds of error, and loading the model will report the cause.
    with suppress(Exception):
        # One quick attempt, since a download keeps trying for minutes.
        get_hf_file_metadata(hf_hub_url(repository, "config.json"), timeout=_HUB_SECONDS)
        return Path(hf_hub_download(repository, "config.json")).parent.name
    return None


def is_folder(name: str) -> bool:
    return Path(name).is_dir()


def _folder_digest(folder: Path) -> str:
    """Of what the model is loaded from: not its card, its other builds or hidden files."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        place = path.relative_to(folder)
        is_unused = place.parts[0] in ("onnx", "openvino") or path.suffix in (".md", ".onnx")
        if path.is_file() and not is_unused and not any(p.startswith(".") for p in place.parts):
            stat = path.stat()
            own = _file_digest(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            digest.update(f"{place.as_posix()} {own}\n".encode())
    return digest.hexdigest()


@lru_cache(1024)
def _file_digest(path: Path, *_signs_of_change: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

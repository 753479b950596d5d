"""A job's body, from a data file, a job file and flags. A `Path` in it is a file to upload."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from casebook.errors import Invalid, TooLarge
from casebook.schemas import limits
from casebook.schemas.dataset import DATASET_ID
from casebook.schemas.llm import ROLES
from casebook.schemas.spec import ROW_SOURCES

Json = dict[str, Any]

_SECTIONS = ("task", *ROLES, "scorer", "webhook", "search", "budget")
_MARKS_OF_A_JOB = {"dataset", "llm", "continue_from"}


def job_body(file: Path, job_file: Path | None, flags: Mapping[str, object]) -> Json:
    """Builds the body. `flags` are by their place in the body, such as `search.shots`."""
    if job_file is None and _is_job_file(file):
        body = _read_job(file)
        if not body.keys() & {"dataset", "continue_from"}:
            advice = f"Run it on your data with `casebook run DATA --job {file}`."
            raise Invalid("no_dataset", f"{file} is a job that names no `dataset`. {advice}")
    else:
        body = _read_job(job_file) if job_file else {}
        body["dataset"] = source(str(file), Path())
    llm = body.get("llm") or {}
    moved = any(
        flags.get(f"llm.{name}", llm.get(name)) != llm.get(name)
        for name in ("base_url", "endpoint")
    )
    if moved and llm.keys() & {"base_url", "endpoint"}:
        # The file's key and limits were meant for its own model.
        del body["llm"]
    for place, value in flags.items():
        section, _, name = place.partition(".")
        if section == "name":
            body[section] = value
        elif name:
            body[section] = (body.get(section) or {}) | {name: value}
        else:
            text = str(value)
            body[section] = int(text) if text.isdecimal() else source(text, Path())
    return body


def check_files(body: Json) -> None:
    """Refuses a file that is unreadable or too large, before a service is started for it."""
    for given in body.values():
        if isinstance(given, Path):
            _checked(given)


def read_prompt(file: Path) -> object:
    """Reads `search.current`: JSON messages, a request that holds them, or one message as text."""
    if file.suffix.lower() != ".json":
        try:
            text = _checked(file).read_text(encoding="utf-8-sig")
        except UnicodeError:
            raise Invalid("unreadable_file", f"{file} is not UTF-8. Save it as UTF-8.") from None
        return {"messages": [{"role": "user", "content": text.strip()}]}
    given = _read_json(file)
    if isinstance(given, dict):
        return {"messages": given["messages"]} if "messages" in given else given
    is_subset = isinstance(given, list) and all(isinstance(each, int) for each in given)
    return given if is_subset else {"messages": given}


def _is_job_file(file: Path) -> bool:
    if file.suffix.lower() != ".json":
        return False
    try:
        document = _read_object(file)
    except Invalid:
        return False
    # A data file may wrap its rows, and name its `dataset` beside them.
    lists = {name for name, value in document.items() if isinstance(value, list)}
    return bool(_MARKS_OF_A_JOB & document.keys()) and lists.issubset(ROW_SOURCES)


def _read_json(file: Path) -> object:
    try:
        return json.loads(_checked(file).read_bytes())
    except (ValueError, RecursionError) as error:
        raise Invalid("invalid_json", f"{file} is not valid JSON: {error}.") from error


def _read_object(file: Path) -> Json:
    document = _read_json(file)
    if not isinstance(document, dict):
        raise Invalid("invalid_body", f"{file} must hold a JSON object: the body of a job.")
    return document


def _read_job(file: Path) -> Json:
    body = _read_object(file)
    for name in _SECTIONS:
        if not isinstance(body.get(name) or {}, dict):
            raise Invalid("invalid_field", f"`{name}` in {file} must be a JSON object.")
    for name in ROW_SOURCES:
        if isinstance(given := body.get(name), str):
            body[name] = source(given, file.parent)
    return body


def source(given: str, folder: Path) -> str | Path:
    return given if DATASET_ID.fullmatch(given) else folder / given


def _checked(file: Path) -> Path:
    try:
        with file.open("rb") as opened:
            size = opened.seek(0, 2)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or "It is not a regular file"
        raise Invalid("unreadable_file", f"{file} cannot be read: {reason}.") from error
    if size > limits.DATASET_BYTES:
        most = limits.DATASET_BYTES // limits.MB
        raise TooLarge("file_too_large", f"{file} is larger than {most} MB. Use a sample of it.")
    return file

"""A job's body, from a data file, a job file and flags. A `Path` in it is a file to upload."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from app.cli.client import Client, Json
from casebook._domain import limits
from casebook._domain.errors import CasebookError, Invalid, TooLarge
from casebook._domain.job import ROLES

_ROW_SOURCES = ("dataset", "validation", "holdout")
_SECTIONS = ("task", *ROLES, "scorer", "search", "budget")
_MARKS_OF_A_JOB = {"dataset", "llm", "continue_from"}
_DATASET_ID = re.compile(r"ds_[0-9a-f]+")


def job_body(file: Path, job_file: Path | None, flags: Mapping[str, object]) -> Json:
    """`flags` are by their place in the body, such as `search.shots`."""
    if job_file is None and _is_job_file(file):
        body = _read_job(file)
        if not body.keys() & {"dataset", "continue_from"}:
            advice = f"Run it on your data with `casebook run DATA --job {file}`."
            raise Invalid("no_dataset", f"{file} is a job that names no `dataset`. {advice}")
    else:
        body = _read_job(job_file) if job_file else {}
        body["dataset"] = _source(str(file), Path())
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
        if name:
            body[section] = (body.get(section) or {}) | {name: value}
        else:
            text = str(value)
            body[section] = int(text) if text.isdecimal() else _source(text, Path())
    return body


def read_prompt(file: Path) -> object:
    """`search.current`, from JSON messages, a request that holds them, or one message as text."""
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


@contextmanager
def files_uploaded(client: Client, body: Json) -> Iterator[Json]:
    """`body` with ids in place of its files. Those that no job has come to use are removed."""
    ids: dict[str, str] = {}
    try:
        for name in _ROW_SOURCES:
            if isinstance(path := body.get(name), Path):
                ids[name] = _upload(client, path)
        yield body | ids
    finally:
        for dataset_id in ids.values():
            with suppress(CasebookError):
                client.delete(f"/v1/datasets/{dataset_id}")


def _is_job_file(file: Path) -> bool:
    if file.suffix.lower() != ".json":
        return False
    try:
        document = _read_object(file)
    except Invalid:
        return False
    # A data file may wrap its rows, and name its `dataset` beside them.
    lists = {name for name, value in document.items() if isinstance(value, list)}
    return bool(_MARKS_OF_A_JOB & document.keys()) and lists.issubset(_ROW_SOURCES)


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
    for name in _ROW_SOURCES:
        if isinstance(given := body.get(name), str):
            body[name] = _source(given, file.parent)
    return body


def _source(given: str, folder: Path) -> str | Path:
    return given if _DATASET_ID.fullmatch(given) else folder / given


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


def _upload(client: Client, file: Path) -> str:
    _checked(file)
    try:
        return str(client.upload(file)["id"])
    except Invalid as error:
        error.message = f"{file}: {error.message}"
        raise

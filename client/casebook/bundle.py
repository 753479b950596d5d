"""The bundle: a prompt and a way to answer, in a zip of JSON and plain arrays. A stored format.

| Member        | Holds                                                                  |
|---------------|------------------------------------------------------------------------|
| `bundle.json` | The `Manifest`                                                         |
| `rows.jsonl`  | On each line a row's number and its fields, by ascending number        |
| `vectors.f32` | Their embeddings, as little-endian floats. Not of a fixed prompt alone |
| `ranker.npz`  | The fitted ranker and classifier, if a prompt or an answer uses them   |
"""

import io
import json
import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError
from pydantic_core import from_json, to_json

from casebook.errors import Invalid, TooLarge
from casebook.manifest import VERSION, Manifest
from casebook.prompting.lookup import field_value, has_field
from casebook.prompting.pool import Pool
from casebook.prompting.text import fold
from casebook.released.bundles import manifest_from_1
from casebook.retrieval.ranker import Ranker
from casebook.schemas import limits
from casebook.schemas.task import Task
from casebook.schemas.values import Row

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    pool: Pool

    def write(self, file: IO[bytes]) -> None:
        manifest, pool = self.manifest, self.pool
        numbers = self._needed_rows()
        document = manifest.model_dump_json(indent=2).encode()
        if len(document) > limits.BUNDLE_MANIFEST_BYTES:
            most = limits.BUNDLE_MANIFEST_BYTES // limits.MB
            message = f"The task and its wording are larger than a bundle's {most} MB."
            raise TooLarge("bundle_too_large", message)
        with zipfile.ZipFile(file, "w") as archive:

            def member(name: str, method: int = zipfile.ZIP_DEFLATED) -> IO[bytes]:
                # With no date, the same result gives the same file.
                info = zipfile.ZipInfo(name)
                info.compress_type = method
                return archive.open(info, "w", force_zip64=True)

            with member("bundle.json") as out:
                out.write(document)
            with member("rows.jsonl") as out:
                for number in numbers:
                    line = [number, _shown_fields(manifest.task, pool.rows[number])]
                    out.write(json.dumps(line, ensure_ascii=False).encode() + b"\n")
            if manifest.embedding:
                with member("vectors.f32", zipfile.ZIP_STORED) as out:
                    for at in range(0, len(numbers), _ROWS_AT_ONCE):
                        out.write(
                            pool.vectors[numbers[at : at + _ROWS_AT_ONCE]].astype("<f4").tobytes()
                        )
            if pool.ranker and manifest.needs_ranker:
                with member("ranker.npz", zipfile.ZIP_STORED) as out:
                    out.write(pool.ranker.to_bytes())

    def _needed_rows(self) -> list[int]:
        if self.manifest.needs_ranker:
            return list(self.pool.numbers.tolist())
        return sorted({*chain(*(each.picker.rows_in(self.pool) for each in self.manifest.recipes))})

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Opens a bundle.

        Nothing in it is run or unpickled, and the zip's checksums show any damage.
        """
        with open(path, "rb") as file:  # noqa: PTH123
            try:
                with zipfile.ZipFile(file) as archive:
                    document = _document(archive, path)
                    rows = _Rows(archive)
                    if document["version"] == 1:
                        document = manifest_from_1(document, rows.values())
                    manifest = Manifest.model_validate(document, extra="ignore")
                    size = os.fstat(file.fileno()).st_size
                    return cls(manifest, _pool(archive, manifest, rows, size))
            except Invalid:
                raise
            except Exception as error:
                raise damaged(path, error) from error


def damaged(path: str | os.PathLike[str], error: Exception) -> Invalid:
    cause = f"{type(error).__name__}: {error}"
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        cause = f"{'.'.join(map(str, fault['loc'])) or 'bundle.json'}: {fault['msg']}"
    message = f"{path} is damaged, or is not a bundle ({cause}). Export it again, as `bundle`."
    return Invalid("damaged_bundle", message)


def _shown_fields(task: Task, row: Row) -> Row:
    """The row with only the fields that an exemplar shows. Its other columns may be private."""
    paths = [each for each in (*task.input_fields, task.answer_field, task.rationale_field) if each]
    shown = _columns_of(paths)
    if shown & _columns_of(task.context_fields):
        # One column holds both, so each shown value is kept by itself, under its whole path.
        return {path: field_value(row, path) for path in paths if has_field(row, path)}
    return {name: value for name, value in row.items() if fold(name) in shown}


def _columns_of(paths: Sequence[str]) -> set[str]:
    """The names of the columns that may hold these fields."""
    return {fold(path[:at]) for path in paths for at, mark in enumerate(f"{path}.") if mark == "."}


def _open(archive: zipfile.ZipFile, name: str, most_bytes: int) -> IO[bytes]:
    member = archive.getinfo(name)
    if member.file_size > most_bytes:
        raise ValueError(f"{name} unpacks to more than {most_bytes:,} bytes")
    # Python unpacks the other methods with no bound, whatever size the member claims.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is packed by another method than deflate")
    return archive.open(member)


def _read(archive: zipfile.ZipFile, name: str, most_bytes: int) -> bytes:
    with _open(archive, name, most_bytes) as member:
        # With no count, it would unpack all that is there before it looked at the claimed size.
        return member.read(archive.getinfo(name).file_size + 1)


class _Rows(Mapping[int, Row]):
    """A bundle's rows by number, held as JSON. As objects they can take 25 times as much."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._written: dict[int, bytes] = {}
        member, last = _open(archive, "rows.jsonl", limits.BUNDLE_ROWS_BYTES), -1
        with io.TextIOWrapper(member, "utf-8", newline="\n") as text:
            for line in iter(partial(text.readline, limits.BUNDLE_LINE_CHARACTERS + 1), ""):
                if len(line) > limits.BUNDLE_LINE_CHARACTERS:
                    raise ValueError("a line of rows.jsonl is longer than any row")
                number, row = from_json(line)
                if not last < number < limits.DATASET_ROWS:
                    raise ValueError("a row's number is out of order, or out of range")
                self._written[number], last = to_json(row), number

    def __getitem__(self, number: int) -> Row:
        row: Row = from_json(self._written[number])
        return row

    def __iter__(self) -> Iterator[int]:
        return iter(self._written)

    def __len__(self) -> int:
        return len(self._written)


def _document(archive: zipfile.ZipFile, path: str | os.PathLike[str]) -> dict[str, Any]:
    """Reads the manifest's JSON, if this client knows its version."""
    document: dict[str, Any] = json.loads(
        _read(archive, "bundle.json", limits.BUNDLE_MANIFEST_BYTES)
    )
    if document["version"] > VERSION:
        raise Invalid(
            "newer_bundle",
            f"{path} is a bundle of version {document['version']}, from a newer Casebook. This "
            f"client reads up to version {VERSION}. Upgrade casebook-client.",
        )
    return document


def _pool(archive: zipfile.ZipFile, manifest: Manifest, rows: _Rows, file_bytes: int) -> Pool:
    subsets = (subset for each in manifest.recipes for subset in each.picker.subsets)
    if missing := {*chain(*subsets)}.difference(rows):
        raise ValueError(f"row {min(missing)} is missing")
    numbers, most = np.array(list(rows), np.intp), limits.BUNDLE_ARRAY_GROWTH * file_bytes
    pool = Pool(manifest.task, rows, numbers, reader=manifest.reader)
    if manifest.embedding:
        content = _read(archive, "vectors.f32", min(most, 4 * limits.DIMENSIONS * len(rows)))
        stored = np.frombuffer(content, "<f4").reshape(len(rows), -1)
        pool = replace(pool, vectors=np.zeros((numbers[-1] + 1, stored.shape[1]), np.float32))
        pool.vectors[numbers] = _numbers(stored, "vectors.f32")
    if manifest.needs_ranker:
        content = _read(archive, "ranker.npz", most)
        with zipfile.ZipFile(io.BytesIO(content)) as arrays:
            if any(each.compress_type != zipfile.ZIP_STORED for each in arrays.infolist()):
                raise ValueError("ranker.npz holds packed arrays")
        for array in np.load(io.BytesIO(content), allow_pickle=False).values():
            _numbers(array, "ranker.npz")
        pool = replace(pool, ranker=Ranker.from_bytes(content))
    return pool


def _numbers(array: NDArray[Any], member: str) -> NDArray[Any]:
    if np.isnan(array).any():
        raise ValueError(f"{member} holds NaN")
    return array

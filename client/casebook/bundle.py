"""The bundle: one recipe, whole, in a zip file of JSON and plain arrays. It is a stored format.

| Member        | Holds                                                            |
|---------------|------------------------------------------------------------------|
| `bundle.json` | The `Manifest`                                                   |
| `rows.jsonl`  | On each line a row's number and its fields, by ascending number  |
| `vectors.f32` | Their embeddings, as little-endian floats. Not of a fixed recipe |
| `ranker.npz`  | The fitted ranker, if the recipe uses one                        |
"""

import json
import os
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import IO, Any, Literal, Self

import numpy as np
from pydantic import ValidationError

from casebook.errors import Invalid
from casebook.prompting.dialect import Dialect
from casebook.prompting.pool import Pool
from casebook.prompting.recipe import Recipe
from casebook.prompting.text import fold
from casebook.prompting.wordings import StoredWording
from casebook.released.bundles import manifest_from_1
from casebook.retrieval.ranker import Ranker
from casebook.schemas import limits
from casebook.schemas.llm import LlmSpec
from casebook.schemas.recipe import RecipeSpec
from casebook.schemas.task import Task
from casebook.schemas.values import Row, Value

VERSION = 2
_MOST_BYTES = 8 * 1024 * limits.MB
"""Unpacked. Several times what the largest dataset and its embeddings take."""
_ROWS_AT_ONCE = 4096


class EmbeddingModel(Value):
    name: str
    pooling: str
    max_tokens: int


class Manifest(Value):
    format: Literal["casebook-bundle"] = "casebook-bundle"
    version: int = VERSION
    job: str
    task: Task
    recipe: RecipeSpec
    wording: StoredWording | None
    """What the recipe's `wording` stands for."""
    llm: LlmSpec
    """Only what shapes a request: no address, key or header."""
    dialect: Dialect
    embedding: EmbeddingModel | None

    def to_recipe(self) -> Recipe:
        return Recipe.from_spec(self.recipe, [self.wording] if self.wording else [])


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    pool: Pool

    def write(self, file: IO[bytes]) -> None:
        manifest, pool = self.manifest, self.pool
        picker = manifest.to_recipe().picker
        numbers = picker.rows_in(pool)
        with zipfile.ZipFile(file, "w") as archive:

            def member(name: str, method: int = zipfile.ZIP_DEFLATED) -> IO[bytes]:
                # With no date, the same result gives the same file.
                info = zipfile.ZipInfo(name)
                info.compress_type = method
                return archive.open(info, "w", force_zip64=True)

            with member("bundle.json") as out:
                out.write(manifest.model_dump_json(indent=2).encode())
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
            if pool.ranker and picker.needs_ranker:
                with member("ranker.npz", zipfile.ZIP_STORED) as out:
                    out.write(pool.ranker.to_bytes())

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Nothing in it is run or unpickled, and the zip's checksums show any damage."""
        with open(path, "rb") as file:  # noqa: PTH123
            try:
                with zipfile.ZipFile(file) as archive:
                    document = _document(archive, path)
                    with archive.open("rows.jsonl") as lines:
                        rows: dict[int, Row] = dict(map(json.loads, lines))
                    if document["version"] == 1:
                        document = manifest_from_1(document, rows.values())
                    manifest = Manifest.model_validate(document, extra="ignore")
                    return cls(manifest, _pool(archive, manifest, rows))
            except Invalid:
                raise
            except Exception as error:
                raise damaged(path, error) from error


def damaged(path: str | os.PathLike[str], error: Exception) -> Invalid:
    cause = f"{type(error).__name__}: {error}"
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        cause = f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"
    message = f"{path} is damaged, or is not a bundle ({cause}). Export it again, as `bundle`."
    return Invalid("damaged_bundle", message)


def _shown_fields(task: Task, row: Row) -> Row:
    """A dataset's other columns, which may be private, are no part of any prompt."""
    paths = [
        fold(each) for each in (*task.input_fields, task.answer_field, task.rationale_field) if each
    ]
    return {
        name: value
        for name, value in row.items()
        if any(fold(name) in (path, *_heads(path)) for path in paths)
    }


def _heads(path: str) -> list[str]:
    return [fold(path[:at]) for at, mark in enumerate(path) if mark == "."]


def _document(archive: zipfile.ZipFile, path: str | os.PathLike[str]) -> dict[str, Any]:
    """Reads the manifest's JSON, if this client knows its version."""
    if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
        raise ValueError("it unpacks to more than any bundle does")
    document: dict[str, Any] = json.loads(archive.read("bundle.json"))
    if document["version"] > VERSION:
        raise Invalid(
            "newer_bundle",
            f"{path} is a bundle of version {document['version']}, from a newer Casebook. This "
            f"client reads up to version {VERSION}. Upgrade casebook-client.",
        )
    return document


def _pool(archive: zipfile.ZipFile, manifest: Manifest, rows: dict[int, Row]) -> Pool:
    picker, numbers = manifest.to_recipe().picker, np.array(sorted(rows), np.intp)
    _check_numbers(numbers.tolist(), manifest.recipe)
    pool = Pool(manifest.task, rows, numbers)
    if manifest.embedding:
        stored = np.frombuffer(archive.read("vectors.f32"), "<f4").reshape(len(rows), -1)
        pool = replace(pool, vectors=np.zeros((numbers[-1] + 1, stored.shape[1]), np.float32))
        pool.vectors[numbers] = stored
    if picker.needs_ranker:
        pool = replace(pool, ranker=Ranker.from_bytes(archive.read("ranker.npz")))
    return pool


def _check_numbers(numbers: Sequence[int], recipe: RecipeSpec) -> None:
    if numbers and not 0 <= numbers[0] <= numbers[-1] < limits.DATASET_ROWS:
        raise ValueError("a row's number is out of range")
    if missing := {*chain(*recipe.subsets)}.difference(numbers):
        raise ValueError(f"row {min(missing)} is missing")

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
from typing import IO, Literal, Self

import numpy as np
from pydantic import ValidationError

from casebook.errors import Invalid
from casebook.prompting.dialect import Dialect
from casebook.prompting.pool import Pool
from casebook.prompting.text import fold
from casebook.retrieval.ranker import Ranker
from casebook.schemas import limits
from casebook.schemas.llm import LlmSpec
from casebook.schemas.recipe import FITTED, OwnPrompt, Recipe
from casebook.schemas.task import Task
from casebook.schemas.values import Row, Value

VERSION = 1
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
    recipe: Recipe
    words: str | OwnPrompt | None
    """What the recipe's `wording` stands for."""
    llm: LlmSpec
    """Only what shapes a request: no address, key or header."""
    dialect: Dialect
    embedding: EmbeddingModel | None


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    pool: Pool

    def write(self, file: IO[bytes]) -> None:
        manifest, pool = self.manifest, self.pool
        numbers = sorted({*chain(*manifest.recipe.subsets)})
        numbers = pool.numbers.tolist() if manifest.recipe.generator.endswith("-pool") else numbers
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
            if pool.ranker and manifest.recipe.generator in FITTED:
                with member("ranker.npz", zipfile.ZIP_STORED) as out:
                    out.write(pool.ranker.to_bytes())

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Nothing in it is run or unpickled, and the zip's checksums show any damage."""
        with open(path, "rb") as file:  # noqa: PTH123
            try:
                with zipfile.ZipFile(file) as archive:
                    manifest = _manifest(archive, path)
                    return cls(manifest, _pool(archive, manifest))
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


def _manifest(archive: zipfile.ZipFile, path: str | os.PathLike[str]) -> Manifest:
    if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
        raise ValueError("it unpacks to more than any bundle does")
    document = json.loads(archive.read("bundle.json"))
    if document["version"] > VERSION:
        raise Invalid(
            "newer_bundle",
            f"{path} is a bundle of version {document['version']}, from a newer Casebook. This "
            f"client reads up to version {VERSION}. Upgrade casebook-client.",
        )
    return Manifest.model_validate(document, extra="ignore")


def _pool(archive: zipfile.ZipFile, manifest: Manifest) -> Pool:
    recipe = manifest.recipe
    with archive.open("rows.jsonl") as lines:
        rows: dict[int, Row] = dict(map(json.loads, lines))
    numbers = np.array(sorted(rows), np.intp)
    _check_numbers(numbers.tolist(), recipe)
    wordings = {} if manifest.words is None else {recipe.wording: manifest.words}
    pool = Pool(manifest.task, rows, numbers, wordings=wordings)
    if manifest.embedding:
        stored = np.frombuffer(archive.read("vectors.f32"), "<f4").reshape(len(rows), -1)
        pool = replace(pool, vectors=np.zeros((numbers[-1] + 1, stored.shape[1]), np.float32))
        pool.vectors[numbers] = stored
    if recipe.generator in FITTED:
        pool = replace(pool, ranker=Ranker.from_bytes(archive.read("ranker.npz")))
    return pool


def _check_numbers(numbers: Sequence[int], recipe: Recipe) -> None:
    if numbers and not 0 <= numbers[0] <= numbers[-1] < limits.DATASET_ROWS:
        raise ValueError("a row's number is out of range")
    if missing := {*chain(*recipe.subsets)}.difference(numbers):
        raise ValueError(f"row {min(missing)} is missing")

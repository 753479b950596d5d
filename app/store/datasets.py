"""Datasets, stored as numbered blocks of rows. They never change, so reads are cached."""

import json
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from cachetools import LRUCache, cached
from sqlalchemy import Connection, delete, insert, select
from sqlalchemy.exc import IntegrityError

from app.store.database import Database, new_id
from app.store.paging import Window, read_page
from app.store.tables import datasets, job_datasets, row_blocks
from casebook._domain import limits
from casebook._domain.dataset import Dataset
from casebook._domain.errors import Conflict, NotFound
from casebook._domain.replies import Page
from casebook._domain.values import Row

BLOCK_ROWS = 256
"""Part of the stored format, for rows and their embeddings alike."""

_SHOWN = select(*datasets.c[*Dataset.model_fields])


@dataclass(frozen=True)
class Packed:
    """A dataset ready to store, so that no transaction waits on a parser."""

    id: str
    name: str
    fields: list[str]
    row_count: int
    blocks: list[bytes]


def pack(name: str, rows: Iterable[Row]) -> Packed:
    fields: dict[str, None] = {}
    blocks, count, remaining = [], 0, iter(rows)
    while block := list(islice(remaining, BLOCK_ROWS)):
        fields.update((field, None) for row in block for field in row)
        blocks.append(json.dumps(block, ensure_ascii=False, separators=(",", ":")).encode())
        count += len(block)
    return Packed(new_id("ds"), name, list(fields), count, blocks)


def write(db: Database, connection: Connection, tenant: str, packed: Packed, inline: bool) -> None:
    connection.execute(
        insert(datasets).values(
            id=packed.id,
            tenant=tenant,
            name=packed.name,
            row_count=packed.row_count,
            fields=packed.fields,
            inline=inline,
            bytes=sum(map(len, packed.blocks)),
            created_at=db.now,
        )
    )
    for number, block in enumerate(packed.blocks):
        values = {"dataset_id": packed.id, "block": number, "rows": block.decode()}
        connection.execute(insert(row_blocks), values)


def create(db: Database, tenant: str, packed: Packed) -> Dataset:
    with db.writing() as connection:
        write(db, connection, tenant, packed, inline=False)
    return get(db, tenant, packed.id)


def get(db: Database, tenant: str, dataset_id: str, param: str | None = None) -> Dataset:
    query = _SHOWN.where(datasets.c.tenant == tenant, datasets.c.id == dataset_id)
    with db.reading() as connection:
        row = connection.execute(query).mappings().first()
    if row is None:
        message = f"There is no dataset {dataset_id}. GET /v1/datasets lists yours."
        raise NotFound("dataset_not_found", message, param)
    return Dataset(**row)


def page(db: Database, tenant: str, window: Window) -> Page[Dataset]:
    query = _SHOWN.where(datasets.c.tenant == tenant, ~datasets.c.inline)
    return read_page(
        db, query, datasets.c.id, window, lambda row: Dataset(**row), newest_first=True
    )


def remove(db: Database, dataset: Dataset) -> None:
    try:
        with db.writing() as connection:
            connection.execute(delete(datasets).where(datasets.c.id == dataset.id))
    except IntegrityError as error:
        users = select(job_datasets.c.job_id).where(job_datasets.c.dataset_id == dataset.id)
        with db.reading() as connection:
            named = ", ".join(connection.scalars(users.limit(5)))
        message = f"Jobs use this dataset, among them {named}. Delete them first."
        raise Conflict("dataset_in_use", message) from error


def _weight(rows: Sequence[Row]) -> int:
    """Roughly the memory that the rows hold, from a sample."""
    sample = rows[:: len(rows) // 50 + 1]
    return len(rows) * (400 + len(json.dumps(sample)) // max(1, len(sample)))


@cached(LRUCache(2 * limits.DATASET_BYTES, _weight), condition=threading.Condition())
def all_rows(db: Database, dataset_id: str) -> Sequence[Row]:
    query = select(row_blocks.c.rows).where(row_blocks.c.dataset_id == dataset_id)
    with db.reading() as connection:
        blocks = connection.scalars(query.order_by(row_blocks.c.block))
        return [row for block in blocks for row in json.loads(block)]


def rows_at(db: Database, dataset_id: str, numbers: Iterable[int]) -> dict[int, Row]:
    """Only these rows, without reading the whole dataset."""
    wanted = set(numbers)
    query = select(row_blocks.c.block, row_blocks.c.rows).where(
        row_blocks.c.dataset_id == dataset_id,
        row_blocks.c.block.in_({number // BLOCK_ROWS for number in wanted}),
    )
    with db.reading() as connection:
        return {
            number: row
            for block, rows in connection.execute(query)
            for number, row in enumerate(json.loads(rows), block * BLOCK_ROWS)
            if number in wanted
        }


def page_rows(db: Database, dataset: Dataset, window: Window) -> Page[Row]:
    start = window.position()
    numbers = range(start, min(start + window.limit, dataset.row_count))
    rows = rows_at(db, dataset.id, numbers)
    more = numbers.stop < dataset.row_count
    return Page(data=[rows[n] for n in sorted(rows)], next=str(numbers.stop) if more else None)

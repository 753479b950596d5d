"""Datasets, stored as numbered blocks of rows. They never change, so reads are cached."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count

from sqlalchemy import Connection, delete, insert, select
from sqlalchemy.exc import IntegrityError

from app.rows import BLOCK_ROWS, Packed
from app.settings import Quota
from app.store import quotas
from app.store.caches import Cache
from app.store.database import Database, new_id
from app.store.erasing import note_deletion
from app.store.paging import Window, read_page
from app.store.tables import datasets, job_datasets, row_blocks
from casebook.errors import Conflict, NotFound
from casebook.schemas.dataset import Dataset
from casebook.schemas.replies import Page
from casebook.schemas.values import Row

_KEY_DIGITS = 16
_SHOWN = select(*datasets.c[*Dataset.model_fields])
_rows: Cache[Packed] = Cache(512, lambda rows: rows.nbytes + 4 * len(rows))


@dataclass(frozen=True)
class NewDataset:
    """A dataset that is ready to store, so that no transaction waits on a parser."""

    name: str
    rows: Packed
    id: str = field(default_factory=lambda: new_id("ds"))


def write(db: Database, connection: Connection, tenant: str, new: NewDataset, inline: bool) -> None:
    connection.execute(
        insert(datasets).values(
            id=new.id,
            tenant=tenant,
            name=new.name,
            row_count=len(new.rows),
            fields=list(new.rows.fields),
            inline=inline,
            bytes=new.rows.nbytes,
            created_at=db.now,
        )
    )
    for number, block in enumerate(new.rows.blocks):
        values = {"dataset_id": new.id, "block": number, "rows": block.decode()}
        connection.execute(insert(row_blocks), values)


def create(
    db: Database, tenant: str, new: NewDataset, quota: Quota, key: str | None = None
) -> Dataset:
    """Stores a dataset, unless a request with the same Idempotency-Key, `key`, has done so."""
    with db.writing() as connection:
        earlier_id = None
        if key:
            # The id starts with the time, as lists need, and ends with a digest of the key.
            ending = hashlib.sha256(key.encode()).hexdigest()[:_KEY_DIGITS]
            new = replace(new, id=new.id + ending)
            quotas.lock(db, connection, tenant)
            earlier_id = connection.scalar(
                select(datasets.c.id).where(
                    datasets.c.tenant == tenant, datasets.c.id.endswith(ending)
                )
            )
        if earlier_id is None:
            quotas.check(db, connection, tenant, quota, more_bytes=new.rows.nbytes)
            write(db, connection, tenant, new, inline=False)
    stored = get(db, tenant, earlier_id or new.id)
    if earlier_id and (stored.name != new.name or all_rows(db, earlier_id) != new.rows):
        message = f"This Idempotency-Key made {earlier_id} from a different body. Use a new key."
        raise Conflict("idempotency_key_reused", message, "Idempotency-Key")
    return stored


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
            note_deletion(db, connection)
    except IntegrityError as error:
        with db.reading() as connection:
            named = ", ".join(users(connection, dataset.id)[:5])
        message = (
            f"Jobs use this dataset, among them {named}. Delete them first, or along with it: "
            "`?jobs=true`, or `--jobs` in the command."
        )
        raise Conflict("dataset_in_use", message) from error


def users(connection: Connection, dataset_id: str) -> list[str]:
    """The ids of the jobs that use a dataset, oldest first."""
    query = select(job_datasets.c.job_id).where(job_datasets.c.dataset_id == dataset_id)
    return list(connection.scalars(query.order_by(job_datasets.c.job_id)))


def deleted(dataset_id: str) -> NotFound:
    return NotFound("dataset_not_found", f"The dataset {dataset_id} has been deleted.")


def all_rows(db: Database, dataset_id: str) -> Packed:
    return _rows.get(db, dataset_id, lambda: Packed.of(stored_rows(db, dataset_id)))


def stored_rows(db: Database, dataset_id: str) -> Iterator[Row]:
    """Reads a block at a time, so that neither the memory nor a connection is held for long."""
    query = select(row_blocks.c.rows).where(row_blocks.c.dataset_id == dataset_id)
    for number in count():
        with db.reading() as connection:
            block = connection.scalar(query.where(row_blocks.c.block == number))
        if block is None:
            break
        yield from json.loads(block)
    with db.reading() as connection:
        if not connection.scalar(select(datasets.c.id).filter_by(id=dataset_id)):
            raise deleted(dataset_id)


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

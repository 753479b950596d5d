"""Finds the datasets that hold a text, for a caller who has to erase it."""

import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from sqlalchemy import select

from app.store import datasets, tables
from app.store.database import Database
from casebook.errors import Invalid, NotFound
from casebook.prompting.text import fold
from casebook.schemas.dataset import Dataset, FoundDataset

_ROWS_LISTED = 100
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_MOST_ESCAPINGS = 4


def holding(db: Database, tenant: str, text: str) -> list[FoundDataset]:
    """Lists the tenant's datasets, inline ones too, in which a row holds the text. Newest first.

    The rows are read here and not matched in SQL, so the text reaches no log of the database's.
    """
    if not (wanted := _comparable(text)):
        raise Invalid("invalid_field", "`text` is blank. Give some of the row's text.", "text")
    stored = tables.datasets
    query = select(*stored.c[*Dataset.model_fields]).where(stored.c.tenant == tenant)
    with db.reading() as connection:
        every = connection.execute(query.order_by(stored.c.id.desc())).mappings().all()
    found = []
    for dataset in every:
        with suppress(NotFound):  # it was deleted meanwhile
            rows = enumerate(datasets.stored_rows(db, dataset["id"]))
            holders = (number for number, row in rows if _holds(row, wanted))
            if numbers := list(islice(holders, _ROWS_LISTED)):
                with db.reading() as connection:
                    jobs = datasets.users(connection, dataset["id"])
                found.append(FoundDataset(**dataset, rows=numbers, jobs=jobs))
    return found


def _holds(value: object, wanted: str) -> bool:
    if isinstance(value, dict):
        return any(_holds(each, wanted) for each in (*value, *value.values()))
    if isinstance(value, list):
        return any(_holds(each, wanted) for each in value)
    if isinstance(value, str):
        return any(wanted in _comparable(text) for text in _readings(value))
    return value is not None and wanted in json.dumps(value)


def _readings(text: str) -> Iterator[str]:
    """The text, and what it says as JSON. A cell may hold a chat, and that a call's arguments."""
    yield text
    for _ in range(_MOST_ESCAPINGS):
        text, count = _ESCAPES.subn(lambda escapes: json.loads(f'"{escapes[0]}"'), text)
        if not count:
            return
        yield text


def _comparable(text: str) -> str:
    return fold(unicodedata.normalize("NFKC", text))

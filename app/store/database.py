"""Connections and transactions, on Postgres or SQLite."""

import logging
import secrets
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from math import ceil, inf
from pathlib import Path
from typing import Any, Self

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Double,
    Table,
    create_engine,
    event,
    exc,
    literal_column,
    make_url,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.pool import ConnectionPoolEntry

from app.settings import Settings
from casebook.errors import Unavailable
from casebook.schemas.values import Notice

_POSTGRES_OPTIONS = {
    # A server that has vanished must end in an error, or it would hold a worker's slot for ever.
    "connect_timeout": 3,
    "keepalives_idle": 10,
    "tcp_user_timeout": 30_000,
    # A transaction pooler changes the server's connection, and a prepared statement stays behind.
    "prepare_threshold": None,
}
_PASSING = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError)
_TRUSTED_SECONDS = 0.1
_LEAST_FREE_BYTES = 1_000_000
_FULL_SECONDS = 5
"""How long after a write found no room the disk is still taken to be full."""

DISK_FULL = Notice(
    code="disk_full",
    message="The service's disk is full, or cannot be written to. Jobs wait until the operator "
    "frees some space, and nothing that was stored is lost.",
)

log = logging.getLogger(__name__)


class Database:
    def __init__(self, url: str | URL, idle_seconds: float = 20) -> None:
        """Postgres ends a transaction that is idle for `idle_seconds`, so that a frozen process
        does not keep its locks, and with them its job or the whole queue.
        """
        url = make_url(url)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self._folder = Path(url.database).parent if self.is_sqlite and url.database else None
        self._full_until = 0.0
        self.engine = create_engine(
            url if self.is_sqlite else url.set(drivername="postgresql+psycopg"),
            connect_args={"timeout": 30} if self.is_sqlite else _POSTGRES_OPTIONS,
            hide_parameters=True,
            # Only `writing` begins a transaction, which saves every read two round trips.
            isolation_level="AUTOCOMMIT",
            pool_size=12,
            max_overflow=0,
            pool_use_lifo=True,
        )
        # Postgres's now() is the start of the transaction, and SQLite's default is whole seconds.
        clock = "extract(epoch from clock_timestamp())::float8"
        self._one_writer: AbstractContextManager[object] = nullcontext()
        idle = ceil(1000 * idle_seconds)
        self._begin = f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = {idle}"
        if self.is_sqlite:
            clock = "((julianday('now') - 2440587.5) * 86400)"
            # SQLite's own wait for its lock sleeps in long steps, and is not fair.
            self._one_writer = threading.Lock()
            # A transaction that reads first and writes later can fail at once.
            self._begin = "BEGIN IMMEDIATE"
            event.listen(self.engine, "connect", _set_up_sqlite)
        else:
            event.listen(self.engine, "checkin", _note_use)
            event.listen(self.engine, "checkout", self._ping_if_idle)
        self.now: ColumnElement[float] = literal_column(clock, Double)

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        if settings.database_url:
            return cls(settings.database_url.get_secret_value(), settings.lease_seconds)
        return cls(URL.create("sqlite", database=str(settings.home / "casebook.db")))

    def _ping_if_idle(self, connection: Any, entry: ConnectionPoolEntry, _proxy: object) -> None:
        """Has the pool replace its connections if the server has closed this one.

        `pool_pre_ping` would also test one that worked a moment ago, which doubles a short write.
        """
        if time.monotonic() - entry.info.get("used_at", inf) > _TRUSTED_SECONDS:
            try:
                self.engine.dialect.do_ping(connection)
            except self.engine.dialect.loaded_dbapi.Error as error:
                raise exc.InvalidatePoolError from error

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except (exc.DBAPIError, exc.TimeoutError) as error:
            if _found_no_room(getattr(error, "orig", None)):
                if time.monotonic() > self._full_until:
                    log.error("The database's disk is full, or cannot be written to")
                self._full_until = time.monotonic() + _FULL_SECONDS
                raise Unavailable(DISK_FULL.code, DISK_FULL.message) from error
            if not (isinstance(error, _PASSING) or error.connection_invalidated):
                raise
            raise Unavailable(
                "database_unavailable", "The database cannot be reached. Try again shortly."
            ) from error

    @contextmanager
    def writing_once(self) -> Iterator[Connection]:
        """Gives a connection for a write of one statement, which needs no transaction around it."""
        with self._one_writer, self.reading() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self.writing_once() as connection:
            connection.exec_driver_sql(self._begin)
            yield connection
            connection.commit()

    def upsert(self, table: Table) -> postgresql.Insert | sqlite.Insert:
        """An insert that takes an ON CONFLICT clause."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    def is_disk_full(self) -> bool:
        if time.monotonic() < self._full_until:
            return True
        return self._folder is not None and shutil.disk_usage(self._folder).free < _LEAST_FREE_BYTES

    def check(self) -> None:
        if self.is_disk_full():
            raise Unavailable(DISK_FULL.code, DISK_FULL.message)
        with self.reading() as connection:
            connection.execute(select(1))

    def close(self) -> None:
        self.engine.dispose()


def _found_no_room(error: object) -> bool:
    name = getattr(error, "sqlite_errorname", None) or getattr(error, "sqlstate", None)
    return name in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE", "53100")


def _note_use(connection: object, entry: ConnectionPoolEntry) -> None:
    if connection is not None:
        entry.info["used_at"] = time.monotonic()


def _set_up_sqlite(connection: sqlite3.Connection, _record: Any) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    # A deleted job's replies and key should not linger in the file.
    connection.execute("PRAGMA secure_delete = ON")


def new_id(prefix: str) -> str:
    """An id that sorts by age, so that it can be a cursor."""
    return f"{prefix}_{time.time_ns() // 1000:014x}{secrets.token_hex(5)}"

"""Brings a database up to this release's schema."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock
from sqlalchemy import Connection, func, select

from app.domain.errors import Conflict
from app.store.database import Database

_MIGRATION_LOCK = 0xCA5E_0001


def migrate(db: Database) -> None:
    """Safe to run from several processes at once, and all or nothing."""
    config = Config()
    config.set_main_option("script_location", str(files("migrations")).replace("%", "%%"))
    with _exclusive(db) as connection:
        config.attributes["connection"] = connection
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise Conflict(
                "unknown_schema",
                f"This database was written by a newer Casebook ({error}). Upgrade Casebook.",
            ) from error
        connection.commit()


@contextmanager
def _exclusive(db: Database) -> Iterator[Connection]:
    if not db.is_sqlite:
        with db.reading() as connection:
            connection.exec_driver_sql("BEGIN")
            connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            yield connection
        return
    with FileLock(f"{db.engine.url.database}.lock"), db.reading() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        # Altering a table rebuilds it, and dropping the old one would cascade.
        connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        try:
            yield connection
        finally:
            connection.invalidate()

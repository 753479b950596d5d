"""Brings a database up to this release's schema."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock
from sqlalchemy import Connection, func, inspect, select

from app.store.database import Database
from app.store.tables import metadata
from casebook.errors import Conflict

_MIGRATION_LOCK = 0xCA5E_0001
# Not found by import, since many applications have a `migrations` of their own.
_REVISIONS = Path(__file__).parents[2] / "migrations"
_ONLY_OURS = {"job_inputs", "embedding_blocks"}
"""Tables of every release. Names such as `jobs` and `alembic_version` could be anyone's."""


def check_is_ours(db: Database, beside_others: bool) -> None:
    """Refuse another application's database, before anything is written to it."""
    with db.reading() as connection:
        found = inspect(connection)
        schemas = set(found.get_schema_names()) - {"information_schema"}
        others = sorted(table for schema in schemas for table in found.get_table_names(schema))
        # Read last, as another of our processes may be setting the database up just now.
        here = set(found.get_table_names())
    if _ONLY_OURS.issubset(here):
        return
    if others and not beside_others:
        raise Conflict(
            "foreign_database",
            f"The database at DATABASE_URL holds other tables, such as `{others[0]}`, and none of "
            "Casebook's, so it was left alone. Unset DATABASE_URL to use a local file. If the "
            "database is meant for Casebook, `casebook serve` sets it up.",
        )
    if taken := sorted(here & {*metadata.tables, "alembic_version"}):
        raise Conflict(
            "foreign_database",
            f"The database at DATABASE_URL has another application's table `{taken[0]}`, and "
            "Casebook needs that name. Give Casebook a database of its own.",
        )


def migrate(db: Database) -> None:
    """Applies the missing revisions.

    Safe to run from several processes at once, and all or nothing.
    """
    config = Config()
    config.set_main_option("script_location", str(_REVISIONS).replace("%", "%%"))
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

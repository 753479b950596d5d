"""Erases deleted text from SQLite's files.

`secure_delete` zeroes a deleted row, but the write-ahead log still holds its old pages, and a page
can hold a stale copy of a row that once moved to its neighbour.
"""

import shutil
from pathlib import Path

from sqlalchemy import Connection

from app.store.database import Database
from casebook.schemas import limits

_MOST_BYTES_TO_REWRITE = 100 * limits.MB
"""Every write waits while the file is rewritten."""
_WAIT_FOR_READERS_MS = 500


def note_deletion(db: Database, connection: Connection) -> None:
    """Counts a deletion that is still to be erased.

    Call it in the transaction that deletes. The count is in the file, to outlast a crash.
    """
    if db.is_sqlite:
        connection.exec_driver_sql(f"PRAGMA user_version = {_deletions(connection) + 1}")


def erase_deleted(db: Database) -> None:
    """Erases the text of the deletions that were noted.

    Call it every few seconds. If a long read is in the way, a later call does the work.
    """
    if not db.is_sqlite:
        return
    with db.reading() as connection:
        if not (deletions := _deletions(connection)):
            return
    with db.writing_once() as connection:
        # A rewrite goes through the log, so it would grow with each attempt that could not end.
        if not _empty_log(connection):
            return
        if _can_rewrite(connection, Path(str(db.engine.url.database)).parent):
            connection.exec_driver_sql("VACUUM")
        if not _empty_log(connection):
            return
    with db.writing() as connection:
        if _deletions(connection) == deletions:
            connection.exec_driver_sql("PRAGMA user_version = 0")


def _deletions(connection: Connection) -> int:
    """How many are not erased yet."""
    return _pragma(connection, "user_version")


def _empty_log(connection: Connection) -> bool:
    usual_wait = _pragma(connection, "busy_timeout")
    _pragma(connection, f"busy_timeout = {_WAIT_FOR_READERS_MS}")
    try:
        is_blocked = _pragma(connection, "wal_checkpoint(TRUNCATE)")
    finally:
        _pragma(connection, f"busy_timeout = {usual_wait}")
    return not is_blocked


def _can_rewrite(connection: Connection, folder: Path) -> bool:
    pages = _pragma(connection, "page_count") - _pragma(connection, "freelist_count")
    size = pages * _pragma(connection, "page_size")
    return size <= _MOST_BYTES_TO_REWRITE and 3 * size < shutil.disk_usage(folder).free


def _pragma(connection: Connection, statement: str) -> int:
    return int(connection.exec_driver_sql(f"PRAGMA {statement}").scalar_one())

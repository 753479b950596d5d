"""Keeps a tenant's jobs and rows within its quota."""

import zlib

from sqlalchemy import Connection, func, select

from app.settings import Quota
from app.store.database import Database
from app.store.tables import datasets, jobs
from casebook.errors import OverQuota, TooLarge
from casebook.schemas.job import ACTIVE


def lock(db: Database, connection: Connection, tenant: str) -> None:
    """Makes the tenant's other writers wait for this transaction. SQLite has only one anyway."""
    if not db.is_sqlite:
        connection.execute(
            select(func.pg_advisory_xact_lock(0xCA5E, zlib.crc32(tenant.encode()) >> 1))
        )


def check(
    db: Database,
    connection: Connection,
    tenant: str,
    quota: Quota,
    *,
    more_jobs: int = 0,
    more_bytes: int = 0,
) -> None:
    """Refuses more jobs or bytes than the quota allows.

    Call it in the transaction that adds them, so that requests at the same moment cannot all pass.
    """
    lock(db, connection, tenant)
    active = select(func.count()).where(jobs.c.tenant == tenant, jobs.c.status.in_(ACTIVE))
    if more_jobs and connection.execute(active).scalar_one() + more_jobs > quota.active_jobs:
        raise OverQuota(
            "too_many_active_jobs",
            f"Your quota `active_jobs` allows {quota.active_jobs:,} jobs to be queued or running. "
            "Wait for one to end, or pause or cancel one.",
        )
    stored = select(func.sum(datasets.c.bytes)).where(datasets.c.tenant == tenant)
    if (
        more_bytes
        and (used := int(connection.scalar(stored) or 0)) + more_bytes > quota.stored_bytes
    ):
        raise TooLarge(
            "too_many_stored_bytes",
            f"Your quota `stored_bytes` allows {quota.stored_bytes:,} bytes of rows. You have "
            f"{used:,}, and these need {more_bytes:,}. Delete datasets or jobs.",
        )

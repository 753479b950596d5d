"""The queue of record: which jobs are due, and claiming one."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Select, and_, case, exists, func, or_, select, update

from app.store.database import Database
from app.store.jobs import set_status
from app.store.tables import job_endpoints, jobs
from casebook.schemas.job import ACTIVE

_CLAIM_LOCK = 0xCA5E_0002
_SUSPECT_CRASHES = 2

Caps = Mapping[str, int]
"""How many jobs may run at once on each named endpoint that has a limit."""


@dataclass(frozen=True)
class Claim:
    job_id: str
    tenant: str
    epoch: int
    crashes: int
    outages: int


def _due(db: Database) -> ColumnElement[bool]:
    return and_(
        jobs.c.status.in_(ACTIVE),
        jobs.c.due_at <= db.now,
        or_(jobs.c.lease_until.is_(None), jobs.c.lease_until < db.now),
    )


def _in_turn(db: Database, caps: Caps, without: str | None = None) -> Select[tuple[str]]:
    """The jobs that may start: the least busy tenant's first, then the longest waiting.

    `without` is a running job to leave out of the counts.
    """
    other, its = jobs.alias("other"), job_endpoints.alias("its")
    leased = select(func.count()).select_from(other).where(other.c.lease_until >= db.now)
    if without:
        leased = leased.where(other.c.id != without)
    # A job that kills its process takes its neighbours along. Jobs under suspicion run one at
    # a time, so that only the guilty one goes on crashing.
    suspects = leased.where(other.c.crashes >= _SUSPECT_CRASHES).scalar_subquery()
    query = select(jobs.c.id).where(_due(db), or_(_crashes() < _SUSPECT_CRASHES, suspects == 0))
    for endpoint, cap in caps.items():
        uses = exists().where(
            job_endpoints.c.job_id == jobs.c.id, job_endpoints.c.endpoint == endpoint
        )
        running = leased.join(its, its.c.job_id == other.c.id).where(
            its.c.endpoint == endpoint, other.c.status != "cancelled"
        )
        query = query.where(or_(~uses, running.scalar_subquery() < cap))
    tenant_load = leased.where(other.c.tenant == jobs.c.tenant).scalar_subquery()
    return query.order_by(tenant_load, jobs.c.due_at)


def _crashes() -> ColumnElement[int]:
    """The job's count of crashes. A lease that was never handed back means one more."""
    return jobs.c.crashes + case((jobs.c.lease_until.is_(None), 0), else_=1)


def startable(db: Database, caps: Caps, limit: int, not_of: Collection[str] = ()) -> list[str]:
    """Lists the jobs that may start, in turn. `not_of` are tenants to pass over."""
    query = _in_turn(db, caps).where(jobs.c.tenant.not_in(not_of))
    with db.reading() as connection:
        return list(connection.scalars(query.limit(limit)))


def is_in_the_way(db: Database, caps: Caps, job_id: str) -> bool:
    """Whether another job could start if this one were handed back."""
    waiting = _in_turn(db, caps, without=job_id).where(jobs.c.id != job_id)
    with db.reading() as connection:
        return connection.scalar(waiting.order_by(None).limit(1)) is not None


def longest_wait(db: Database) -> float | None:
    """Seconds for which the oldest due job has had no worker. None if no job waits."""
    since = func.min(func.coalesce(jobs.c.lease_until, jobs.c.due_at))
    with db.reading() as connection:
        return connection.scalar(select(db.now - since).where(_due(db)))


def claim(
    db: Database,
    caps: Caps,
    seconds: float,
    job_id: str | None = None,
    not_of: Collection[str] = (),
) -> Claim | None:
    """Lease the given job, or the next in turn, and fence off its earlier workers."""
    candidates = _in_turn(db, caps).where(jobs.c.tenant.not_in(not_of))
    if job_id:
        candidates = candidates.where(jobs.c.id == job_id)
    with db.writing() as connection:
        if not db.is_sqlite:
            # Two claims at once would each count the running jobs without the other's.
            connection.execute(select(func.pg_advisory_xact_lock(_CLAIM_LOCK)))
        # To wait for a row that a frozen worker has locked would hold up every other claim.
        chosen = connection.scalar(candidates.limit(1).with_for_update(of=jobs, skip_locked=True))
        if chosen is None:
            return None
        row = connection.execute(
            update(jobs)
            .where(jobs.c.id == chosen)
            .values(epoch=jobs.c.epoch + 1, lease_until=db.now + seconds, crashes=_crashes())
            # What is still reserved is for replies that were lost, and nobody has their counts.
            .values(estimated=jobs.c.estimated | (jobs.c.reserved_tokens > 0))
            .returning(*jobs.c["id", "tenant", "epoch", "crashes", "outages"])
        ).one()
        set_status(db, connection, row.id, ["queued"], "running")
    return Claim(*row)

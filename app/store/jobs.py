"""Jobs, as callers create, read, steer and delete them. Workers go through leases.py."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import (
    Connection,
    RowMapping,
    Select,
    bindparam,
    case,
    func,
    insert,
    select,
    update,
)
from sqlalchemy.exc import IntegrityError

from app.planning.plan import Plan
from app.settings import Quota
from app.store import aliases, calls, deliveries, documents, events, quotas, rankers, tables
from app.store.database import DISK_FULL, Database, new_id
from app.store.datasets import NewDataset, write
from app.store.paging import Window, read_page
from app.store.tables import (
    checkpoints,
    job_datasets,
    job_endpoints,
    job_inputs,
    jobs,
)
from casebook.errors import Conflict, NotFound, OverQuota, TooLarge
from casebook.schemas.job import ACTIVE, FINISHED, Job, JobSpec, Split, Status, Usage
from casebook.schemas.replies import Alias, Page
from casebook.schemas.result import Result
from casebook.schemas.values import Notice, Value

_ADVICE = case((jobs.c.status == "succeeded", checkpoints.c.result["holdout", "advice"]))
_SHOWN = (
    select(jobs, job_inputs.c.spec, _ADVICE.label("advice"))
    .select_from(jobs)
    .join(job_inputs)
    .join(checkpoints)
)
_STATUS = select(jobs.c.status).where(
    jobs.c.tenant == bindparam("tenant"), jobs.c.id == bindparam("id")
)


class Activity(Value):
    """What a running job's worker reports with each heartbeat."""

    rows_embedded: int | None = None
    rows_to_embed: int | None = None
    waiting: Notice | None = None


@dataclass(frozen=True)
class JobInputs:
    """What a worker or a prediction needs beside the job."""

    plan: Plan
    secrets: str
    dialects: dict[str, Any]
    """By role, the settings that each model's server accepted."""


@dataclass(frozen=True)
class Inherited:
    """What a new job starts with, from the job that it builds on."""

    job_id: str | None = None
    working: Mapping[int, str] | None = None
    state: dict[str, Any] | None = None
    race: dict[str, Any] | None = None
    result: Result | None = None
    ranker: int | None = None
    """The fold of the earlier job's ranker that is copied."""
    models: Sequence[tuple[Split, str]] = ()
    """For each split, the key of the model whose replies are copied."""


@dataclass(frozen=True)
class Listed:
    job: Job
    result: Result | None
    aliases: list[Alias]
    dataset_names: Mapping[str, str]
    """By id. Its own are among them."""


class Continuation(NamedTuple):
    id: str
    parent_id: str
    looks: int | None
    """As in its plan. Earlier releases did not count them."""


@dataclass(frozen=True)
class NewJob:
    spec: JobSpec
    inputs: JobInputs
    warnings: list[Notice]
    inline: Sequence[NewDataset]
    inherited: Inherited


def _job(db: Database, row: RowMapping) -> Job:
    is_running = row["status"] == "running"
    activity = dict(Activity(**(is_running and row["activity"]) or {}))
    waiting = activity.pop("waiting")
    # A job cannot store this cause itself.
    if row["status"] in ACTIVE and db.is_disk_full():
        waiting = DISK_FULL
    left = row["seconds_left"] if is_running and not waiting else None
    spec = documents.read_spec(row["spec"])
    usage = Usage(**{name: row[name] for name in Usage.model_fields})
    shown = {
        **row,
        "kind": spec.kind,
        "name": spec.name,
        "spec": spec,
        "usage": usage if row["priced"] else usage.replace(cost=None),
        "progress": row["progress"] | activity | {"seconds_left": left},
        "waiting": waiting,
    }
    return Job.model_validate(shown, extra="ignore")


def _missing(job_id: str, param: str | None = None) -> NotFound:
    return NotFound("job_not_found", f"There is no job {job_id}. GET /v1/jobs lists yours.", param)


def create(
    db: Database, tenant: str, new: NewJob, key: str | None, digest: str, quota: Quota
) -> Job:
    job_id, plan = new_id("job"), new.inputs.plan
    try:
        with db.writing() as connection:
            size = sum(each.rows.nbytes for each in new.inline)
            quotas.check(db, connection, tenant, quota, more_jobs=1, more_bytes=size)
            connection.execute(
                insert(jobs).values(
                    id=job_id,
                    tenant=tenant,
                    warnings=[warning.model_dump() for warning in new.warnings],
                    priced=new.spec.has_prices(),
                    idempotency_key=key,
                    request_digest=digest,
                    due_at=db.now,
                    created_at=db.now,
                )
            )
            for packed in new.inline:
                write(db, connection, tenant, packed, inline=True)
            for used in sorted(plan.datasets):  # the order in which a deletion locks them
                connection.execute(insert(job_datasets).values(job_id=job_id, dataset_id=used))
            _add_parts(db, connection, job_id, new)
    except (IntegrityError, OverQuota, TooLarge) as error:
        if key and (first := find_repeat(db, tenant, key, digest)):
            return first
        if not isinstance(error, IntegrityError):
            raise
        raise Conflict("dataset_deleted", "A dataset of this job was just deleted.") from error
    return get(db, tenant, job_id)


def _add_parts(db: Database, connection: Connection, job_id: str, new: NewJob) -> None:
    connection.execute(
        insert(job_inputs).values(
            job_id=job_id,
            spec=documents.written(new.spec),
            plan=documents.written(new.inputs.plan),
            secrets=new.inputs.secrets,
            dialects=new.inputs.dialects,
        )
    )
    _inherit(connection, job_id, new.inherited)
    for endpoint in {llm.endpoint for llm in new.spec.llms.values() if llm.endpoint}:
        connection.execute(insert(job_endpoints).values(job_id=job_id, endpoint=endpoint))
    events.add(db, connection, job_id, "status", status="queued")
    for warning in new.warnings:
        events.add(db, connection, job_id, "warning", **warning.model_dump())


def _inherit(connection: Connection, job_id: str, inherited: Inherited) -> None:
    connection.execute(
        insert(checkpoints).values(
            job_id=job_id,
            state=inherited.state,
            race=inherited.race,
            working=inherited.working or None,
            result=inherited.result and documents.written(inherited.result),
        )
    )
    if inherited.job_id and inherited.ranker is not None:
        rankers.copy(connection, job_id, inherited.job_id, inherited.ranker)
    if inherited.job_id and inherited.models:
        calls.inherit(connection, job_id, inherited.job_id, inherited.models)


def find_repeat(db: Database, tenant: str, key: str, digest: str) -> Job | None:
    """The job that an earlier request with this Idempotency-Key made."""
    query = _SHOWN.where(jobs.c.tenant == tenant, jobs.c.idempotency_key == key)
    with db.reading() as connection:
        row = connection.execute(query).mappings().first()
    if row and row["request_digest"] != digest:
        raise Conflict(
            "idempotency_key_reused",
            f"This Idempotency-Key made {row['id']} from a different body. Use a new key.",
            "Idempotency-Key",
        )
    return _job(db, row) if row else None


def get(db: Database, tenant: str, job_id: str, param: str | None = None) -> Job:
    query = _SHOWN.where(jobs.c.tenant == tenant, jobs.c.id == job_id)
    with db.reading() as connection:
        row = connection.execute(query).mappings().first()
    if row is None:
        raise _missing(job_id, param)
    return _job(db, row)


def status_of(db: Database, tenant: str, job_id: str) -> Status:
    with db.reading() as connection:
        status: Status | None = connection.scalar(_STATUS, {"tenant": tenant, "id": job_id})
    if status is None:
        raise _missing(job_id)
    return status


def active_ids(db: Database) -> set[str]:
    with db.reading() as connection:
        return set(connection.scalars(select(jobs.c.id).where(jobs.c.status.in_(ACTIVE))))


def is_leased(db: Database, job_id: str) -> bool:
    """Whether a worker holds the job.

    A worker keeps a cancelled job until it has stored the replies in flight.
    """
    query = select(jobs.c.lease_until >= db.now).where(jobs.c.id == job_id)
    with db.reading() as connection:
        return bool(connection.scalar(query))


def inputs(db: Database, job_id: str) -> JobInputs:
    query = select(*job_inputs.c["plan", "secrets", "dialects"]).where(
        job_inputs.c.job_id == job_id
    )
    with db.reading() as connection:
        row = connection.execute(query).first()
    if row is None:
        raise _missing(job_id)
    return JobInputs(documents.read_plan(row.plan), row.secrets, row.dialects)


def page(db: Database, tenant: str, window: Window, status: Status | None = None) -> Page[Job]:
    query = _of_tenant(tenant, status)
    return read_page(db, query, jobs.c.id, window, partial(_job, db), newest_first=True)


def listed(db: Database, tenant: str, window: Window, status: Status | None) -> Page[Listed]:
    """Lists a tenant's jobs, newest first, with all that a list says of them."""
    query = _of_tenant(tenant, status).add_columns(checkpoints.c.result)
    found = read_page(db, query, jobs.c.id, window, lambda row: row, newest_first=True)
    ids, stored = [row["id"] for row in found.data], tables.datasets
    used = select(job_datasets.c.dataset_id).where(job_datasets.c.job_id.in_(ids))
    with db.reading() as connection:
        named = connection.execute(select(stored.c.id, stored.c.name).where(stored.c.id.in_(used)))
        names = {each.id: each.name for each in named}
    by_job = aliases.of_jobs(db, ids)
    data = [
        Listed(
            _job(db, row),
            documents.read_result(row["result"]) if row["result"] else None,
            by_job[row["id"]],
            names,
        )
        for row in found.data
    ]
    return Page(data=data, next=found.next)


def _of_tenant(tenant: str, status: Status | None) -> Select[Any]:
    query = _SHOWN.where(jobs.c.tenant == tenant)
    return query.where(jobs.c.status == status) if status else query


def set_status(
    db: Database,
    connection: Connection,
    job_id: str,
    old: Sequence[Status],
    new: Status,
    error: Notice | None = None,
) -> bool:
    """The one place where a status changes. False if the job was in none of the `old` ones."""
    reason = error.model_dump() if error else None
    values: dict[str, Any] = {
        "status": new,
        "error": reason,
        "activity": None,
        "finished_at": db.now if new in FINISHED else None,
    }
    if new == "succeeded":
        values["phase"] = "done"
    statement = update(jobs).where(jobs.c.id == job_id, jobs.c.status.in_(old)).values(values)
    if not connection.execute(statement).rowcount:
        return False
    events.add(db, connection, job_id, "status", status=new, **(reason or {}))
    if new in FINISHED:
        rankers.remove_unserved(connection, job_id, has_succeeded=new == "succeeded")
    if new not in ACTIVE:
        deliveries.add(db, connection, job_id, new, reason)
    return True


def stop(db: Database, job_id: str, old: Sequence[Status], new: Status, why: Notice | None) -> None:
    """Pauses or cancels a job.

    The epoch stays, so that the job's worker can still store the replies in flight.
    """
    with db.writing() as connection:
        set_status(db, connection, job_id, old, new, why)


def requeue(
    db: Database, tenant: str, job_id: str, spec: JobSpec, secrets: str, quota: Quota
) -> bool:
    with db.writing() as connection:
        quotas.check(db, connection, tenant, quota, more_jobs=1)
        if not set_status(db, connection, job_id, ["paused"], "queued"):
            return False
        # One outage stays on record, so that a single call tests the endpoint first.
        connection.execute(
            update(jobs).where(jobs.c.id == job_id).values(due_at=db.now, crashes=0, outages=1)
        )
        connection.execute(
            update(job_inputs)
            .where(job_inputs.c.job_id == job_id)
            .values(spec=documents.written(spec), secrets=secrets)
        )
    return True


def reseal_all(db: Database, reseal: Callable[[str], str]) -> int:
    """Encrypt every stored secret anew, all or nothing. Returns how many jobs had any."""
    query = select(job_inputs.c.job_id, job_inputs.c.secrets).where(job_inputs.c.secrets != "")
    with db.writing() as connection:
        sealed = connection.execute(query.with_for_update()).all()
        for job_id, secrets in sealed:
            connection.execute(
                update(job_inputs)
                .where(job_inputs.c.job_id == job_id)
                .values(secrets=reseal(secrets))
            )
    return len(sealed)


def totals(db: Database) -> Sequence[RowMapping]:
    """By status, over all tenants: `jobs`, and their `calls` and `tokens`."""
    query = select(
        jobs.c.status,
        func.count().label("jobs"),
        func.sum(jobs.c.calls).label("calls"),
        func.sum(jobs.c.prompt_tokens + jobs.c.completion_tokens).label("tokens"),
    ).group_by(jobs.c.status)
    with db.reading() as connection:
        return connection.execute(query).mappings().all()


def continuations(db: Database, dataset_id: str) -> list[Continuation]:
    """Every job on this dataset that continues another."""
    parent = job_inputs.c.spec["continue_from"].as_string()
    query = (
        select(job_inputs.c.job_id, parent, job_inputs.c.plan["holdout", "looks"].as_integer())
        .join(job_datasets, job_datasets.c.job_id == job_inputs.c.job_id)
        .where(job_datasets.c.dataset_id == dataset_id, parent.is_not(None))
    )
    with db.reading() as connection:
        return [
            Continuation(*row) for row in connection.execute(query.order_by(job_inputs.c.job_id))
        ]

"""Everything that a worker writes to a job. Each write fails once the job has a newer epoch."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, bindparam, select, update

from app.store import calls, documents, events
from app.store.database import Database
from app.store.jobs import Activity, set_status
from app.store.queue import Claim
from app.store.tables import checkpoints, job_inputs, jobs
from casebook.schemas.job import Call, Phase, Progress, Spend, Status, Usage
from casebook.schemas.result import Result
from casebook.schemas.spec import Budget
from casebook.schemas.values import Notice

_NO_LIMIT = 2**62
_HELD = (jobs.c.id == bindparam("job")) & (jobs.c.epoch == bindparam("held_epoch"))

# These two run on every call, so they are built once.
_RESERVE = (
    update(jobs)
    .where(
        _HELD,
        jobs.c.status == "running",
        jobs.c.calls < bindparam("max_calls"),
        jobs.c.prompt_tokens + jobs.c.completion_tokens < bindparam("max_tokens"),
        jobs.c.cost < bindparam("max_cost"),
    )
    .values(calls=jobs.c.calls + 1)
)
_SETTLE = (
    update(jobs)
    .where(_HELD)
    .values(
        {name: jobs.c[name] + bindparam(f"more_{name}") for name in Spend.model_fields}
        | {"estimated": jobs.c.estimated | bindparam("more_estimated")}
    )
)
_PROGRESSED = _SETTLE.values(crashes=0, outages=0)
_NEXT_ROUND = update(jobs).where(
    jobs.c.id == bindparam("job"),
    jobs.c.progress["round"].as_integer().is_distinct_from(bindparam("round")),
)


class LeaseLost(Exception):
    """Another worker has claimed the job, or it was deleted."""


class NotRunning(Exception):
    """The job was paused or cancelled. Its argument is the job's status."""


class Lease:
    def __init__(self, db: Database, claim: Claim) -> None:
        self._db = db
        self._job_id = claim.job_id
        self._held = {"job": claim.job_id, "held_epoch": claim.epoch}

    @contextmanager
    def _fenced(self, **values: Any) -> Iterator[Connection]:
        """A transaction that holds the job's row, so that no claim can come between its writes."""
        statement = update(jobs).where(_HELD).values(values or {"epoch": jobs.c.epoch})
        with self._db.writing() as connection:
            if not connection.execute(statement, self._held).rowcount:
                raise LeaseLost
            yield connection

    def _check_running(self, connection: Connection) -> None:
        status = connection.scalar(select(jobs.c.status).where(_HELD), self._held)
        if status != "running":
            raise LeaseLost if status is None else NotRunning(status)

    def renew(self, seconds: float, seconds_left: float | None, activity: Activity) -> None:
        """Raises NotRunning only after renewing, as the calls in flight still need the lease."""
        shown = {"seconds_left": seconds_left, "activity": activity.model_dump()}
        with self._fenced(lease_until=self._db.now + seconds, **shown) as connection:
            connection.commit()
            self._check_running(connection)

    def reserve(self, ceiling: Budget) -> bool:
        """Count one call before it is sent. False if the usage has reached the ceiling."""
        most = {name: _NO_LIMIT if limit is None else limit for name, limit in ceiling}
        with self._db.writing_once() as connection:
            if connection.execute(_RESERVE, self._held | most).rowcount:
                return True
            self._check_running(connection)
        return False

    def settle(self, more: Usage, call: Call | None = None, model: str = "") -> None:
        """Add to the usage, together with the call that it paid for. That is safe to repeat."""
        amounts = {f"more_{name}": amount for name, amount in more}
        with self._db.writing() as connection:
            statement = _PROGRESSED if call else _SETTLE
            if not connection.execute(statement, self._held | amounts).rowcount:
                raise LeaseLost
            if call and not calls.add(self._db, connection, self._job_id, call, model):
                connection.rollback()

    def usage(self) -> Usage:
        query = select(*jobs.c[*Usage.model_fields]).where(_HELD)
        with self._fenced() as connection:
            return Usage(**connection.execute(query, self._held).mappings().one())

    def outages(self) -> int:
        with self._fenced() as connection:
            return int(
                connection.execute(select(jobs.c.outages).where(_HELD), self._held).scalar_one()
            )

    def checkpoint(
        self,
        state: dict[str, Any],
        result: Result | None,
        progress: Progress,
        round_: dict[str, Any],
    ) -> None:
        """Repeating it, after a commit whose answer was lost, adds no second event."""
        values = {"job": self._job_id, "round": progress.round, "progress": progress.model_dump()}
        with self._fenced() as connection:
            if connection.execute(_NEXT_ROUND, values).rowcount:
                self._save(connection, state=state, result=result and documents.written(result))
                events.add(self._db, connection, self._job_id, "round", **round_)

    def checkpoint_race(self, state: dict[str, Any]) -> None:
        with self._fenced() as connection:
            self._save(connection, race=state)

    def keep_working(self, working: Mapping[int, str]) -> None:
        with self._fenced() as connection:
            self._save(connection, working={str(row): text for row, text in working.items()})

    def enter(self, phase: Phase, result: Result | None = None, **values: Any) -> None:
        """Move on to a phase, with what the last one found."""
        with self._fenced(phase=phase, **values) as connection:
            self._check_running(connection)
            if result:
                self._save(connection, result=documents.written(result))
            events.add(self._db, connection, self._job_id, "phase", phase=phase)

    def _save(self, connection: Connection, **values: Any) -> None:
        connection.execute(
            update(checkpoints).where(checkpoints.c.job_id == self._job_id).values(values)
        )

    def warn(self, warnings: Sequence[Notice]) -> None:
        """Store all of the job's warnings, of which the last is new."""
        dumped = [warning.model_dump() for warning in warnings]
        with self._fenced(warnings=dumped) as connection:
            events.add(self._db, connection, self._job_id, "warning", **dumped[-1])

    def keep_dialects(self, dialects: dict[str, Any]) -> None:
        with self._fenced() as connection:
            connection.execute(
                update(job_inputs)
                .where(job_inputs.c.job_id == self._job_id)
                .values(dialects=dialects)
            )

    def hand_back(
        self, wait: float = 0, *, outage: Notice | None = None, crash: bool = False
    ) -> None:
        """Put the job at the back of the queue. A slice that ends well ends a run of crashes."""
        with self._fenced(
            lease_until=None,
            due_at=self._db.now + wait,
            outages=jobs.c.outages + (1 if outage else 0),
            **({"activity": Activity(waiting=outage).model_dump()} if outage else {}),
            crashes=jobs.c.crashes + 1 if crash else 0,
        ):
            pass

    def end(self, status: Status, why: Notice | None = None, result: Result | None = None) -> None:
        """A pause or cancel that came first stands."""
        with self._fenced(lease_until=None) as connection:
            ended = set_status(self._db, connection, self._job_id, ["running"], status, why)
            if ended and result:
                self._save(connection, result=documents.written(result))

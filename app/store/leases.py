"""Everything that a worker writes to a job. Each write fails once the job has a newer epoch."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select, update

from app.store import answers, calls, documents, events
from app.store.database import Database
from app.store.jobs import Activity, set_status
from app.store.queue import Claim
from app.store.tables import checkpoints, job_inputs, jobs
from casebook.schemas.job import Call, Phase, Progress, Spend, Status
from casebook.schemas.result import Result
from casebook.schemas.spec import Budget
from casebook.schemas.values import Notice

_NO_LIMIT = 2**62
_HELD = (jobs.c.id == bindparam("job")) & (jobs.c.epoch == bindparam("held_epoch"))

# These run for every call or pull, and building one costs as much as running it.
_ADDED = {
    name: jobs.c[name] + bindparam(f"more_{name}")
    for name in (*Spend.model_fields, "reserved_tokens", "reserved_cost")
}
_RESERVE = (
    update(jobs)
    .where(
        _HELD,
        jobs.c.status == "running",
        _ADDED["calls"] <= bindparam("max_calls"),
        jobs.c.prompt_tokens + jobs.c.completion_tokens + _ADDED["reserved_tokens"]
        <= bindparam("max_tokens"),
        jobs.c.cost + _ADDED["reserved_cost"] <= bindparam("max_cost"),
    )
    .values({name: _ADDED[name] for name in ("calls", "reserved_tokens", "reserved_cost")})
)
_SETTLE = (
    update(jobs)
    .where(_HELD)
    .values(_ADDED | {"estimated": jobs.c.estimated | bindparam("more_estimated")})
)
_PROGRESSED = _SETTLE.values(crashes=0, outages=0)
_FENCE = update(jobs).where(_HELD).values(epoch=jobs.c.epoch)
_NEXT_ROUND = update(jobs).where(
    _HELD, jobs.c.progress["round"].as_integer().is_distinct_from(bindparam("round"))
)
_SAVE = update(checkpoints).where(checkpoints.c.job_id == bindparam("job"))


class Charge(NamedTuple):
    """What a call that has ended does to the job's row."""

    used: Spend = Spend()
    """Added to the usage. The call itself was counted when it was reserved."""
    released: Spend = Spend()
    """The tokens and cost that are no longer reserved."""
    estimated: bool = False


class PaidCall(NamedTuple):
    call: Call
    model: str
    """The key of the model that was asked."""
    charge: Charge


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
        statement = _FENCE.values(values) if values else _FENCE
        with self._db.writing() as connection:
            if not connection.execute(statement, self._held).rowcount:
                raise LeaseLost
            yield connection

    def _check_running(self, connection: Connection) -> None:
        _require_running(connection.scalar(select(jobs.c.status).where(_HELD), self._held))

    def renew(self, seconds: float, seconds_left: float | None, activity: Activity) -> None:
        """Extends the lease.

        Raises NotRunning only after renewing, as the calls in flight still need the lease.
        """
        shown = {"seconds_left": seconds_left, "activity": activity.model_dump()}
        renewal = _FENCE.values(lease_until=self._db.now + seconds, **shown)
        with self._db.writing_once() as connection:
            status = connection.scalar(renewal.returning(jobs.c.status), self._held)
        _require_running(status)

    def reserve(self, worst: Spend, ceiling: Budget) -> bool:
        """Count calls, and set their worst case aside. False if that would pass the ceiling."""
        most = {name: _NO_LIMIT if limit is None else limit for name, limit in ceiling}
        if not worst.cost:
            most["max_cost"] = _NO_LIMIT
        more = {
            "more_calls": worst.calls,
            "more_reserved_tokens": worst.tokens,
            "more_reserved_cost": worst.cost,
        }
        with self._db.writing_once() as connection:
            if connection.execute(_RESERVE, self._held | most | more).rowcount:
                return True
            self._check_running(connection)
        return False

    def settle(self, charge: Charge) -> None:
        """Charges the job for a call that left nothing to store."""
        with self._db.writing_once() as connection:
            if not connection.execute(_SETTLE, self._held | _sums([charge])).rowcount:
                raise LeaseLost

    def store(self, paid: Sequence[PaidCall]) -> bool:
        """Store calls, and add what they used to the usage.

        If one is there already, nothing is written and the answer is False. So it may be repeated.
        """
        amounts = _sums([each.charge for each in paid])
        made = [(each.call, each.model) for each in paid]
        with self._db.writing() as connection:
            if not connection.execute(_PROGRESSED, self._held | amounts).rowcount:
                raise LeaseLost
            if not (are_new := calls.add(self._db, connection, self._job_id, made)):
                connection.rollback()
        return are_new

    def usage(self) -> Spend:
        query = select(*jobs.c[*Spend.model_fields]).where(_HELD)
        with self._fenced() as connection:
            return Spend(**connection.execute(query, self._held).mappings().one())

    def reserved(self) -> Spend:
        """What the job has reserved.

        Its tokens are not told apart, so all count as the prompts'.
        """
        query = select(jobs.c.reserved_tokens, jobs.c.reserved_cost).where(_HELD)
        with self._fenced() as connection:
            tokens, cost = connection.execute(query, self._held).one()
        return Spend(prompt_tokens=tokens, cost=max(cost, 0))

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
        """Stores a round.

        Repeating it, after a commit whose answer was lost, adds no second event.
        """
        values = {"round": progress.round, "progress": progress.model_dump()}
        with self._db.writing() as connection:
            if connection.execute(_NEXT_ROUND, self._held | values).rowcount:
                self._save(connection, state=state, result=result and documents.written(result))
                events.add(self._db, connection, self._job_id, "round", **round_)
            elif not connection.execute(_FENCE, self._held).rowcount:
                raise LeaseLost

    def checkpoint_race(self, state: dict[str, Any], progress: Progress) -> None:
        with self._fenced(progress=progress.model_dump()) as connection:
            self._save(connection, race=state)

    def keep_answers(self, new: Sequence[answers.Answered], progress: Progress) -> None:
        with self._fenced(progress=progress.model_dump()) as connection:
            answers.add(self._db, connection, self._job_id, new)

    def keep_working(self, working: Mapping[int, str]) -> None:
        with self._fenced() as connection:
            self._save(connection, working={str(row): text for row, text in working.items()})

    def keep_result(self, result: Result) -> None:
        """Stores the result so far, which is read if the job stops before its end."""
        with self._fenced() as connection:
            self._save(connection, result=documents.written(result))

    def enter(self, phase: Phase, result: Result | None = None, **values: Any) -> None:
        """Move on to a phase, with what the last one found."""
        with self._fenced(phase=phase, **values) as connection:
            self._check_running(connection)
            if result:
                self._save(connection, result=documents.written(result))
            events.add(self._db, connection, self._job_id, "phase", phase=phase)

    def _save(self, connection: Connection, **values: Any) -> None:
        connection.execute(_SAVE, {"job": self._job_id} | values)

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
        """Gives the job its new status, and frees the lease.

        A pause or cancel that came first stands.
        """
        with self._fenced(lease_until=None) as connection:
            ended = set_status(self._db, connection, self._job_id, ["running"], status, why)
            if ended and result:
                self._save(connection, result=documents.written(result))


def _require_running(status: str | None) -> None:
    if status != "running":
        raise LeaseLost if status is None else NotRunning(status)


def _sums(charges: Sequence[Charge]) -> dict[str, float]:
    used = {
        f"more_{name}": sum(getattr(each.used, name) for each in charges)
        for name in Spend.model_fields
    }
    return used | {
        "more_reserved_tokens": -sum(each.released.tokens for each in charges),
        "more_reserved_cost": -sum(each.released.cost for each in charges),
        "more_estimated": any(each.estimated for each in charges),
    }

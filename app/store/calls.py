"""Stored replies. The unique key on them is what stops a call from being paid for twice."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import (
    Connection,
    Executable,
    RowMapping,
    func,
    insert,
    literal,
    select,
    true,
    tuple_,
)

from app.store.database import Database
from app.store.paging import Window, read_page
from app.store.tables import answers, calls
from casebook.schemas.job import Call, Split
from casebook.schemas.replies import Page
from casebook.schemas.values import Subset

_TOKENS = ("prompt_tokens", "completion_tokens")


class CallKey(NamedTuple):
    """Names a reply by what was asked, and of which model."""

    model: str
    """A digest of the model, its server and its settings."""
    split: Split
    subset: Subset
    row: int
    wording: str = ""
    against: bool = False
    sample: int = 0
    judge: bool = False


class CallResult(NamedTuple):
    """What a running job needs of a stored call. The reply itself stays in the database."""

    answer: str | None
    score: float | None
    fault: str | None
    inherited: bool = False
    prompt_tokens: int = 0
    completion_tokens: int = 0

    @classmethod
    def of(cls, call: Call) -> "CallResult":
        fault = call.error.code if call.error else None
        tokens = (call.prompt_tokens, call.completion_tokens)
        return cls(call.answer, call.score, fault, call.inherited, *tokens)


class Measure(NamedTuple):
    """What one reply took."""

    row: int
    subset: Subset
    wording: str
    seconds: float
    cost: float | None


def _subset_text(subset: Sequence[int]) -> str:
    return json.dumps(list(subset), separators=(",", ":"))


def _call(row: RowMapping) -> Call:
    fields: dict[str, Any] = {name: row[name] for name in Call.model_fields}
    return Call(**fields | {"subset": json.loads(row["subset"])})


def add(
    db: Database, connection: Connection, job_id: str, made: Sequence[tuple[Call, str]]
) -> bool:
    """Takes each call with its model's key. False if any was already there."""
    rows = [
        call.model_dump() | {"job_id": job_id, "subset": _subset_text(call.subset), "model": model}
        for call, model in made
    ]
    return len(connection.execute(_insert(db), rows).all()) == len(rows)


@lru_cache(maxsize=1)
def _insert(db: Database) -> Executable:
    """The statement that stores replies. Building it for each would cost as much as running it."""
    return db.upsert(calls).on_conflict_do_nothing().returning(calls.c.id)


def inherit(
    connection: Connection, job_id: str, parent_id: str, models: Sequence[tuple[Split, str]]
) -> None:
    """Copies the replies to requests that this job would send too.

    Holdout calls that met an outage are left behind, so that the new job tries them again.
    """
    names = [*(name for name in Call.model_fields if name != "inherited"), "model"]
    source = (
        select(literal(job_id), true(), *calls.c[*names])
        .where(
            calls.c.job_id == parent_id,
            tuple_(calls.c.split, calls.c.model).in_(models),
        )
        .where((calls.c.split != "holdout") | calls.c.error.is_(None) | calls.c.score.is_not(None))
        .order_by(calls.c.id)
    )
    connection.execute(insert(calls).from_select(["job_id", "inherited", *names], source))


def results(db: Database, job_id: str) -> dict[CallKey, CallResult]:
    """The job's stored calls, oldest first, but for those of rows that are in its output."""
    columns = calls.c[*CallKey._fields, "answer", "score", "error", "inherited", *_TOKENS]
    # Not a join, which Postgres may plan as a scan for each call if it takes the job to be small.
    its_answer = select(answers.c.row).filter_by(job_id=job_id, row=calls.c.row).scalar_subquery()
    oldest_first = (
        select(*columns).where(calls.c.job_id == job_id, its_answer.is_(None)).order_by(calls.c.id)
    )
    with db.reading() as connection:
        return {
            CallKey(
                row.model,
                row.split,
                tuple(json.loads(row.subset)),
                row.row,
                row.wording,
                row.against,
                row.sample,
                row.judge,
            ): CallResult(
                row.answer,
                row.score,
                row.error and row.error["code"],
                row.inherited,
                row.prompt_tokens,
                row.completion_tokens,
            )
            for row in connection.execute(oldest_first)
        }


def counts(db: Database, job_id: str, *, with_grades: bool) -> Counter[Split]:
    """By split, how many of its stored calls the job made itself."""
    query = select(calls.c.split, func.count()).filter_by(job_id=job_id, inherited=False)
    if not with_grades:
        query = query.filter_by(judge=False)
    with db.reading() as connection:
        found = connection.execute(query.group_by(calls.c.split))
        return Counter({row.split: row[1] for row in found})


def page(db: Database, job_id: str, window: Window) -> Page[Call]:
    return read_page(db, select(calls).where(calls.c.job_id == job_id), calls.c.id, window, _call)


def of_prompt(
    db: Database,
    job_id: str,
    split: Split,
    subset: Sequence[int],
    wording: str = "",
    row: int | None = None,
) -> list[Call]:
    """Every sample and grade of one of the job's own prompts, on one row or on all."""
    key = {"job_id": job_id, "split": split, "subset": _subset_text(subset), "wording": wording}
    query = select(calls).filter_by(**key, against=False, **({} if row is None else {"row": row}))
    query = query.where(calls.c.compared.is_(None))
    with db.reading() as connection:
        return [_call(found) for found in connection.execute(query.order_by(calls.c.id)).mappings()]


def measures(db: Database, job_id: str, model: str) -> list[Measure]:
    """Of a model's replies to the job's own prompts, without their grades."""
    query = select(*calls.c[*Measure._fields]).where(calls.c.seconds.is_not(None))
    query = query.filter_by(job_id=job_id, model=model, judge=False, against=False)
    with db.reading() as connection:
        found = connection.execute(query)
        return [Measure(row, tuple(json.loads(subset)), *rest) for row, subset, *rest in found]


def reply(db: Database, job_id: str, key: CallKey) -> str:
    """The text of a stored reply."""
    named = key._asdict() | {"job_id": job_id, "subset": _subset_text(key.subset)}
    with db.reading() as connection:
        return connection.execute(select(calls.c.reply).filter_by(**named)).scalar_one() or ""

"""The rows that the chosen prompt still gets wrong, with what the model replied."""

from collections import defaultdict
from dataclasses import dataclass

from app.store import calls, datasets, jobs
from app.store.database import Database
from app.store.paging import Window
from casebook.reading.answers import vote
from casebook.schemas.job import Call, Job
from casebook.schemas.result import Result
from casebook.schemas.task import Task
from casebook.schemas.values import Row

_ONCE_KEPT = 50
"""A result that does not say how many were wrong has at most this many mistakes."""


@dataclass(frozen=True)
class Miss:
    row: Row
    call: Call
    """The sample that won the vote, with the judge's score if there is a judge."""


@dataclass(frozen=True)
class Misses:
    count: int
    may_be_more: bool
    shown: list[Miss]


def find_misses(db: Database, job: Job, result: Result, window: Window) -> Misses:
    """Lists wrong answers: on the holdout, or without one on the top subset's validation rows."""
    task, holdout = job.spec.task, result.holdout
    part = slice(window.position(), window.position() + window.limit)
    if holdout:
        count, wording = len(holdout.mistakes), result.recipe.wording
        asked = sorted(holdout.mistakes, key=lambda mistake: mistake.row)[part]
        made = (calls.of_prompt(db, job.id, "holdout", m.subset, wording, m.row) for m in asked)
        wrong = [_deciding(task, of_row) for of_row in made if of_row]
    elif not result.subsets:
        return Misses(0, False, [])
    else:
        by_row = defaultdict(list)
        for call in calls.of_prompt(db, job.id, "validation", result.subsets[0].rows):
            by_row[call.row].append(call)
        deciding = (_deciding(task, by_row[row]) for row in sorted(by_row))
        wrong = [call for call in deciding if call.score is not None and call.score < 1]
        count, wrong = len(wrong), wrong[part]
    dataset = jobs.inputs(db, job.id).plan.dataset_of("holdout" if holdout else "validation")
    rows = datasets.rows_at(db, dataset, (call.row for call in wrong))
    may_be_more = bool(holdout and holdout.wrong is None and count == _ONCE_KEPT)
    return Misses(count, may_be_more, [Miss(rows[call.row], call) for call in wrong])


def _deciding(task: Task, of_row: list[Call]) -> Call:
    of_row = sorted(of_row, key=lambda call: call.sample)
    samples = [call for call in of_row if not (call.judge or call.error)] or of_row
    winner = samples[vote(task, [call.answer for call in samples])]
    score = next((call.score for call in of_row if call.judge), winner.score)
    return winner.model_copy(update={"score": score})

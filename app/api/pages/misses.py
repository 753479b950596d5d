"""The rows that the chosen prompt or the cascade still gets wrong, with what it answered."""

from collections import defaultdict
from dataclasses import dataclass

from app.engine.optimize.running.checkpoint import load_race
from app.store import calls, datasets, jobs
from app.store.database import Database
from app.store.paging import Window
from casebook.reading.answers import vote
from casebook.schemas.cascade import CascadeMistake
from casebook.schemas.job import Call, Job, Split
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


_UNKNOWN = Misses(0, True, [])
"""The prompt was not scored, or its job did not keep which rows it got wrong."""


def find_misses(db: Database, job: Job, result: Result, window: Window) -> Misses:
    """Lists the chosen prompt's wrong answers: on the holdout, or else on validation rows."""
    task, holdout, recipe = job.spec.task, result.holdout, result.recipe
    part = slice(window.position(), window.position() + window.limit)
    split: Split = "holdout" if holdout else "validation"
    mistakes = holdout.mistakes if holdout else load_race(db, job.id).mistakes
    if mistakes is not None:
        count, asked = len(mistakes), sorted(mistakes, key=lambda mistake: mistake.row)[part]
        made = (calls.of_prompt(db, job.id, split, m.subset, recipe.wording, m.row) for m in asked)
        wrong = [_deciding(task, of_row) for of_row in made if of_row]
    elif len(recipe.subsets) == 1 and recipe.generator != "mmr":
        by_row = defaultdict(list)
        for call in calls.of_prompt(db, job.id, split, recipe.subsets[0], recipe.wording):
            by_row[call.row].append(call)
        if not by_row:
            return _UNKNOWN
        deciding = (_deciding(task, by_row[row]) for row in sorted(by_row))
        wrong = [call for call in deciding if call.score is not None and call.score < 1]
        count, wrong = len(wrong), wrong[part]
    else:
        return _UNKNOWN
    dataset = jobs.inputs(db, job.id).plan.dataset_of(split)
    rows = datasets.rows_at(db, dataset, (call.row for call in wrong))
    may_be_more = bool(holdout and holdout.wrong is None and count == _ONCE_KEPT)
    return Misses(count, may_be_more, [Miss(rows[call.row], call) for call in wrong])


def cascade_misses(db: Database, job: Job, result: Result) -> list[tuple[CascadeMistake, Row]]:
    """The cascade's wrong answers on the holdout, each with its row."""
    if not (cascade := result.holdout and result.holdout.cascade):
        return []
    dataset = jobs.inputs(db, job.id).plan.dataset_of("holdout")
    rows = datasets.rows_at(db, dataset, (each.row for each in cascade.mistakes))
    return [(each, rows[each.row]) for each in cascade.mistakes]


def _deciding(task: Task, of_row: list[Call]) -> Call:
    # A `target_llm` may have been sent the same prompt later, to fit a cascade.
    firsts = {(call.sample, call.judge): call for call in reversed(of_row)}
    of_row = sorted(firsts.values(), key=lambda call: call.sample)
    samples = [call for call in of_row if not (call.judge or call.error)] or of_row
    winner = samples[vote(task, [call.answer for call in samples])]
    score = next((call.score for call in of_row if call.judge), winner.score)
    return winner.model_copy(update={"score": score})

"""The rows that the chosen prompt still gets wrong, with what the model replied."""

from collections import defaultdict
from dataclasses import dataclass

from app.scoring.answers import vote
from app.store import calls, datasets
from app.store.database import Database
from casebook._domain.job import Call, Job
from casebook._domain.plan import Plan, Split
from casebook._domain.result import Result
from casebook._domain.task import Task
from casebook._domain.values import Row

SHOWN = 50


@dataclass(frozen=True)
class Miss:
    row: Row
    call: Call
    """The sample that won the vote, with the judge's score if there is a judge."""


def find_misses(db: Database, job: Job, plan: Plan, result: Result) -> list[Miss]:
    """From the holdout, or without one from the rows that the top subset was scored on."""
    split: Split = "holdout" if result.holdout else "validation"
    if result.holdout:
        made = [
            call
            for mistake in result.holdout.mistakes
            for call in calls.of_prompt(
                db, job.id, split, mistake.subset, result.recipe.wording, mistake.row
            )
        ]
    else:
        made = calls.of_prompt(db, job.id, split, result.subsets[0].rows)
    by_row = defaultdict(list)
    for call in sorted(made, key=lambda call: (call.row, call.sample)):
        by_row[call.row].append(call)
    deciding = (_deciding(job.spec.task, its) for its in by_row.values())
    wrong = [call for call in deciding if call.score is not None and call.score < 1][:SHOWN]
    rows = datasets.rows_at(db, plan.dataset_of(split), (call.row for call in wrong))
    return [Miss(rows[call.row], call) for call in wrong]


def _deciding(task: Task, of_row: list[Call]) -> Call:
    samples = [call for call in of_row if not (call.judge or call.error)] or of_row
    winner = samples[vote(task, [call.answer for call in samples])]
    score = next((call.score for call in of_row if call.judge), winner.score)
    return winner.model_copy(update={"score": score})

"""Gathers what a job's report shows."""

from functools import partial

from fastapi.responses import HTMLResponse

from app.api.pages import misses
from app.api.pages.charts import SCORES, Axis, Curve
from app.api.pages.html import page
from app.evaluation.summary import BASELINE_NAMES, RIVAL_NAMES
from app.store import checkpoints, datasets, events, jobs
from app.store.database import Database
from casebook._domain.job import ACTIVE, Job
from casebook._domain.result import Result
from casebook._prompting.expected import gold, working
from casebook._prompting.fields import input_text

_ROUNDS_DRAWN = 400
_SUSPECTS_SHOWN = 50


def report_page(db: Database, tenant: str, job: Job, refresh: bool) -> HTMLResponse:
    rounds = events.rounds(db, job.id, _ROUNDS_DRAWN)
    return page(
        "report.html",
        job=job,
        dataset=datasets.get(db, tenant, job.spec.dataset),
        is_active=job.status in ACTIVE,
        refresh=refresh,
        score_curve=Curve.by_calls(rounds, "best_score", SCORES),
        gap_curve=Curve.by_calls(rounds, "gap_index", None),
        rival_names=RIVAL_NAMES,
        baseline_names=BASELINE_NAMES,
        input_of=partial(input_text, job.spec.task),
        answer_of=partial(gold, job.spec.task),
        working_of=partial(working, job.spec.task),
        **_findings(db, job),
    )


def _findings(db: Database, job: Job) -> dict[str, object]:
    result = checkpoints.bare_result(db, job.id)
    if result is None or not result.subsets:
        return {"result": None, "holdout": None}
    exemplars = [number for subset in result.subsets for number in subset.rows]
    suspects = result.suspect_rows[:_SUSPECTS_SHOWN]
    exemplars += [each.row for each in result.effects] + suspects
    return {
        "result": result,
        "holdout": result.holdout,
        "rows": checkpoints.exemplars(db, job, exemplars),
        "suspects": suspects,
        "largest_effect": max((abs(each.effect) for each in result.effects), default=0),
        "misses": misses.find_misses(db, job, jobs.inputs(db, job.id).plan, result),
        "most_misses": misses.SHOWN,
        "gains": _gain_axis(result),
    }


def _gain_axis(result: Result) -> Axis:
    baselines = result.holdout.baselines.values() if result.holdout else ()
    return Axis.covering((end for each in baselines for end in each.interval), least_span=0.1)

"""Gathers what each page shows."""

from functools import partial
from typing import Any, get_args

from fastapi.responses import HTMLResponse

from app.api.pages.charts import SCORES, Axis, Curve
from app.api.pages.commands import Commands
from app.api.pages.html import page
from app.api.pages.misses import find_misses
from app.evaluation.summary import BASELINE_NAMES, rival_names
from app.pools.exemplars import exemplars
from app.serving.exports import is_fixed
from app.store import aliases, checkpoints, datasets, events, jobs
from app.store.database import Database
from app.store.paging import Window
from casebook.prompting.expected import gold, working
from casebook.prompting.fields import input_text
from casebook.schemas.dataset import Dataset
from casebook.schemas.job import ACTIVE, FINISHED, Job, Status
from casebook.schemas.result import Result

_ROUNDS_DRAWN = 400
_SUSPECTS_SHOWN = _MISSES_SHOWN = 50


def report_page(db: Database, tenant: str, commands: Commands, refresh: bool) -> HTMLResponse:
    job = commands.job
    dataset = datasets.get(db, tenant, job.spec.dataset)
    rounds = events.rounds(db, job.id, _ROUNDS_DRAWN)
    return page(
        f"{job.kind}.html",
        job=job,
        dataset=dataset,
        is_active=job.status in ACTIVE,
        follows=job.status not in FINISHED,
        refresh=refresh,
        commands=commands,
        aliases=aliases.of_jobs(db, [job.id])[job.id],
        score_curve=Curve.by_calls(rounds, "best_score", SCORES),
        gap_curve=Curve.by_calls(rounds, "gap_index", None),
        rival_names=rival_names(job.spec),
        baseline_names=rival_names(job.spec, BASELINE_NAMES),
        **_readers(job),
        **_findings(db, job, dataset),
    )


def mistakes_page(db: Database, job: Job, window: Window) -> HTMLResponse:
    misses = find_misses(db, job, checkpoints.required_result(db, job), window)
    return page("mistakes.html", job=job, misses=misses, window=window, **_readers(job))


def _readers(job: Job) -> dict[str, Any]:
    ways = {"input_of": input_text, "answer_of": gold, "working_of": working}
    return {name: partial(read, job.spec.task) for name, read in ways.items()}


def _findings(db: Database, job: Job, dataset: Dataset) -> dict[str, Any]:
    result = checkpoints.result(db, job.id)
    if result is None:
        return {"result": None, "holdout": None}
    plan, row_count = jobs.inputs(db, job.id).plan.pool, dataset.row_count
    sample_row = result.subsets[0].rows[0] if result.subsets else plan.rows(row_count)[0]
    shown = [sample_row, *(number for subset in result.subsets for number in subset.rows)]
    suspects = result.suspect_rows[:_SUSPECTS_SHOWN]
    shown += [each.row for each in result.effects] + suspects
    raced = [each for each in result.recipes if each.score is not None]
    drawn = [each for each in raced if each.prompt_tokens is not None]
    return {
        "result": result,
        "holdout": result.holdout,
        "rows": exemplars(db, job, shown),
        "sample_row": sample_row,
        "is_fixed": is_fixed(plan.recipe(result.recipe)),
        "suspects": suspects,
        "largest_effect": max((abs(each.effect) for each in result.effects), default=0),
        "misses": find_misses(db, job, result, Window(_MISSES_SHOWN)),
        "raced": raced,
        "drawn": drawn,
        "token_curve": Curve.by_tokens(drawn),
        "gains": _gain_axis(result),
    }


def _gain_axis(result: Result) -> Axis:
    baselines = result.holdout.baselines.values() if result.holdout else ()
    return Axis.covering((end for each in baselines for end in each.interval), least_span=0.1)


def list_page(
    db: Database, tenant: str, window: Window, status: Status | None, words: str, refresh: bool
) -> HTMLResponse:
    found = jobs.page(db, tenant, window, status, words)
    used = {job.spec.dataset for job in found.data}
    return page(
        "jobs.html",
        jobs=found,
        query={
            "q": words,
            "status": status or "",
            "limit": window.limit,
            "cursor": window.cursor or "",
        },
        statuses=get_args(Status),
        aliases=aliases.of_jobs(db, [job.id for job in found.data]),
        datasets={each: datasets.get(db, tenant, each) for each in used},
        holdouts={
            job.id: result.holdout
            for job in found.data
            if job.status == "succeeded" and (result := checkpoints.result(db, job.id))
        },
        rival_names=rival_names,
        follows=True,
        refresh=refresh,
    )

"""Gathers what each page shows."""

from contextlib import suppress
from functools import partial
from typing import Any, get_args

from fastapi.responses import HTMLResponse

from app.api.pages.backlog import backlog_of
from app.api.pages.charts import SHARES, Axis, Curve
from app.api.pages.commands import Commands, Usage
from app.api.pages.html import page
from app.api.pages.listing import find_lines, waiting_for
from app.api.pages.misses import cascade_misses, find_misses
from app.api.pages.sent import sent_by
from app.api.pages.verdicts import alias_headline, headline, verdict
from app.engine.scheduling.next_steps import next_steps
from app.evaluation.advised import advised_recipe, default_recipe
from app.evaluation.summary import BASELINE_NAMES, rival_names
from app.evaluation.ways import Way, way_of
from app.pools.exemplars import exemplars
from app.serving.exports import is_fixed
from app.serving.promotion import check_promotion
from app.serving.prompts import Served
from app.store import aliases, checkpoints, datasets, events, jobs
from app.store.database import Database
from app.store.paging import Window
from casebook.errors import Conflict, NotFound
from casebook.prompting.expected import gold, working
from casebook.prompting.fields import input_text
from casebook.schemas.cascade import CASCADE, CLASSIFIER
from casebook.schemas.job import ACTIVE, FINISHED, Job, Status
from casebook.schemas.result import Result
from casebook.steps import step_of, work_done

_ROUNDS_DRAWN = 400
_SUSPECTS_SHOWN = _MISSES_SHOWN = 50


def report_page(
    db: Database, tenant: str, name: str, commands: Commands, refresh: bool
) -> HTMLResponse:
    """`name` is a job's id, or an alias. One that names a recipe gets a report on that recipe."""
    job_id, recipe_id = aliases.resolve(db, tenant, name)
    job, findings = jobs.get(db, tenant, job_id), None
    if result := checkpoints.result(db, job.id):
        served = Served(db, tenant, job, jobs.inputs(db, job.id), result)
        findings = _offer(served, name if recipe_id else None, recipe_id, commands)
        findings |= _evidence(served)
    rounds = events.rounds(db, job.id, _ROUNDS_DRAWN)
    return page(
        f"{job.kind}.html",
        job=job,
        dataset=datasets.get(db, tenant, job.spec.dataset),
        file=datasets.get(db, tenant, job.spec.given_dataset),
        source=_source(db, tenant, job),
        is_active=job.status in ACTIVE,
        step=step_of(job),
        work_done=work_done(job),
        backlog=None if job.spec.is_scored or job.status in ACTIVE else backlog_of(db, job),
        waiting=waiting_for(job),
        next_steps=next_steps(job, commands.url),
        follows=job.status not in FINISHED,
        refresh=refresh,
        commands=commands,
        aliases=aliases.of_jobs(db, [job.id])[job.id],
        score_curve=Curve.by_calls(rounds, "best_score", SHARES),
        gap_curve=Curve.by_calls(rounds, "gap_index", None),
        baseline_names=rival_names(job.spec, BASELINE_NAMES),
        **_readers(job),
        **findings or {"result": None, "holdout": None, "alias": None},
    )


def mistakes_page(db: Database, job: Job, window: Window) -> HTMLResponse:
    result = checkpoints.required_result(db, job)
    misses, holdout = find_misses(db, job, result, window), result.holdout
    return page(
        "mistakes.html", job=job, misses=misses, holdout=holdout, window=window, **_readers(job)
    )


def list_page(
    db: Database,
    tenant: str,
    window: Window,
    status: Status | None,
    words: str,
    commands: Commands,
    refresh: bool,
) -> HTMLResponse:
    lines, cursor = find_lines(db, tenant, window, status, words)
    return page(
        "jobs.html",
        lines=lines,
        next=cursor,
        query={
            "q": words,
            "status": status or "",
            "limit": window.limit,
            "cursor": window.cursor or "",
        },
        statuses=get_args(Status),
        commands=commands,
        follows=True,
        refresh=refresh,
    )


def _readers(job: Job) -> dict[str, Any]:
    ways = {"input_of": input_text, "answer_of": gold, "working_of": working}
    return {name: partial(read, job.spec.task) for name, read in ways.items()}


def _source(db: Database, tenant: str, job: Job) -> Job | None:
    """The job that this one evaluates, answers with or revises, unless it has been deleted."""
    if source_id := getattr(job.spec, job.kind, None):
        with suppress(NotFound):
            return jobs.get(db, tenant, source_id)
    return None


def _offer(
    served: Served, alias: str | None, recipe_id: str | None, commands: Commands
) -> dict[str, Any]:
    """The way to answer that the report is about: the alias's, or else the advised one."""
    job, result = served.job, served.result
    advised = advised_recipe(result)
    named = recipe_id or (advised and job.spec.alias_recipe)
    offered = named or advised
    way = way_of(job, result, offered or default_recipe(result))
    sent = sent_by(served, way)
    is_chosen = way.id == result.recipe.id
    usage = Usage(commands, job, way, sent.row, alias, _can_promote(served, way), is_chosen)
    beside = [CASCADE, result.recipe.id, CLASSIFIER] if result.cascade and not alias else []
    return {
        "alias": alias,
        "way": way,
        "ways": [way_of(job, result, each) for each in dict.fromkeys([way.id, *beside])],
        "way_of": partial(way_of, job, result),
        "headline": alias_headline(result, alias, way) if alias else headline(job, result),
        "verdict": verdict(job, result, way if offered else None, is_named=bool(named)),
        "sent": sent,
        "snippets": usage.snippets() if offered else [],
        "is_fixed": way.prompt and is_fixed(served.recipe(way.prompt.id)),
    }


def _can_promote(served: Served, way: Way) -> bool:
    try:
        check_promotion(served.db, served.tenant, served.job, way.id, None, force=False)
    except Conflict:
        return False
    return True


def _evidence(served: Served) -> dict[str, Any]:
    db, job, result = served.db, served.job, served.result
    holdout, suspects = result.holdout, result.suspect_rows[:_SUSPECTS_SHOWN]
    shown = [number for subset in result.subsets for number in subset.rows]
    shown += [each.row for each in result.effects] + suspects
    raced = [each for each in result.recipes if each.score is not None]
    drawn = [each for each in raced if each.prompt_tokens is not None]
    priced = [e for e in result.models if e.score is not None and e.cost_per_1000 is not None]
    held_out = holdout.cascade if holdout else None
    return {
        "result": result,
        "holdout": holdout,
        "rows": exemplars(db, job, shown),
        "suspects": suspects,
        "largest_effect": max((abs(each.effect) for each in result.effects), default=0),
        "misses": find_misses(db, job, result, Window(_MISSES_SHOWN)),
        "cascade_misses": cascade_misses(db, job, result),
        "raced": raced,
        "drawn": drawn,
        "token_curve": Curve.by_tokens(drawn),
        "cascade_curve": result.cascade and Curve.by_call_share(result.cascade, held_out),
        "priced": priced,
        "cost_curve": Curve.by_cost(priced) if len(priced) > 1 else None,
        "gains": _gain_axis(result),
    }


def _gain_axis(result: Result) -> Axis:
    baselines = result.holdout.baselines.values() if result.holdout else ()
    return Axis.covering((end for each in baselines for end in each.interval), least_span=0.1)

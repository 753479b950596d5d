"""`casebook eval`: a finished job's score on new rows, as a check for CI."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli import views
from app.cli.connection import Url, connect
from app.cli.follow import follow
from app.cli.job_file import Json, check_files, source
from app.cli.other_models import models_named
from app.cli.outcome import AsJson, conclude
from app.cli.run import Encoding, flag
from app.cli.scorer_process import scorer_for
from app.cli.terminal import note
from app.evaluation.advice import LEAST_SCORED, TOLERATED_LOSS
from casebook.errors import Invalid
from casebook.schemas.result import Result
from casebook.scorer import check_not_hosted

_CHECK_FAILED = 3


def evaluate(
    job: Annotated[str, typer.Argument(metavar="JOB", help="A finished job's id, or an alias.")],
    file: Annotated[
        str, typer.Argument(help="New rows with their answers: a file or a dataset's id.")
    ],
    min_score: Annotated[
        float | None, flag("0-1", "Exit with 3 if it, or its cascade, scores less.")
    ] = None,
    against: Annotated[
        str | None, flag("JOB", "Exit with 3 if it is worse than this job or alias.")
    ] = None,
    base_url: Annotated[str | None, flag("URL", "Score it on another server.")] = None,
    model: Annotated[
        list[str] | None,
        flag("NAME", "Score it on another model. Repeat it to compare them with the job's own."),
    ] = None,
    endpoint: Annotated[
        list[str] | None, flag("NAME", "The same, for a model that the operator set up.")
    ] = None,
    recipe: Annotated[str | None, flag("ID", "Score this recipe, not the chosen one.")] = None,
    metric: Annotated[
        str | None, flag("FILE.py:FUNCTION", "The job's scorer, as in `run`.", "--metric")
    ] = None,
    max_calls: Annotated[
        int | None, flag("N", "A hard cap on model calls. By default 1,000.")
    ] = None,
    group_field: Annotated[
        str | None, flag("''", "Also score new rows of the groups that the job has seen.")
    ] = None,
    name: Annotated[str | None, flag("TEXT", "A name for the evaluation.", "--name")] = None,
    encoding: Encoding = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Score a finished job on new rows, at one call a row for each model."""
    if min_score is not None and not 0 <= min_score <= 1:
        raise Invalid("invalid_field", "--min-score takes a share from 0 to 1, such as 0.85.")
    body = _given(evaluate=job, holdout=source(file, Path()), against=against, name=name)
    body |= _given(recipe=recipe, budget=_given(max_calls=max_calls) or None)
    body |= _given(task=_given(group_field=group_field) or None)
    check_files(body)
    with (
        scorer_for(metric) as scorer,
        connect(url) as client,
        client.draft(body, metric=scorer, encoding=encoding) as draft,
    ):
        if llms := models_named(
            lambda: client.job(job).spec.target, base_url, model or [], endpoint or []
        ):
            draft.body |= {"compare": llms} if len(llms) > 1 else {"target_llm": llms[0]}
        planned = draft.estimate()
        if not scorer:
            check_not_hosted(planned.spec)
        note(views.estimate(planned))
        ended = follow(client, draft.run, planned.warnings)
        conclude(ended, as_json, url=url)
        result = ended.job.result
        is_checked = min_score is not None or against
        if is_checked or not any(each.score is not None for each in result.models):
            _check(result, planned.rows["holdout"], min_score, against)


def _given(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _check(result: Result, rows: int, min_score: float | None, against: str | None) -> None:
    holdout = result.holdout
    scored = holdout.rows if holdout else 0
    if holdout is None or scored < LEAST_SCORED * rows:
        message = f"Only {scored} of the {rows} rows could be scored, which is too few to judge by."
        raise Invalid("holdout_incomplete", message)
    if against and holdout.advice is None:
        raise Invalid("holdout_incomplete", f"Too few rows could be scored with {against}.")
    scores = {"the score": holdout.selected.score}
    if holdout.cascade:
        scores["the cascade's score"] = holdout.cascade.score
    elif result.cascade and min_score is not None:
        raise Invalid("holdout_incomplete", "Too few of the cascade's calls were answered.")
    failures = [
        f"{name}, {score:.4g}, is under --min-score {min_score:g}"
        for name, score in scores.items()
        if min_score is not None and score < min_score
    ]
    advice = holdout.advice
    if advice and advice.outcome == "behind":
        failures.append("it is behind the job in --against")
    elif advice and advice.outcome == "unclear" and -advice.gain > TOLERATED_LOSS + 1e-9:
        failures.append(f"it scored {-100 * advice.gain:.0f} points under the job in --against")
    if failures:
        note(f"Failed: {', and '.join(failures)}.")
        raise typer.Exit(_CHECK_FAILED)

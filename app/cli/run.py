"""`casebook run`: from a file to advice."""

import re
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from app.cli import views
from app.cli.connection import Url, connect
from app.cli.follow import follow
from app.cli.inputs import input_row
from app.cli.job_file import Json, check_files, job_body, read_prompt
from app.cli.model_keys import keys_for
from app.cli.outcome import AsJson, conclude
from app.cli.scorer_process import names_function, scorer_for
from app.cli.terminal import note, say, say_json
from casebook import Draft
from casebook.errors import CasebookError, Invalid
from casebook.schemas.llm import LOCAL
from casebook.schemas.replies import Estimate
from casebook.schemas.task import Format, Metric

_PLACES = {
    "name": "name",
    "base_url": "llm.base_url",
    "model": "llm.model",
    "endpoint": "llm.endpoint",
    "concurrency": "llm.concurrency",
    "context_tokens": "llm.context_tokens",
    "instruction": "task.instruction",
    "input_field": "task.input_fields",
    "context_field": "task.context_fields",
    "answer_field": "task.answer_field",
    "rationale_field": "task.rationale_field",
    "group_field": "task.group_field",
    "metric": "task.metric",
    "format": "task.format",
    "rationales": "task.rationales",
    "shots": "search.shots",
    "generator": "search.generator",
    "seed": "search.seed",
    "current": "search.current",
    "other_instruction": "search.instructions",
    "exclude": "search.exclude",
    "max_loss": "search.max_loss",
    "max_calls": "budget.max_calls",
    "validation": "validation",
    "holdout": "holdout",
}
"""Where in the job's body each flag goes."""
_OF_A_SERVER = {"endpoint", "base_url", "api_key", "headers", "api", "concurrency"}


def flag(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


Encoding = Annotated[str | None, flag("NAME", "Of the data files, such as cp1251 or gbk.")]


def run(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="A data file, a dataset's id, or a job file.")],
    job: Annotated[Path | None, flag("FILE", "A job file to run on the data.")] = None,
    name: Annotated[
        str | None, flag("TEXT", "A name for the job, to find it by.", "--name")
    ] = None,
    base_url: Annotated[str | None, flag("URL", "An OpenAI-compatible server.")] = None,
    model: Annotated[str | None, flag("NAME", "The model on that server.")] = None,
    endpoint: Annotated[str | None, flag("NAME", "A model that the operator set up.")] = None,
    concurrency: Annotated[int | None, flag("N", "Calls to make at once.")] = None,
    context_tokens: Annotated[int | None, flag("N", "The model's context size.")] = None,
    instruction: Annotated[str | None, flag("TEXT", "What the model is told to do.")] = None,
    input_field: Annotated[list[str] | None, flag("NAME", "An input. Repeatable.")] = None,
    context_field: Annotated[
        list[str] | None, flag("NAME", "Shown with the input, never in an example. Repeatable.")
    ] = None,
    answer_field: Annotated[str | None, flag("NAME", "The right answer.")] = None,
    rationale_field: Annotated[str | None, flag("NAME", "A worked solution.")] = None,
    group_field: Annotated[
        str | None, flag("NAME", "Rows that share it stay in one split. '' for none.")
    ] = None,
    rationales: Annotated[str | None, flag("generate", "Have the working written.")] = None,
    teacher_model: Annotated[str | None, flag("NAME", "Writes it, on the same server.")] = None,
    metric: Annotated[
        str | None, flag("NAME", f"{', '.join(get_args(Metric))}, or FILE.py:FUNCTION.")
    ] = None,
    format: Annotated[str | None, flag("NAME", f"{' or '.join(get_args(Format))}.")] = None,
    shots: Annotated[int | None, flag("N", "Examples in a prompt.")] = None,
    generator: Annotated[
        str | None, flag("NAME", "How to pick them. By default `auto` races all.")
    ] = None,
    seed: Annotated[int | None, flag("N", "Decides the splits and the search.")] = None,
    current: Annotated[Path | None, flag("FILE", "The prompt that you use today.")] = None,
    other_instruction: Annotated[
        list[str] | None, flag("TEXT", "Another instruction to race. Repeatable.")
    ] = None,
    exclude: Annotated[str | None, flag("N,N,…", "Rows that may not be examples.")] = None,
    max_loss: Annotated[
        float | None, flag("SHARE", "The score to give up to skip calls. By default 0.005.")
    ] = None,
    max_calls: Annotated[int | None, flag("N", "A hard cap on model calls.")] = None,
    validation: Annotated[str | None, flag("N|FILE", "The rows to search on.")] = None,
    holdout: Annotated[str | None, flag("N|FILE", "The rows behind the advice.")] = None,
    estimate: Annotated[bool, typer.Option("--estimate", help="Stop after the estimate.")] = False,
    tries: Annotated[
        list[str] | None, flag("TEXT", "Print the prompt for this input. Repeatable.", "--try")
    ] = None,
    encoding: Encoding = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Find the best examples in a file, and test them.

    What is not given is inferred from the data, and flags override a job file. The model's key is
    read from CASEBOOK_LLM_API_KEY. Ctrl-C pauses the job.
    """
    flags = {
        place: value
        for each, place in _PLACES.items()
        if (value := context.params[each]) not in (None, (), [])
    }
    function = metric if names_function(metric) else None
    if function:
        flags["task.metric"] = "remote"
    if current:
        flags["search.current"] = read_prompt(current)
    if exclude:
        flags["search.exclude"] = _row_numbers(exclude)
    body = _with_model(job_body(file, job, flags), teacher_model)
    check_files(body)
    with (
        scorer_for(function) as scorer,
        connect(url) as client,
        client.draft(body, metric=scorer, encoding=encoding) as draft,
    ):
        planned = _estimate(draft)
        if estimate:
            say_json(planned) if as_json else say(views.estimate(planned))
            return
        note(views.estimate(planned))
        rows = [input_row(planned.spec.task, text) for text in tries or ()]
        conclude(follow(client, draft.run, planned.warnings), as_json, rows, url)


def _row_numbers(listed: str) -> list[int]:
    try:
        return [int(each) for each in listed.strip("[] ").replace(",", " ").split()]
    except ValueError:
        raise Invalid("invalid_field", "--exclude takes row numbers, such as 3,17,40.") from None


def _with_model(body: Json, teacher_model: str | None) -> Json:
    llm = body.get("llm") or {}
    if not (llm.keys() & {"endpoint", "base_url", "model"} or body.get("continue_from")):
        note(f"No model is named, so the small `{LOCAL}` one is used. See --base-url and --model.")
        body = body | {"llm": llm | {"endpoint": LOCAL}}
    if teacher_model:
        # A price or an output cap was meant for the other model.
        server = {
            name: value for name, value in body.get("llm", {}).items() if name in _OF_A_SERVER
        }
        body = body | {
            "teacher_llm": (body.get("teacher_llm") or server) | {"model": teacher_model}
        }
    return body | {role: body[role] | {"api_key": key} for role, key in keys_for(body).items()}


def _estimate(draft: Draft) -> Estimate:
    """Estimates the job. A refusal names the body's fields, so their flags are added to it."""
    try:
        return draft.estimate()
    except CasebookError as error:
        named = {error.param, *re.findall(r"`([\w.]+)`", error.message)}
        flags = [f"--{name.replace('_', '-')}" for name, at in _PLACES.items() if at in named]
        if flags:
            error.message += f" (See {' and '.join(flags)}.)"
        raise

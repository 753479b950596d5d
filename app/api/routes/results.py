"""A job's result, and the exports, prompts and predictions that follow from it."""

import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import Annotated, Any

from fastapi import Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import Field
from pydantic_core import to_json

from app.api.deps import Ctx, JobId, ModelClients, OwnJob, Who, router_for
from app.api.disconnects import while_connected
from app.api.examples import INPUTS, example
from app.api.tenants import in_thread_for
from app.serving import output, prompts
from app.serving.exports import export_fixed
from app.serving.exports.bundle import bundle_of
from app.serving.predictions import predict
from app.serving.sample_prompt import sample_prompt
from app.serving.target import target_of
from app.store.database import Database
from casebook.answering.answerers import Question
from casebook.bundle import Bundle
from casebook.prompting.compose import Composed
from casebook.prompting.turns import check_conversations
from casebook.schemas import limits
from casebook.schemas.llm import LlmSpec, Name
from casebook.schemas.replies import (
    ExportFormat,
    OutputFormat,
    Prediction,
    Predictions,
    Prompts,
    ServedPrompt,
)
from casebook.schemas.result import Result
from casebook.schemas.values import Row, Value

router = router_for("Results", "/v1/jobs/{job_id}")
_PIECE_BYTES = limits.MB // 4


class PromptRequest(Value):
    inputs: Annotated[
        list[Row], Field(min_length=1, max_length=limits.PROMPT_INPUTS, fail_fast=True)
    ]
    """Each with the task's input fields. Other fields are ignored."""
    generator: prompts.Choice = None
    """By default the result's own."""
    recipe: Name | None = None
    """In place of `generator`: an id among the result's `recipes`, `cascade` or `classifier`."""


class PredictionRequest(PromptRequest):
    llm: LlmSpec | None = None
    """By default the job's `target_llm`, or else its `llm`."""
    samples: Annotated[int, Field(ge=1, le=limits.SAMPLES)] | None = None
    """Replies to vote over. By default the task's."""


@router.get("/result")
def read_result(job_id: JobId, context: Ctx, who: Who) -> Result:
    """The best subsets so far and, in the end, the recipes and the advice. 409 before any."""
    return prompts.load(context.db, who.tenant, job_id).result.replace(joins={})


@router.get(
    "/export",
    response_model=dict[str, Any] | list[Any],
    responses={200: {"content": {"application/zip": {}}}},
)
def export_result(
    job_id: JobId,
    context: Ctx,
    who: Who,
    format: ExportFormat = "bundle",
    recipe: Name | None = None,
) -> Response:
    """The recipe as a file that needs no service.

    A `bundle` holds any recipe. The others hold only one whose exemplars are fixed.
    """
    served = prompts.load(context.db, who.tenant, job_id)
    recipe = recipe or served.recipe_id
    if format == "bundle":
        named = {"Content-Disposition": f'attachment; filename="{job_id}.casebook"'}
        return _in_pieces(_written(bundle_of(served, recipe)), "application/zip", named)
    return JSONResponse(export_fixed(served, format, recipe))


@router.get(
    "/output",
    response_class=Response,
    responses={200: {"content": {kind.media_type: {} for kind in output.FORMATS.values()}}},
)
def read_output(job: OwnJob, context: Ctx, who: Who, format: OutputFormat = "csv") -> Response:
    """A `predict` job's rows in order, each with `prediction`, `confidence`, `source` and `error`.

    A job that has not succeeded gives what it has. Its other rows have the error `not_answered`.
    """
    kind = output.FORMATS[format]
    named = {"Content-Disposition": f'attachment; filename="{job.id}.{format}"'}
    return _in_pieces(output.written(context.db, who.tenant, job, kind), kind.media_type, named)


def _written(bundle: Bundle) -> Iterator[bytes]:
    with tempfile.TemporaryFile() as file:
        bundle.write(file)
        file.seek(0)
        yield from iter(partial(file.read, _PIECE_BYTES), b"")


def _in_pieces(
    pieces: Iterator[bytes], kind: str, headers: dict[str, str] | None = None
) -> Response:
    """Streamed if there are several, so that a long reply is never held whole."""
    opening = list(islice(pieces, 2))
    if len(opening) == 1:
        return Response(opening[0], headers=headers, media_type=kind)
    return StreamingResponse(chain(opening, pieces), headers=headers, media_type=kind)


@router.get("/sample-prompt")
def read_sample_prompt(
    job_id: JobId, context: Ctx, who: Who, recipe: Name | None = None
) -> ServedPrompt:
    """The prompt for the first held-out input, as it was scored. 409 if the job has none."""
    return sample_prompt(prompts.load(context.db, who.tenant, job_id), recipe).served()


@router.post("/prompts", response_model=Prompts)
async def build_prompts(
    body: Annotated[PromptRequest, example(INPUTS)], job_id: JobId, context: Ctx, who: Who
) -> Response:
    """A prompt for each input, as the job scored it. Calls no model."""
    return await in_thread_for(job_id, _prompts, context.db, who.tenant, job_id, body)


def _prompts(db: Database, tenant: str, job_id: str, body: PromptRequest) -> Response:
    served = prompts.load(db, tenant, job_id)
    llm = served.job.spec.target
    return _in_pieces(_as_json(_built(served, body, llm), llm.output_fields), "application/json")


def _as_json(built: list[Composed], extra_body: dict[str, Any]) -> Iterator[bytes]:
    """`Prompts`, rendered as it is sent."""
    opening, mark, ending = to_json(Prompts(prompts=[], extra_body=extra_body)).partition(b"]")
    piece = bytearray(opening)
    for number, each in enumerate(built):
        if len(piece) > _PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
        piece += (b"," if number else b"") + to_json(each.served())
    yield bytes(piece + mark + ending)


def _built(served: prompts.Served, body: PromptRequest, llm: LlmSpec) -> list[Composed]:
    recipe = served.recipe(body.recipe, body.generator)
    check_conversations(served.job.spec.task, body.inputs)
    return served.prompts(body.inputs, llm, recipe)


@router.post("/predictions")
async def make_predictions(
    body: Annotated[PredictionRequest, example(INPUTS)],
    job_id: JobId,
    request: Request,
    context: Ctx,
    who: Who,
    clients: ModelClients,
) -> Predictions:
    """An answer for each input: by the cascade if there is one. Outside the job's budget."""
    served = await in_thread_for(job_id, prompts.load, context.db, who.tenant, job_id)
    target = target_of(context, served, body.llm, who.any_host)
    steps = await in_thread_for(job_id, _started, served, body, target.llm)
    client = await clients.get(target)
    async with while_connected(request.receive):
        return await predict(client, steps, body.samples or served.job.spec.task.samples)


def _started(
    served: prompts.Served, body: PredictionRequest, llm: LlmSpec
) -> list[Prediction | Question]:
    answerer = served.answerer(body.recipe, body.generator, llm)
    check_conversations(served.job.spec.task, body.inputs)
    return served.start(body.inputs, llm, answerer)

"""A job's result, and the exports, prompts and predictions that follow from it."""

from typing import Annotated, Any

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from app.api.deps import Ctx, JobId, ModelClients, Who, router_for
from app.api.disconnects import while_connected
from app.serving import prompts
from app.serving.exports import ExportFormat, export
from app.serving.predictions import Prediction, predict
from app.serving.target import target_of
from app.store.database import Database
from casebook._domain import limits
from casebook._domain.llm import LlmSpec, Name
from casebook._domain.prompt import Message
from casebook._domain.result import Result
from casebook._domain.values import Row, Value
from casebook._prompting.own_prompt import task_to_read
from casebook._prompting.turns import check_conversations

router = router_for("Results", "/v1/jobs/{job_id}")


class PromptRequest(Value):
    inputs: Annotated[list[Row], Field(min_length=1, max_length=limits.PROMPT_INPUTS)]
    """Each with the task's input fields. Other fields are ignored."""
    generator: prompts.Choice = None
    """By default the result's own."""
    recipe: Name | None = None
    """In place of `generator`: the id of one of the result's `recipes`."""


class PredictionRequest(PromptRequest):
    llm: LlmSpec | None = None
    """By default the job's `target_llm`, or else its `llm`."""
    samples: Annotated[int, Field(ge=1, le=limits.SAMPLES)] | None = None
    """Replies to vote over. By default the task's."""


class ServedPrompt(Value):
    messages: list[Message]
    text: str
    rows: list[int]
    """The exemplars shown, as row numbers."""


class Prompts(Value):
    prompts: list[ServedPrompt]
    extra_body: dict[str, Any] = Field(default_factory=dict, exclude_if=lambda fields: not fields)
    """The job's `tools` and `response_format`, if it has any. Send them with each prompt."""


class Predictions(Value):
    predictions: list[Prediction]


@router.get("/result")
def read_result(job_id: JobId, context: Ctx, who: Who) -> Result:
    """The best subsets so far and, in the end, the recipes and the advice. 409 before any."""
    return prompts.load(context.db, who.tenant, job_id).result


@router.get("/export")
def export_result(
    job_id: JobId, context: Ctx, who: Who, format: ExportFormat = "json", recipe: Name | None = None
) -> dict[str, Any] | list[Any]:
    """A fixed recipe's prompt, or else the top subset's, as a file that needs no Casebook."""
    served = prompts.load(context.db, who.tenant, job_id)
    spec = served.job.spec
    # A base model was scored on the text, whatever the task's format.
    as_text = spec.task.model_copy(update={"format": "text"})
    task = spec.task if spec.target.api == "chat" else as_text
    if isinstance(words := spec.search.wordings.get(served.result.entrant(recipe).wording), str):
        task = task.model_copy(update={"instruction": words})
    return export(format, task, served.result, recipe, spec.target.output_fields)


@router.post("/prompts")
async def build_prompts(body: PromptRequest, job_id: JobId, context: Ctx, who: Who) -> Prompts:
    """A prompt for each input, as the job scored it. Calls no model."""
    # As a plain function, this route would wait for a second thread to check its reply.
    return await run_in_threadpool(_prompts, context.db, who.tenant, job_id, body)


def _prompts(db: Database, tenant: str, job_id: str, body: PromptRequest) -> Prompts:
    served = prompts.load(db, tenant, job_id)
    llm = served.job.spec.target
    built = _built(served, body, llm)
    return Prompts(
        prompts=[
            ServedPrompt(messages=list(each.prompt.messages), text=each.prompt.text, rows=each.rows)
            for each in built
        ],
        extra_body=llm.output_fields,
    )


def _built(served: prompts.Served, body: PromptRequest, llm: LlmSpec) -> list[prompts.Built]:
    recipe = served.recipe(body.recipe, body.generator)
    check_conversations(served.job.spec.task, body.inputs)
    return served.prompts(body.inputs, llm, recipe)


@router.post("/predictions")
async def make_predictions(
    body: PredictionRequest,
    job_id: JobId,
    request: Request,
    context: Ctx,
    who: Who,
    clients: ModelClients,
) -> Predictions:
    """Send each input's prompt to the model and read its answer. Outside the job's budget."""
    served = await run_in_threadpool(prompts.load, context.db, who.tenant, job_id)
    target = target_of(context, served, body.llm, who.any_host)
    built = await run_in_threadpool(_built, served, body, target.llm)
    task = task_to_read(served.job.spec.task, served.recipe(body.recipe, body.generator).wording)
    client = await clients.get(target)
    async with while_connected(request.receive):
        found = await predict(client, task, body.inputs, built, body.samples or task.samples)
    return Predictions(predictions=found)

"""A job's result, and the prompts and predictions that follow from it."""

from typing import Annotated

from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from app.api.deps import Ctx, OwnJob, Who, router_for
from app.domain import limits
from app.domain.llm import LlmSpec
from app.domain.prompt import Message
from app.domain.result import Result
from app.domain.values import Row, Value
from app.serving import prompts
from app.serving.predictions import Prediction, predict
from app.serving.target import target_of

router = router_for("Results", "/v1/jobs/{job_id}")


class PromptRequest(Value):
    inputs: Annotated[list[Row], Field(min_length=1, max_length=limits.PROMPT_INPUTS)]
    """Each with the task's input fields. Other fields are ignored."""
    generator: prompts.Choice = None
    """By default the result's own."""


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


class Predictions(Value):
    predictions: list[Prediction]


@router.get("/result")
def read_result(job: OwnJob, context: Ctx) -> Result:
    """The best subsets so far and, once the job has succeeded, the verdict. 409 before any."""
    return prompts.load(context.db, job).result


@router.post("/prompts")
def build_prompts(body: PromptRequest, job: OwnJob, context: Ctx) -> Prompts:
    """A prompt for each input, as the job scored it. Calls no model."""
    built = prompts.load(context.db, job).prompts(body.inputs, job.spec.target, body.generator)
    return Prompts(
        prompts=[
            ServedPrompt(messages=list(each.prompt.messages), text=each.prompt.text, rows=each.rows)
            for each in built
        ]
    )


@router.post("/predictions")
async def make_predictions(
    body: PredictionRequest, job: OwnJob, context: Ctx, who: Who
) -> Predictions:
    """Send each input's prompt to the model and read its answer. Outside the job's budget."""
    served = await run_in_threadpool(prompts.load, context.db, job)
    target = target_of(context, served, body.llm, who.any_host)
    built = await run_in_threadpool(served.prompts, body.inputs, target.llm, body.generator)
    task = job.spec.task
    samples = body.samples or task.samples
    return Predictions(
        predictions=await predict(context.settings, task, target, body.inputs, built, samples)
    )

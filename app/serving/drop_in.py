"""Answers a chat request with a result's prompt, on the result's model.

A request that is passed on is not retried here: OpenAI's clients do that themselves.
"""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import httpx

from app.datasets.inference.leaks import overlap
from app.models.language_model import CallFailed, Fault, Reply
from app.models.openai import OpenAIModel
from app.models.refusals import refuses_system_role
from app.models.retry import with_retries
from app.serving import prompts
from app.serving.chat import ChatRequest
from app.serving.chat_replies import (
    as_completion,
    as_events,
    reply_headers,
    shaping_fields,
    stopped_at,
    unused_options,
)
from app.serving.clients import Client
from app.serving.labelling import Labelling, why_model_is_needed
from app.serving.target import Target, target_of
from app.store.context import Context
from casebook.errors import Invalid
from casebook.prompting.compose import Composed
from casebook.prompting.conversation import check_turns
from casebook.prompting.dialect import CAP_FIELDS, EFFORT, SYSTEM_ROLE, Body, fold_system
from casebook.prompting.query import Query
from casebook.prompting.wordings import TASK_INSTRUCTION
from casebook.schemas.cascade import CASCADE, CLASSIFIER
from casebook.schemas.llm import LlmSpec, is_structured
from casebook.schemas.prompt import STRUCTURED_TOKENS, Prompt
from casebook.schemas.values import Row

_OF_SETTINGS = (400, 422, 500)
"""The statuses with which servers refuse a field or the system role."""
_OF_PLAIN_MODELS = ("temperature", "stop", *CAP_FIELDS)
"""The parameters that `local` and a base model take."""


def prepare(
    context: Context, tenant: str, any_host: bool, request: ChatRequest
) -> "Exchange | Labelling":
    """Works out how the request is answered.

    Reads the database and may embed, so call it off the event loop.
    """
    served = prompts.load(context.db, tenant, request.model)
    target, task = target_of(context, served, None, any_host), served.job.spec.task
    query = request.query(task)
    unused = [name for name in query if not any(overlap(name, f) for f in task.given_fields)]
    if served.recipe_id in (CASCADE, CLASSIFIER):
        answerer = served.answerer(None)
        wording = answerer.recipe.wording if answerer.recipe else TASK_INSTRUCTION
        instructions = [*TASK_INSTRUCTION.instructions(task), *wording.instructions(task)]
        if (brought := why_model_is_needed(request, instructions)) is None:
            [step] = served.start([query], target.llm, answerer)
            unused += unused_options(request.options)
            return Labelling(request, target, step, task.samples, unused)
        if answerer.recipe is None:
            message = (
                f"The request has {brought}, but {request.model!r} serves the recipe `classifier`, "
                "which reads the input alone and gives one label. Remove that, or serve `cascade` "
                "or a prompt."
            )
            raise Invalid("needs_model", message, "model")
    return Exchange.of(context, served, target, request, query, unused)


@dataclass(frozen=True)
class Exchange:
    """A request that goes to the model, whose own reply the caller gets."""

    request: ChatRequest
    target: Target
    asked: Composed
    prompt: Prompt
    """`asked`, rendered."""
    options: Body
    """The caller's parameters, but for those that the operator has fixed."""
    later_turns: list[Body]
    unused: list[str]
    """The names of the fields and parameters that the model does not get."""

    @classmethod
    def of(
        cls,
        context: Context,
        served: prompts.Served,
        target: Target,
        request: ChatRequest,
        query: Row,
        unused: list[str],
    ) -> Self:
        named = context.settings.endpoints.get(target.llm.endpoint or "")
        options = request.options | (named.extra_body if named else {})
        cap = request.cap or target.llm.max_output_tokens
        capped = target.llm.model_copy(update={"max_output_tokens": cap})
        task, recipe = served.job.spec.task, served.recipe(None)
        later_turns = request.later_turns(task)
        caller = request.around_input(task, recipe.wording.instructions(task))
        if is_plain := capped.is_base_model or not (named or capped).base_url:
            _check_plain(request, later_turns)
            target = replace(target, llm=capped)
            unused = unused + unused_options(request.options, _OF_PLAIN_MODELS)
        if caller.earlier and (is_plain or task.format == "text"):
            check_turns(request.turns, "messages")  # an image cannot be written as text
        [asked] = served.prompts([query], capped, recipe, caller)
        return cls(request, target, asked, asked.prompt, options, later_turns, unused)

    @property
    def headers(self) -> dict[str, str]:
        return reply_headers(self.target.job_id, self.asked.rows, "model", self.unused)

    async def reply(self, client: Client) -> AsyncGenerator[str]:
        """The body for the caller: a stream event by event, anything else in one piece."""
        model, with_usage = client.model, self.request.wants_usage
        if isinstance(model, OpenAIModel) and not client.llm.is_base_model:
            async with self._forwarded(client, model) as response:
                if "event-stream" in response.headers["Content-Type"]:
                    async for piece in model.relay(response, with_usage):
                        yield piece
                    return
                whole = "".join([piece async for piece in model.relay(response)])
        else:
            temperature = self.request.temperature
            reply = stopped_at(await _complete(client, self.prompt, temperature), self.request.stop)
            whole = json.dumps(as_completion(reply, client.llm.model or self.request.model))
        if self.request.stream:
            whole = as_events(json.loads(whole, strict=False), with_usage)
        yield whole

    @asynccontextmanager
    async def _forwarded(self, client: Client, model: OpenAIModel) -> AsyncIterator[httpx.Response]:
        is_capped = any(self.options.get(name) for name in CAP_FIELDS)
        prompt = None if is_capped or _needs_own_cap(self.request.options) else self.prompt
        async with AsyncExitStack() as stack:

            async def send(body: Callable[[OpenAIModel], Body]) -> httpx.Response:
                async with AsyncExitStack() as attempt:
                    await attempt.enter_async_context(client.within_limits())
                    sent = await attempt.enter_async_context(model.forward(body(model), prompt))
                    stack.push_async_exit(attempt.pop_all())
                    return sent

            try:
                response = await with_retries(partial(send, self._body), 0, [Fault.ADAPTED])
            except CallFailed as failure:
                if failure.status not in _OF_SETTINGS:
                    raise
                own = replace(self.asked, query=Query(self.asked.query.row)).prompt
                # A job that sent no system message has not learnt whether its server takes one.
                is_role_new = _has_system(self.prompt) and not _has_system(own)
                minds_role = is_role_new and refuses_system_role(failure.message)
                if client.knows_dialect and not minds_role:
                    raise
                if not client.knows_dialect:
                    # With nothing of the caller's but the input, so that it learns nothing wrong.
                    await _complete(client, own)
                response = await send(self._without_system_role if minds_role else self._body)
            yield response

    def _without_system_role(self, model: OpenAIModel) -> Body:
        body = self._body(model)
        return body | {"messages": fold_system(body["messages"])}

    def _body(self, model: OpenAIModel) -> Body:
        body = model.body_for(self.prompt, self.target.llm.temperature_for(1))
        body["messages"] = [*body["messages"], *self.later_turns]
        dropped = list(CAP_FIELDS) if self.request.cap else []
        if _needs_own_cap(self.request.options):
            dropped += _unfit_for(self.request.options, self.target.llm)
        return body | dict.fromkeys(dropped) | self.options


async def _complete(client: Client, prompt: Prompt, temperature: float | None = None) -> Reply:
    if temperature is None:
        temperature = client.llm.temperature_for(1)
    attempt = partial(client.model.complete, prompt, temperature)
    return await with_retries(partial(client.send, attempt), 0, [Fault.ADAPTED])


def _has_system(prompt: Prompt) -> bool:
    return prompt.messages[0]["role"] == SYSTEM_ROLE


def _needs_own_cap(options: Body) -> bool:
    """Whether a caller's options ask for a longer reply than the job's cap was chosen for."""
    return is_structured(options) or options.get(EFFORT) not in (None, "none")


def _unfit_for(options: Body, llm: LlmSpec) -> list[str]:
    """The job's settings that were not meant for a caller's tools, schema or reasoning."""
    own = llm.extra_body
    stated = next(filter(None, [*map(own.get, CAP_FIELDS), llm.max_output_tokens]), None)
    cap_fits = isinstance(stated, int) and (is_structured(own) or stated >= STRUCTURED_TOKENS)
    unfit = ["stop"] if cap_fits else ["stop", *CAP_FIELDS]
    has_other_tools = options.get("tools") not in (None, own.get("tools"))
    return [*unfit, "tool_choice"] if has_other_tools else unfit


def _check_plain(request: ChatRequest, later_turns: list[Body]) -> None:
    """Refuse what a model that only continues a prompt would silently get wrong."""
    why = "This result's model is `local` or a base model, which takes no"
    for name in shaping_fields(request.options):
        raise Invalid("unsupported_parameter", f"{why} `{name}`. Remove it.", name)
    if later_turns:
        message = f"{why} turns after the last user message. Remove them."
        raise Invalid("unsupported_parameter", message, "messages")

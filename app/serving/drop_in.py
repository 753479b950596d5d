"""Answers a chat request with a result's prompt, on the result's model.

Nothing that may pass is retried here: OpenAI's clients do that themselves.
"""

import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import httpx

from app.models.language_model import CallFailed, Fault, Reply
from app.models.openai import OpenAIModel
from app.models.retry import with_retries
from app.serving import prompts
from app.serving.chat import ChatRequest
from app.serving.chat_replies import as_completion, as_events, stopped_at
from app.serving.clients import Client
from app.serving.target import Target, target_of
from app.store import aliases
from app.store.context import Context
from casebook.errors import Invalid
from casebook.prompting.dialect import CAP_FIELDS, EFFORT, Body
from casebook.schemas.llm import LlmSpec, is_structured
from casebook.schemas.prompt import STRUCTURED_TOKENS, Prompt
from casebook.schemas.values import Subset

_OF_SETTINGS = (400, 422, 500)
"""The statuses with which servers refuse a field or the system role."""
_ONLY_FOR_CHAT = {
    "tools": [],
    "functions": [],
    "n": 1,
    "logprobs": False,
    "response_format": {"type": "text"},
}
"""Fields that change a reply's shape, each with the value that does not."""


@dataclass(frozen=True)
class Exchange:
    request: ChatRequest
    target: Target
    prompt: Prompt
    rows: Subset
    """The exemplars that it shows."""
    options: Body
    """The caller's parameters, but for those that the operator has fixed."""
    later_turns: list[Body]

    @classmethod
    def prepare(cls, context: Context, tenant: str, any_host: bool, request: ChatRequest) -> Self:
        """Builds the model's request.

        Reads the database and may embed, so call it off the event loop.
        """
        job_id, recipe_id = aliases.resolve(context.db, tenant, request.model)
        served = prompts.load(context.db, tenant, job_id)
        target = target_of(context, served, None, any_host)
        named = context.settings.endpoints.get(target.llm.endpoint or "")
        options = request.options | (named.extra_body if named else {})

        cap = request.cap or target.llm.max_output_tokens
        capped = target.llm.model_copy(update={"max_output_tokens": cap})
        task = served.job.spec.task
        query, later_turns = request.query(task), request.later_turns(task)
        (built,) = served.prompts([query], capped, served.recipe(recipe_id))
        if capped.is_base_model or not (named or capped).base_url:
            _check_plain(request, later_turns)
            target = replace(target, llm=capped)
        return cls(request, target, built.prompt, built.rows, options, later_turns)

    async def reply(self, client: Client) -> AsyncGenerator[str]:
        """The body for the caller: a stream event by event, anything else in one piece."""
        model = client.model
        with_usage = (self.request.stream_options or {}).get("include_usage", False)
        if isinstance(model, OpenAIModel) and not client.llm.is_base_model:
            async with self._forwarded(client, model) as response:
                if "event-stream" in response.headers["Content-Type"]:
                    async for piece in model.relay(response, with_usage):
                        yield piece
                    return
                whole = "".join([piece async for piece in model.relay(response)])
        else:
            reply = stopped_at(await self._complete(client), self.request.stop)
            whole = json.dumps(as_completion(reply, client.llm.model or self.request.model))
        if self.request.stream:
            whole = as_events(json.loads(whole, strict=False), with_usage)
        yield whole

    @asynccontextmanager
    async def _forwarded(self, client: Client, model: OpenAIModel) -> AsyncIterator[httpx.Response]:
        is_capped = any(self.options.get(name) for name in CAP_FIELDS)
        prompt = None if is_capped or _needs_own_cap(self.request.options) else self.prompt
        async with AsyncExitStack() as stack:

            async def send() -> httpx.Response:
                async with AsyncExitStack() as attempt:
                    await attempt.enter_async_context(client.within_limits())
                    sent = await attempt.enter_async_context(
                        model.forward(self._body(model), prompt)
                    )
                    stack.push_async_exit(attempt.pop_all())
                    return sent

            try:
                response = await with_retries(send, 0, [Fault.ADAPTED])
            except CallFailed as failure:
                if client.knows_dialect or failure.status not in _OF_SETTINGS:
                    raise
                # A call with none of the caller's parameters, so that they teach it nothing wrong.
                await self._complete(client, as_in_job=True)
                response = await send()
            yield response

    def _body(self, model: OpenAIModel) -> Body:
        body = model.body_for(self.prompt, self.target.llm.temperature_for(1))
        body["messages"] = [*body["messages"], *self.later_turns]
        dropped = list(CAP_FIELDS) if self.request.cap else []
        if _needs_own_cap(self.request.options):
            dropped += _unfit_for(self.request.options, self.target.llm)
        return body | dict.fromkeys(dropped) | self.options

    async def _complete(self, client: Client, as_in_job: bool = False) -> Reply:
        temperature = self.request.temperature
        if temperature is None or as_in_job:
            temperature = client.llm.temperature_for(1)
        attempt = partial(client.model.complete, self.prompt, temperature)
        return await with_retries(partial(client.send, attempt), 0, [Fault.ADAPTED])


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
    options = request.options
    for name, harmless in _ONLY_FOR_CHAT.items():
        if options.get(name, harmless) != harmless:
            raise Invalid("unsupported_parameter", f"{why} `{name}`. Remove it.", name)
    if later_turns:
        message = f"{why} turns after the last user message. Remove them."
        raise Invalid("unsupported_parameter", message, "messages")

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

from app.domain.errors import Invalid
from app.domain.prompt import Reply
from app.models.dialect import CAP_FIELDS, Body
from app.models.language_model import CallFailed, Fault
from app.models.openai import OpenAIModel
from app.models.retry import with_retries
from app.serving import catalogue, prompts
from app.serving.chat import ChatRequest
from app.serving.chat_replies import as_completion, as_events, stopped_at
from app.serving.clients import Client
from app.serving.prompts import Built
from app.serving.target import Target, target_of
from app.store.context import Context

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
    built: Built
    options: Body
    """The caller's parameters, but for those that the operator has fixed."""

    @classmethod
    def prepare(cls, context: Context, tenant: str, any_host: bool, request: ChatRequest) -> Self:
        """Reads the database and may embed, so call it off the event loop."""
        job_id, recipe_id = catalogue.behind(context.db, tenant, request.model)
        served = prompts.load(context.db, tenant, job_id)
        target = target_of(context, served, None, any_host)
        named = context.settings.endpoints.get(target.llm.endpoint or "")
        options = request.options | (named.extra_body if named else {})

        cap = request.cap or target.llm.max_output_tokens
        capped = target.llm.model_copy(update={"max_output_tokens": cap})
        query = request.query(served.job.spec.task)
        (built,) = served.prompts([query], capped, served.recipe(recipe_id))
        if capped.api != "chat" or not (named or capped).base_url:
            _check_plain(request)
            target = replace(target, llm=capped)
        return cls(request, target, built, options)

    async def reply(self, client: Client) -> AsyncGenerator[str]:
        """The body for the caller: a stream event by event, anything else in one piece."""
        model = client.model
        if isinstance(model, OpenAIModel) and client.llm.api == "chat":
            async with self._forwarded(client, model) as response:
                if "event-stream" in response.headers["Content-Type"]:
                    async for piece in model.relay(response):
                        yield piece
                    return
                whole = "".join([piece async for piece in model.relay(response)])
        else:
            reply = stopped_at(await self._complete(client), self.request.stop)
            whole = json.dumps(as_completion(reply, client.llm.model or self.request.model))
        if self.request.stream:
            with_usage = (self.request.stream_options or {}).get("include_usage", False)
            whole = as_events(json.loads(whole, strict=False), with_usage)
        yield whole

    @asynccontextmanager
    async def _forwarded(self, client: Client, model: OpenAIModel) -> AsyncIterator[httpx.Response]:
        is_capped_by_us = not any(self.options.get(name) for name in CAP_FIELDS)
        prompt = self.built.prompt if is_capped_by_us else None
        async with AsyncExitStack() as stack:

            async def send() -> httpx.Response:
                return await stack.enter_async_context(model.forward(self._body(model), prompt))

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
        body = model.body_for(self.built.prompt, self.target.llm.temperature_for(1))
        body["messages"] = [*body["messages"], *self.request.later_turns]
        if self.request.cap:
            body |= dict.fromkeys(CAP_FIELDS)
        return body | self.options

    async def _complete(self, client: Client, as_in_job: bool = False) -> Reply:
        temperature = self.request.temperature
        if temperature is None or as_in_job:
            temperature = client.llm.temperature_for(1)
        attempt = partial(client.model.complete, self.built.prompt, temperature)
        return await client.persist(attempt, [Fault.ADAPTED])


def _check_plain(request: ChatRequest) -> None:
    """Refuse what a model that only continues a prompt would silently get wrong."""
    why = "This result's model is `local` or a base model, which takes no"
    options = request.options
    for name, harmless in _ONLY_FOR_CHAT.items():
        if options.get(name, harmless) != harmless:
            raise Invalid("unsupported_parameter", f"{why} `{name}`. Remove it.", name)
    if request.later_turns:
        message = f"{why} turns after the last user message. Remove them."
        raise Invalid("unsupported_parameter", message, "messages")

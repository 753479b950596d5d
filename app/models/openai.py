"""The client for OpenAI-compatible servers. It makes one attempt a call, and never waits."""

import asyncio
import json
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from typing import Any

import httpx

from app.domain.llm import LlmSpec
from app.domain.prompt import Prompt, Reply, estimate_tokens
from app.models.address import check_address, host_fields, proxy_for, request_headers, route_url
from app.models.completion import Completion, read_completion
from app.models.connections import Connections, read_body
from app.models.dialect import CAP_FIELDS, SYSTEM_ROLE, THINKING_CAPS, Body, Dialect
from app.models.events import data_of, read_events
from app.models.language_model import CallFailed, Fault
from app.models.refusals import Refusal, find_refusal
from app.models.scrubber import Scrubber

_CONNECT_SECONDS = 10
_MOST_STOPS = 4
_CURES = {
    Fault.KEY: "Check `llm.api_key`.",
    Fault.CREDIT: "Add credit, or give another `llm.api_key`.",
    Fault.SETTINGS: "Check `llm.base_url`, `llm.model` and `llm.api`.",
    Fault.OVERFLOW: "Lower `search.shots` or `llm.max_output_tokens`, or use a longer context.",
}


class OpenAIModel:
    """Belongs to one event loop. Raises `Invalid` if no request could be made from `llm`."""

    def __init__(self, llm: LlmSpec, dialect: Dialect | None = None) -> None:
        check_address(llm)
        self.dialect = dialect or Dialect()
        self._llm = llm
        self._url = route_url(llm, llm.api)
        self._headers = request_headers(llm, self._url)
        self._scrubber = Scrubber(llm)
        self._connections = Connections(proxy_for(self._url))
        self._fixed_cap = _cap_in(llm.extra_body) or llm.max_output_tokens

    async def complete(self, prompt: Prompt, temperature: float) -> Reply:
        chat = self._llm.api == "chat"
        text = "\n".join(turn["content"] for turn in prompt.messages) if chat else prompt.text
        room = self._room_for_reply(prompt, text)
        body = self._body(prompt, temperature, room)
        with self._transport_faults():
            async with (
                asyncio.timeout(self._llm.timeout),
                self._connections.send(self._request(self._url, body)) as response,
            ):
                content = await read_body(response)
        document, said = _parse(content)
        if refusal := find_refusal(response, document, said):
            raise self._refused(refusal, response, body)
        completion = read_completion(document)
        if completion is None:
            raise self._not_a_completion(document, said)
        if completion.thought_untagged:
            self.dialect = self.dialect.model_copy(update={"thinks_untagged": True})
        stops = prompt.stop if prompt.format == "text" or not chat else ()
        reply = completion.reply(text, stops, self.dialect.thinks_untagged)
        self._check_finished(completion, reply, body, room)
        return replace(reply, text=self._scrubber.answer(reply.text))

    @asynccontextmanager
    async def forward(self, body: Body) -> AsyncIterator[httpx.Response]:
        """Post a caller's own chat request, and yield the reply unread. Raises `CallFailed`.

        `llm.timeout` bounds a plain reply in all, and each silence of a stream.
        """
        asked = {**host_fields(self._url), **self._llm.extra_body, **body, "model": self._llm.model}
        request = self._request(route_url(self._llm, "chat"), self.dialect.translate(asked))
        with self._transport_faults():
            async with AsyncExitStack() as stack:
                async with asyncio.timeout(self._llm.timeout):
                    response = await stack.enter_async_context(self._connections.send(request))
                    streamed = "event-stream" in response.headers.get("Content-Type", "")
                    if not (streamed and response.is_success and body.get("stream")):
                        response = await self._checked(response)
                yield response

    async def relay(self, response: httpx.Response) -> AsyncIterator[str]:
        """A forwarded reply without secrets: a stream event by event, raising any error in it."""
        async for event in read_events(response):
            if b'"error"' in event:
                document, said = _parse(data_of(event))
                if refusal := find_refusal(response, document, said):
                    raise self._failure(refusal, response, refusal.fault, cure="")
            yield self._scrubber.answer(event.decode("utf-8-sig", errors="replace"))

    def body_for(self, prompt: Prompt, temperature: float) -> Body:
        """The chat request that `complete` would send."""
        text = "\n".join(turn["content"] for turn in prompt.messages)
        return self._body(prompt, temperature, self._room_for_reply(prompt, text))

    async def aclose(self) -> None:
        await self._connections.aclose()

    def _room_for_reply(self, prompt: Prompt, text: str) -> int | None:
        """The tokens that the context leaves after the prompt, if its size is known."""
        if self._llm.context_tokens is None:
            return None
        read, needed = estimate_tokens(text), self._fixed_cap or prompt.reply_tokens
        if read + needed > self._llm.context_tokens:
            message = (
                f"A prompt of about {read} tokens and a reply of {needed} do not fit "
                f"`llm.context_tokens` ({self._llm.context_tokens}). {_CURES[Fault.OVERFLOW]}"
            )
            raise CallFailed(Fault.OVERFLOW, message, billed=False)
        return self._llm.context_tokens - read

    def _body(self, prompt: Prompt, temperature: float, room: int | None) -> Body:
        body = {"model": self._llm.model, "temperature": temperature, **host_fields(self._url)}
        if self._llm.api == "chat":
            # No `stop`: a chat model ends its own turn, and a stop could cut its thinking short.
            body["messages"] = prompt.messages
        else:
            body |= {"prompt": prompt.text, "stop": prompt.stop[:_MOST_STOPS] or None}
        if not _cap_in(self._llm.extra_body):
            cap = self._fixed_cap or max(prompt.reply_tokens, self.dialect.output_cap)
            body["max_tokens"] = min(cap, room or cap)
        merged = self.dialect.translate(body) | self._llm.extra_body
        return {name: value for name, value in merged.items() if value is not None}

    def _request(self, url: httpx.URL, body: Body) -> httpx.Request:
        # Connecting gives up before the deadline does, so that such a call is known to be unsent.
        connect = min(_CONNECT_SECONDS, self._llm.timeout / 2)
        return httpx.Request(
            "POST",
            url,
            headers=self._headers,
            content=json.dumps(body).encode(),
            extensions={"timeout": {"connect": connect, "read": self._llm.timeout}},
        )

    @contextmanager
    def _transport_faults(self) -> Iterator[None]:
        # `from None` throughout: the cause may quote a header, and tracebacks are logged.
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            cause = self._scrubber.quote(str(error)) or "no answer"
            fault = Fault.SETTINGS if cause.startswith("[SSL") else Fault.UNAVAILABLE
            message = (
                f"Could not connect to {self._url.netloc.decode()} ({cause}). "
                "Check `llm.base_url`, and that the server is up."
            )
            raise CallFailed(fault, message, billed=False) from None
        except (TimeoutError, httpx.TimeoutException):
            message = (
                f"The endpoint did not answer within {self._llm.timeout:g} s. "
                "Raise `llm.timeout`, or lower `llm.concurrency`."
            )
            raise CallFailed(Fault.UNAVAILABLE, message, billed=True) from None
        except (httpx.RequestError, OSError, zlib.error) as error:
            cause = self._scrubber.quote(str(error)) or "connection lost"
            message = f"The endpoint's reply broke off ({cause})."
            raise CallFailed(Fault.UNAVAILABLE, message, billed=True) from None

    async def _checked(self, response: httpx.Response) -> httpx.Response:
        """A fresh copy of a plain reply, once it is known to be a completion."""
        content = await read_body(response)
        document, said = _parse(content)
        if refusal := find_refusal(response, document, said):
            raise self._failure(refusal, response, refusal.fault, cure="")
        if read_completion(document) is None:
            raise self._not_a_completion(document, said)
        headers = {"Content-Type": "application/json"}
        stream = httpx.ByteStream(content)
        return httpx.Response(200, headers=headers, stream=stream, request=response.request)

    def _refused(self, refusal: Refusal, response: httpx.Response, sent: Body) -> CallFailed:
        """Adapt if we can. Judges by what this call sent: others may have adapted meanwhile."""
        fault = refusal.fault
        unwanted = self._unwanted(refusal, sent)
        if not unwanted:
            return self._failure(refusal, response, fault, _CURES.get(fault, ""))
        for name in unwanted:
            if setting := self._setting_behind(name, refusal):
                cure = f"Change or remove `{setting}`."
                return self._failure(refusal, response, Fault.SETTINGS, cure)
        self.dialect = self.dialect.without(*unwanted)
        return self._failure(refusal, response, Fault.ADAPTED, f"Going on without `{unwanted[0]}`.")

    def _unwanted(self, refusal: Refusal, sent: Body) -> list[str]:
        cap = _cap_in(sent)
        if refusal.fault is Fault.OVERFLOW:
            # The cap that we raised may be what overflows. The server's own limit cannot.
            raised = not self._fixed_cap and cap in THINKING_CAPS
            named = any(map(refusal.mentions, (*CAP_FIELDS, "max_new_tokens", "completion")))
            return list(CAP_FIELDS) if raised and named else []
        roles = (turn["role"] for turn in sent.get("messages", ()))
        if refusal.minds_system_role and SYSTEM_ROLE in roles:
            return [SYSTEM_ROLE]
        if refusal.fault is not Fault.SETTINGS:
            return []
        return refusal.blamed(name for name in sent if name not in ("model", "messages", "prompt"))

    def _setting_behind(self, name: str, refusal: Refusal) -> str | None:
        """The caller's setting that would be lost without the field `name`, if any."""
        if name in self._llm.extra_body:
            return f"llm.extra_body.{name}"
        if name == "temperature" and self._llm.temperature is not None:
            return "llm.temperature"
        renaming_helps = name == CAP_FIELDS[0] and not refusal.out_of_range
        if name in CAP_FIELDS and self._llm.max_output_tokens and not renaming_helps:
            return "llm.max_output_tokens"
        return None

    def _failure(
        self, refusal: Refusal, response: httpx.Response, fault: Fault, cure: str
    ) -> CallFailed:
        said = self._scrubber.quote(refusal.message)
        if response.is_redirect:
            said = f"a redirect to {self._scrubber.quote(response.headers.get('Location', '?'))}"
            cure = "Redirects are not followed: set `llm.base_url` to the final address."
        return CallFailed(
            fault,
            f'The endpoint answered {refusal.status}: "{said}" {cure}'.rstrip(),
            billed=not response.is_client_error,
            retry_after=refusal.retry_after,
            status=refusal.status,
        )

    def _not_a_completion(self, document: Any, said: str) -> CallFailed:
        message = f'The endpoint\'s reply is not a completion: "{self._scrubber.quote(said)}"'
        garbled = document is None and said.lstrip()[:1] in ("", "{")
        if garbled or (isinstance(document, dict) and "choices" in document):
            return CallFailed(Fault.UNAVAILABLE, message, billed=True)
        return CallFailed(Fault.SETTINGS, f"{message} {_CURES[Fault.SETTINGS]}", billed=True)

    def _check_finished(
        self, completion: Completion, reply: Reply, sent: Body, room: int | None
    ) -> None:
        """Raise if the model never got to give its answer, which must not count as a wrong one."""
        cap = _cap_in(sent)
        higher = next((step for step in THINKING_CAPS if cap and step > cap), None)
        starved = reply.cut_off and (completion.thought or not reply.text)
        our_stops = "stop" in sent and "stop" not in self._llm.extra_body
        if completion.finish_reason == "content_filter":
            fault, message = Fault.FILTERED, "The endpoint's content filter blocked the reply."
        elif completion.finish_reason == "error":
            fault, message = Fault.UNAVAILABLE, "The endpoint failed partway through its reply."
        elif starved and higher and not self._fixed_cap and cap != room:
            self.dialect = self.dialect.with_cap(higher)
            fault, message = Fault.ADAPTED, f"The model thinks first. Allowing it {higher} tokens."
        elif starved and not reply.text:
            setting = "context_tokens" if cap and cap == room else "max_output_tokens"
            fault = Fault.OUTPUT_CAP
            message = (
                f"The output cap of {cap or reply.completion_tokens} tokens ran out before any "
                f"answer. Raise `llm.{setting}`, or turn thinking down through `llm.extra_body`."
            )
        elif our_stops and completion.still_thinking(self.dialect.thinks_untagged):
            self.dialect = self.dialect.without("stop")
            fault, message = Fault.ADAPTED, "A stop cut the thinking short. Going on without it."
        else:
            return
        raise CallFailed(
            fault,
            message,
            billed=True,
            prompt_tokens=reply.prompt_tokens,
            completion_tokens=reply.completion_tokens,
        )


def _cap_in(body: Body) -> int | None:
    return next((cap for name in CAP_FIELDS if isinstance(cap := body.get(name), int)), None)


def _parse(content: bytes) -> tuple[Any, str]:
    """A body as JSON (None if it is not), and as text."""
    text = content.decode("utf-8-sig", errors="replace")
    try:
        return json.loads(text, strict=False), text
    except (ValueError, RecursionError):
        return None, text

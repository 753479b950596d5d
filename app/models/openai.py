"""The client for OpenAI-compatible servers. It makes one attempt a call, and never waits."""

import asyncio
import json
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import Any

import httpx

from app.models.address import check_address, host_fields, proxy_for, request_headers, route_url
from app.models.completion import Completion, read_completion
from app.models.connections import Connections, read_body
from app.models.events import data_of, read_events
from app.models.language_model import CallFailed, Fault, Reply, has_answered
from app.models.output_cap import THINKING_CAPS, CapSearch, OutputCaps
from app.models.refusals import Refusal, find_refusal
from app.models.remedies import Add, Advise, Drop, Refused, Remedy
from app.models.responses_api import ChatChunks, as_chat_reply
from app.models.scrubber import Scrubber
from casebook.prompting.apis import ResponsesApi, api_of
from casebook.prompting.dialect import (
    CAP_FIELDS,
    Body,
    Dialect,
    cap_in,
    extra_body,
)
from casebook.prompting.tool_turns import said_in
from casebook.reading.reply_text import stops_for, storable
from casebook.schemas.llm import LlmSpec, is_structured
from casebook.schemas.prompt import STRUCTURED_TOKENS, Prompt, estimate_tokens

_CONNECT_SECONDS = 10
_CURES = {
    Fault.KEY: "Check `llm.api_key`.",
    Fault.CREDIT: "Add credit, or give another `llm.api_key`.",
    Fault.SETTINGS: "Check `llm.base_url`, `llm.model` and `llm.api`.",
    Fault.OVERFLOW: "Lower `search.shots` or `llm.max_output_tokens`, or use a longer context.",
}
_OPERATORS_CURES = {
    Fault.KEY: "The operator must replace this endpoint's key.",
    Fault.CREDIT: "The operator must add credit for this endpoint.",
    Fault.SETTINGS: "The operator must check this endpoint's `base_url` and `model`.",
}
"""A caller can set none of these for a named endpoint."""
_NO_ROOM_CURE = "Lower `search.shots`, or turn thinking down through `llm.extra_body`."


@dataclass(frozen=True)
class _Sent:
    """What one attempt sent. Other calls may have adapted the client by the time it is judged."""

    prompt: Prompt
    body: Body
    """In the chat shape, whatever the API."""
    dialect: Dialect
    room: int | None
    search: CapSearch | None
    """None if the output cap is not ours to change."""


class OpenAIModel:
    """Calls an OpenAI-compatible server.

    Belongs to one event loop. Raises `Invalid` if no request could be made from `llm`.
    """

    def __init__(self, llm: LlmSpec, dialect: Dialect | None = None) -> None:
        check_address(llm)
        self.dialect = dialect or Dialect()
        self._llm = llm
        self._cures = _CURES | _OPERATORS_CURES if llm.endpoint else _CURES
        self._url = route_url(llm)
        self._api = api_of(llm)
        self._headers = request_headers(llm, self._url)
        self._scrubber = Scrubber(llm)
        self._connections = Connections(proxy_for(self._url))
        self._fixed_cap = cap_in(llm.extra_body) or llm.max_output_tokens
        self._caps = OutputCaps()

    async def complete(self, prompt: Prompt, temperature: float) -> Reply:
        sent = self._attempt(prompt, temperature)
        with self._transport_faults():
            async with (
                asyncio.timeout(self._llm.timeout),
                self._connections.send(self._request(sent.body)) as response,
            ):
                content = await read_body(response)
        document, said = _parse(content)
        if refusal := find_refusal(response, document, said):
            raise self._refused(refusal, response, sent)
        completion = read_completion(as_chat_reply(document), _has_choice_of_tools(sent.body))
        if completion is None:
            raise self._not_a_completion(document, said)
        if completion.thought_untagged:
            self.dialect = self.dialect.model_copy(update={"thinks_untagged": True})
        stops = stops_for(prompt, self._llm)
        reply = completion.reply(self._text(prompt), stops, self.dialect.thinks_untagged)
        if reply.cache_write_tokens:
            self.dialect = self.dialect.model_copy(update={"bills_cache_writes": True})
        _check_ending(completion, reply)
        if reply.cut_off and not await has_answered(prompt, reply):
            self._check_cap(completion, reply, sent)
        self._check_stops(completion, reply, sent)
        if sent.search:
            self.dialect = self._caps.learn(self.dialect, sent.search, reply)
        written = storable(reply.text)
        text = self._scrubber.answer(written, [prompt.text, *prompt.known])
        return replace(reply, text=text, unmasked=None if text == written else written)

    @asynccontextmanager
    async def forward(
        self, body: Body, capped_for: Prompt | None = None
    ) -> AsyncIterator[httpx.Response]:
        """Post a caller's own chat request, and yield the reply unread. Raises `CallFailed`.

        `llm.timeout` bounds a plain reply in all, and each silence of a stream. If the cap is the
        one that `body_for` chose for the prompt `capped_for`, it is adapted as in `complete`.
        """
        asked = {**host_fields(self._url), **self._llm.extra_body, **body, "model": self._llm.model}
        dialect, asked = self.dialect, self.dialect.translate(asked)
        request = self._request(asked)
        sent = self._attempt(capped_for, 0) if capped_for else None
        with self._transport_faults():
            async with AsyncExitStack() as stack:
                async with asyncio.timeout(self._llm.timeout):
                    response = await stack.enter_async_context(self._connections.send(request))
                    streamed = "event-stream" in response.headers.get("Content-Type", "")
                    if not (streamed and response.is_success and body.get("stream")):
                        response = await self._checked(response, asked, dialect, sent)
                yield response

    async def relay(self, response: httpx.Response, with_usage: bool = False) -> AsyncIterator[str]:
        """A forwarded reply without secrets: a stream event by event, raising any error in it."""
        asked = [response.request.content.decode()]
        async for event in self._chat_events(response, with_usage):
            if b'"error"' in event:
                document, said = _parse(data_of(event))
                if refusal := find_refusal(response, document, said):
                    raise self._failure(refusal, response, refusal.fault, fix="")
            yield self._scrubber.answer(event.decode("utf-8-sig", errors="replace"), asked)

    def body_for(self, prompt: Prompt, temperature: float) -> Body:
        """The chat request that `complete` would send."""
        return self._attempt(prompt, temperature).body

    def output_cap(self, prompt: Prompt) -> int:
        sent = self._attempt(prompt, 0)
        # With no cap the server's own limit applies, which is under any cap that it refused.
        refused = self.dialect.output_cap if self.dialect.uncapped else None
        cap = cap_in(sent.body) or sent.room or refused or THINKING_CAPS[-1]
        choices = sent.body.get("n")
        return cap * max(choices, 1) if isinstance(choices, int) else cap

    async def aclose(self) -> None:
        await self._connections.aclose()

    async def _chat_events(
        self, response: httpx.Response, with_usage: bool
    ) -> AsyncIterator[bytes]:
        is_stream = "event-stream" in response.headers["Content-Type"]
        chunks = (
            ChatChunks(with_usage) if is_stream and isinstance(self._api, ResponsesApi) else None
        )
        async for event in read_events(response):
            for each in chunks.of(_parse(data_of(event))[0]) if chunks else [event]:
                yield each

    def _text(self, prompt: Prompt) -> str:
        return prompt.text if self._llm.is_base_model else "\n".join(map(said_in, prompt.messages))

    def _attempt(self, prompt: Prompt, temperature: float) -> _Sent:
        room = self._room_for_reply(prompt)
        if is_structured(extra_body(self._llm, prompt)):
            # The task may not know of them, as with an operator's endpoint or a `target_llm`.
            least = min(STRUCTURED_TOKENS, room or STRUCTURED_TOKENS)
            prompt = replace(prompt, reply_tokens=max(prompt.reply_tokens, least))
        search = self._caps.current(prompt, self.dialect, room)
        cap = self._fixed_cap or search.cap
        body = self.dialect.body(self._llm, prompt, temperature, cap, host_fields(self._url))
        is_ours = not self._fixed_cap and cap_in(body) == search.cap
        return _Sent(prompt, body, self.dialect, room, search if is_ours else None)

    def _room_for_reply(self, prompt: Prompt) -> int | None:
        """The tokens that the context leaves after the prompt, if its size is known."""
        if self._llm.context_tokens is None:
            return None
        read = estimate_tokens(self._text(prompt)) + prompt.schema_tokens
        needed = self._fixed_cap or prompt.reply_tokens
        if read + needed > self._llm.context_tokens:
            message = (
                f"A prompt of about {read} tokens and a reply of {needed} do not fit "
                f"`llm.context_tokens` ({self._llm.context_tokens}). {_CURES[Fault.OVERFLOW]}"
            )
            raise CallFailed(Fault.OVERFLOW, message, billed=False)
        return self._llm.context_tokens - read

    def _request(self, body: Body) -> httpx.Request:
        # Connecting gives up before the deadline does, so that such a call is known to be unsent.
        connect = min(_CONNECT_SECONDS, self._llm.timeout / 2)
        return httpx.Request(
            "POST",
            self._url,
            headers=self._headers,
            content=json.dumps(self._api.request(body)).encode(),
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
            fix = (
                "Add its authority to the system's certificates, or name it in SSL_CERT_FILE."
                if "CERTIFICATE_VERIFY_FAILED" in cause
                else "Check `llm.base_url`, and that the server is up."
            )
            message = f"Could not connect to {self._url.netloc.decode()} ({cause}). {fix}"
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

    async def _checked(
        self, response: httpx.Response, body: Body, dialect: Dialect, sent: _Sent | None
    ) -> httpx.Response:
        """A fresh copy of a plain reply, once it is known to be a completion."""
        content = await read_body(response)
        document, said = _parse(content)
        if refusal := find_refusal(response, document, said):
            adapted = self._minds_cap(refusal, response, sent) if sent else None
            remedy = Refused(refusal, self._llm, body, dialect).remedy_for_extras()
            adapted = adapted or self._apply(remedy, refusal, response)
            raise adapted or self._failure(refusal, response, refusal.fault, fix="")
        chat = as_chat_reply(document)
        if (completion := read_completion(chat)) is None:
            raise self._not_a_completion(document, said)
        reply = completion.reply("", (), dialect.thinks_untagged)
        if sent and reply.cut_off and not reply.text:
            failure = self._ran_out(sent, reply)
            if failure.fault is Fault.ADAPTED:
                raise failure
        content = content if chat is document else json.dumps(chat).encode()
        headers = {"Content-Type": "application/json"}
        stream = httpx.ByteStream(content)
        return httpx.Response(200, headers=headers, stream=stream, request=response.request)

    def _minds_cap(
        self, refusal: Refusal, response: httpx.Response, sent: _Sent
    ) -> CallFailed | None:
        """The failure, if the cap ran out, or if one that we raised may be what was refused."""
        if refusal.fault is Fault.OUTPUT_CAP:
            return self._ran_out(sent, self._unseen_reply(sent))
        search = sent.search
        is_blamed = Refused(refusal, self._llm, sent.body, sent.dialect).blamed(CAP_FIELDS)
        too_high = refusal.too_large or (refusal.out_of_range and is_blamed)
        if not (search and search.is_raised and too_high):
            return None
        if self._caps.move(sent.prompt, search, search.after_refusal(refusal.too_large)):
            return self._failure(refusal, response, Fault.ADAPTED, "Trying another output cap.")
        return self._failure(refusal, response, refusal.fault, self._cures.get(refusal.fault, ""))

    def _unseen_reply(self, sent: _Sent) -> Reply:
        """The model did write before the server refused, so the call is taken to be billed."""
        read = estimate_tokens(self._text(sent.prompt))
        return Reply("", read, cap_in(sent.body) or 0, estimated=True)

    def _refused(self, refusal: Refusal, response: httpx.Response, sent: _Sent) -> CallFailed:
        """The failure of one of our own requests, after adapting to it if we can."""
        fault = refusal.fault
        failure = self._failure(refusal, response, fault, self._cures.get(fault, ""))
        if fault is Fault.MALFORMED:
            return _paid(fault, failure.message, self._unseen_reply(sent))
        remedy = Refused(refusal, self._llm, sent.body, sent.dialect).remedy()
        adapted = self._minds_cap(refusal, response, sent)
        return adapted or self._apply(remedy, refusal, response) or failure

    def _apply(
        self, remedy: Remedy | None, refusal: Refusal, response: httpx.Response
    ) -> CallFailed | None:
        failure = partial(self._failure, refusal, response)
        match remedy:
            case Add(name):
                self.dialect = self.dialect.wanting(name)
                return failure(Fault.ADAPTED, f"Going on with `{name}`.")
            case Drop(names):
                self.dialect = self.dialect.without(*names)
                return failure(Fault.ADAPTED, f"Going on without `{names[0]}`.")
            case Advise(fix):
                return failure(Fault.SETTINGS, fix)
        return None

    def _failure(
        self, refusal: Refusal, response: httpx.Response, fault: Fault, fix: str
    ) -> CallFailed:
        said = self._scrubber.quote(refusal.message)
        if response.is_redirect:
            said = f"a redirect to {self._scrubber.quote(response.headers.get('Location', '?'))}"
            fix = "Redirects are not followed: set `llm.base_url` to the final address."
        return CallFailed(
            fault,
            f'The endpoint answered {refusal.status}: "{said}" {fix}'.rstrip(),
            billed=not response.is_client_error,
            retry_after=refusal.retry_after,
            status=refusal.status,
        )

    def _not_a_completion(self, document: Any, said: str) -> CallFailed:
        message = f'The endpoint\'s reply is not a completion: "{self._scrubber.quote(said)}"'
        garbled = document is None and said.lstrip()[:1] in ("", "{")
        if garbled or (isinstance(document, dict) and document.keys() & {"choices", "output"}):
            return CallFailed(Fault.UNAVAILABLE, message, billed=True)
        return CallFailed(Fault.SETTINGS, f"{message} {self._cures[Fault.SETTINGS]}", billed=True)

    def _check_cap(self, completion: Completion, reply: Reply, sent: _Sent) -> None:
        """Raise if the cap came before the answer, which must not count as a wrong one."""
        if completion.thought or not reply.text:
            failure = self._ran_out(sent, reply)
            # An answer that took most of the cap itself is merely too long.
            is_long = reply.text and 2 * estimate_tokens(reply.text) >= reply.completion_tokens
            if failure.fault is Fault.ADAPTED or not is_long:
                raise failure
        # A base model has no turn to end, so it would fill any cap.
        elif sent.search and sent.prompt.has_answered and not self._llm.is_base_model:
            written = reply.completion_tokens
            if self._caps.make_room_for_words(sent.prompt, sent.search, written, sent.room):
                raise _paid(Fault.ADAPTED, "The model is wordy. Allowing it more tokens.", reply)

    def _check_stops(self, completion: Completion, reply: Reply, sent: _Sent) -> None:
        our_stops = "stop" in sent.body and "stop" not in self._llm.extra_body
        if our_stops and completion.still_thinking(self.dialect.thinks_untagged):
            self.dialect = self.dialect.without("stop")
            raise _paid(Fault.ADAPTED, "A stop cut the thinking short. Going on without it.", reply)

    def _ran_out(self, sent: _Sent, reply: Reply) -> CallFailed:
        """The failure for a reply whose thinking used up the output cap.

        The cap is raised if it can be.
        """
        search, cap = sent.search, cap_in(sent.body)
        step = search and search.after_running_out(reply.completion_tokens, sent.room)
        if search and self._caps.move(sent.prompt, search, step):
            if step and step.cap and not step.too_high:
                self.dialect = self.dialect.with_cap(max(step.cap, self.dialect.output_cap))
            return _paid(Fault.ADAPTED, "The model thinks first. Allowing it more tokens.", reply)
        ran_out = f"The output cap of {cap or reply.completion_tokens} tokens ran out on thinking"
        if search and search.overflowed:
            message = f"{ran_out}, and no higher one fits beside the prompt. {_NO_ROOM_CURE}"
            return _paid(Fault.OVERFLOW, message, reply)
        setting = "context_tokens" if cap and cap >= (sent.room or inf) else "max_output_tokens"
        fix = f"Raise `llm.{setting}`, or turn thinking down through `llm.extra_body`."
        return _paid(Fault.OUTPUT_CAP, f"{ran_out}. {fix}", reply)


def _check_ending(completion: Completion, reply: Reply) -> None:
    """Raise if the server did not let the model finish."""
    if completion.filtered:
        raise _paid(Fault.FILTERED, "The endpoint's content filter blocked the reply.", reply)
    if completion.broke_off:
        raise _paid(Fault.UNAVAILABLE, "The endpoint failed partway through its reply.", reply)
    if completion.was_interrupted:
        message = f"The endpoint broke off its reply ({completion.finish_reason})."
        # The status that it should have had, so that it counts as an outage.
        raise _paid(Fault.UNAVAILABLE, message, reply, status=503)
    if completion.filled_context:
        message = f"The prompt and the reply filled the model's context. {_CURES[Fault.OVERFLOW]}"
        raise _paid(Fault.OVERFLOW, message, reply)


def _paid(fault: Fault, message: str, reply: Reply, status: int | None = None) -> CallFailed:
    return CallFailed(
        fault,
        message,
        billed=True,
        status=status,
        prompt_tokens=reply.prompt_tokens,
        completion_tokens=reply.completion_tokens,
        cached_tokens=reply.cached_tokens,
        cache_write_tokens=reply.cache_write_tokens,
        estimated=reply.estimated,
    )


def _has_choice_of_tools(body: Body) -> bool:
    """Which tool the model picked is then a part of its answer."""
    tools = body.get("tools")
    return isinstance(tools, list) and len(tools) > 1


def _parse(content: bytes) -> tuple[Any, str]:
    """A body as JSON (None if it is not), and as text."""
    text = content.decode("utf-8-sig", errors="replace")
    try:
        return json.loads(text, strict=False), text
    except (ValueError, RecursionError):
        return None, text

"""The client for OpenAI-compatible servers. It makes one attempt a call, and never waits."""

import asyncio
import json
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import httpx

from app.models.address import check_address, host_fields, proxy_for, request_headers, route_url
from app.models.completion import Completion, read_completion
from app.models.connections import Connections, read_body
from app.models.events import data_of, read_events
from app.models.language_model import CallFailed, Fault, Reply
from app.models.output_cap import THINKING_CAPS, CapSearch, OutputCaps
from app.models.refusals import Refusal, find_refusal
from app.models.scrubber import Scrubber, storable
from casebook.prompting.dialect import (
    CAP_FIELDS,
    SYSTEM_ROLE,
    USER_AFTER_TOOL,
    Body,
    Dialect,
    cap_in,
    extra_body,
)
from casebook.prompting.tool_turns import has_user_after_tool, said_in
from casebook.schemas.llm import LlmSpec, is_structured
from casebook.schemas.prompt import STRUCTURED_TOKENS, Prompt, estimate_tokens

_CONNECT_SECONDS = 10
_CURES = {
    Fault.KEY: "Check `llm.api_key`.",
    Fault.CREDIT: "Add credit, or give another `llm.api_key`.",
    Fault.SETTINGS: "Check `llm.base_url`, `llm.model` and `llm.api`.",
    Fault.OVERFLOW: "Lower `search.shots` or `llm.max_output_tokens`, or use a longer context.",
}
_NO_ROOM_CURE = "Lower `search.shots`, or turn thinking down through `llm.extra_body`."


@dataclass(frozen=True)
class _Sent:
    """One attempt. It is judged by this, as other calls may have adapted the client meanwhile."""

    prompt: Prompt
    body: Body
    room: int | None
    search: CapSearch | None
    """None if the output cap is not ours to change."""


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
        self._fixed_cap = cap_in(llm.extra_body) or llm.max_output_tokens
        self._caps = OutputCaps()

    async def complete(self, prompt: Prompt, temperature: float) -> Reply:
        sent = self._attempt(prompt, temperature)
        with self._transport_faults():
            async with (
                asyncio.timeout(self._llm.timeout),
                self._connections.send(self._request(self._url, sent.body)) as response,
            ):
                content = await read_body(response)
        document, said = _parse(content)
        if refusal := find_refusal(response, document, said):
            raise self._minds_cap(refusal, response, sent) or self._refused(refusal, response, sent)
        completion = read_completion(document, _has_choice_of_tools(sent.body))
        if completion is None:
            raise self._not_a_completion(document, said)
        if completion.thought_untagged:
            self.dialect = self.dialect.model_copy(update={"thinks_untagged": True})
        stops = prompt.stop if prompt.format == "text" or self._llm.api != "chat" else ()
        reply = completion.reply(self._text(prompt), stops, self.dialect.thinks_untagged)
        self._check_finished(completion, reply, sent)
        if sent.search and sent.search.too_high:
            # Only now, or one prompt that is too long would lower the cap for all the others.
            self.dialect = self.dialect.with_cap(sent.search.cap)
        written = storable(reply.text)
        text = self._scrubber.answer(written, [prompt.text, *prompt.known])
        return replace(reply, text=text, unmasked=None if text == written else written)

    @asynccontextmanager
    async def forward(
        self, body: Body, capped_for: Prompt | None = None
    ) -> AsyncIterator[httpx.Response]:
        """Post a caller's own chat request, and yield the reply unread. Raises `CallFailed`.

        `llm.timeout` bounds a plain reply in all, and each silence of a stream. If the cap is the
        one that `body_for` chose for the prompt `capped_for`, a refusal of it is adapted to.
        """
        asked = {**host_fields(self._url), **self._llm.extra_body, **body, "model": self._llm.model}
        request = self._request(route_url(self._llm, "chat"), self.dialect.translate(asked))
        sent = self._attempt(capped_for, 0) if capped_for else None
        with self._transport_faults():
            async with AsyncExitStack() as stack:
                async with asyncio.timeout(self._llm.timeout):
                    response = await stack.enter_async_context(self._connections.send(request))
                    streamed = "event-stream" in response.headers.get("Content-Type", "")
                    if not (streamed and response.is_success and body.get("stream")):
                        response = await self._checked(response, sent)
                yield response

    async def relay(self, response: httpx.Response) -> AsyncIterator[str]:
        """A forwarded reply without secrets: a stream event by event, raising any error in it."""
        asked = [response.request.content.decode()]
        async for event in read_events(response):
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

    def _text(self, prompt: Prompt) -> str:
        chat = self._llm.api == "chat"
        return "\n".join(map(said_in, prompt.messages)) if chat else prompt.text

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
        return _Sent(prompt, body, room, search if is_ours else None)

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

    async def _checked(self, response: httpx.Response, sent: _Sent | None) -> httpx.Response:
        """A fresh copy of a plain reply, once it is known to be a completion."""
        content = await read_body(response)
        document, said = _parse(content)
        if refusal := find_refusal(response, document, said):
            adapted = self._minds_cap(refusal, response, sent) if sent else None
            raise adapted or self._failure(refusal, response, refusal.fault, fix="")
        if read_completion(document) is None:
            raise self._not_a_completion(document, said)
        headers = {"Content-Type": "application/json"}
        stream = httpx.ByteStream(content)
        return httpx.Response(200, headers=headers, stream=stream, request=response.request)

    def _minds_cap(
        self, refusal: Refusal, response: httpx.Response, sent: _Sent
    ) -> CallFailed | None:
        """The failure, if the cap ran out, or if one that we raised may be what was refused."""
        if refusal.fault is Fault.OUTPUT_CAP:
            # The model did think until then, so it is taken to be billed.
            read = estimate_tokens(self._text(sent.prompt))
            return self._ran_out(sent, Reply("", read, cap_in(sent.body) or 0, estimated=True))
        search = sent.search
        too_high = refusal.too_large or (refusal.out_of_range and refusal.blamed(CAP_FIELDS))
        if not (search and search.is_raised and too_high):
            return None
        if self._caps.move(sent.prompt, search, search.after_refusal(refusal.too_large)):
            return self._failure(refusal, response, Fault.ADAPTED, "Trying another output cap.")
        return self._failure(refusal, response, refusal.fault, _CURES.get(refusal.fault, ""))

    def _refused(self, refusal: Refusal, response: httpx.Response, sent: _Sent) -> CallFailed:
        """Go on without what was refused, if we can."""
        fault = refusal.fault
        unwanted = self._unwanted(refusal, sent.body)
        if not unwanted:
            return self._failure(refusal, response, fault, _CURES.get(fault, ""))
        for name in unwanted:
            if setting := self._setting_behind(name, refusal):
                fix = f"Change or remove `{setting}`."
                return self._failure(refusal, response, Fault.SETTINGS, fix)
        self.dialect = self.dialect.without(*unwanted)
        return self._failure(refusal, response, Fault.ADAPTED, f"Going on without `{unwanted[0]}`.")

    def _unwanted(self, refusal: Refusal, sent: Body) -> list[str]:
        if refusal.minds_user_after_tool and has_user_after_tool(sent.get("messages", ())):
            return [USER_AFTER_TOOL]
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
        if garbled or (isinstance(document, dict) and "choices" in document):
            return CallFailed(Fault.UNAVAILABLE, message, billed=True)
        return CallFailed(Fault.SETTINGS, f"{message} {_CURES[Fault.SETTINGS]}", billed=True)

    def _check_finished(self, completion: Completion, reply: Reply, sent: _Sent) -> None:
        """Raise if the model never got to give its answer, which must not count as a wrong one."""
        if completion.filtered:
            raise _paid(Fault.FILTERED, "The endpoint's content filter blocked the reply.", reply)
        if completion.finish_reason == "error":
            raise _paid(Fault.UNAVAILABLE, "The endpoint failed partway through its reply.", reply)
        if reply.cut_off and (completion.thought or not reply.text):
            failure = self._ran_out(sent, reply)
            # An answer that took most of the cap itself is merely too long.
            is_long = reply.text and 2 * estimate_tokens(reply.text) >= reply.completion_tokens
            if failure.fault is Fault.ADAPTED or not is_long:
                raise failure
        our_stops = "stop" in sent.body and "stop" not in self._llm.extra_body
        if our_stops and completion.still_thinking(self.dialect.thinks_untagged):
            self.dialect = self.dialect.without("stop")
            raise _paid(Fault.ADAPTED, "A stop cut the thinking short. Going on without it.", reply)

    def _ran_out(self, sent: _Sent, reply: Reply) -> CallFailed:
        """Thinking used up the output cap. Raise the cap if we can."""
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


def _paid(fault: Fault, message: str, reply: Reply) -> CallFailed:
    return CallFailed(
        fault,
        message,
        billed=True,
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

"""OpenAI's routes, so that a client needs only another `base_url` and `model`."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any, Literal

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from app.api.deps import Ctx, ModelClients, Who, router_for
from app.api.disconnects import while_connected
from app.api.errors import error_response
from app.api.tenants import in_thread, in_thread_for
from app.models.language_model import CallFailed
from app.serving import catalogue
from app.serving.chat import ChatRequest
from app.serving.drop_in import Exchange, prepare
from app.serving.labelling import Labelling
from app.serving.response_replies import as_response
from app.serving.responses import HINTS, ResponsesRequest
from casebook.errors import CasebookError
from casebook.schemas.replies import ServedModel
from casebook.schemas.values import Value

router = router_for("Drop-in", "/v1")
_UNBUFFERED = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
_AS_OPENAI: dict[int | str, dict[str, Any]] = {
    200: {"description": "As OpenAI's", "content": {"text/event-stream": {}}}
}


class ServedModels(Value):
    object: Literal["list"] = "list"
    data: list[ServedModel]


@router.post("/chat/completions", responses=_AS_OPENAI)
async def complete_chat(
    body: ChatRequest, request: Request, context: Ctx, who: Who, clients: ModelClients
) -> Response:
    """Put the last user message in the result's prompt, and pass on what its model replies.

    The model gets the job's instruction, your system messages, the examples, your earlier turns
    and the input. An alias for `cascade` or `classifier` replies with the label. The headers
    `X-Casebook-Job`, `X-Casebook-Rows` and `X-Casebook-Source` say what answered.
    """
    exchange = await in_thread_for(body.model, prepare, context, who.tenant, who.any_host, body)
    return await _answer(exchange, exchange.reply(await clients.get(exchange.target)), request)


@router.post("/responses", responses=_AS_OPENAI)
async def create_response(
    body: ResponsesRequest, request: Request, context: Ctx, who: Who, clients: ModelClients
) -> Response:
    """The same in the shapes of the Responses API. The job's endpoint need not have that route."""
    try:
        chat = await in_thread(body.as_chat)
        exchange = await in_thread_for(body.model, prepare, context, who.tenant, who.any_host, chat)
    except CasebookError as error:
        error.param = "input" if str(error.param).startswith("messages") else error.param
        raise
    client = await clients.get(exchange.target)
    while True:
        try:
            return await _answer(exchange, as_response(body, exchange.reply(client)), request)
        except CallFailed as failure:
            if isinstance(exchange, Labelling):
                raise
            refused = [n for n in HINTS if exchange.options.get(n) and n in failure.message]
            if failure.billed or not refused:
                raise
            exchange.options.update(dict.fromkeys(refused))


async def _answer(
    exchange: Exchange | Labelling, pieces: AsyncGenerator[str], request: Request
) -> Response:
    # Until the first piece, a failure can still have a status of its own.
    async with while_connected(request.receive):
        first = await anext(pieces, "")
    headers = exchange.headers
    if exchange.request.stream:
        return _EventStream(first, pieces, headers | _UNBUFFERED)
    await pieces.aclose()
    return Response(first, headers=headers, media_type="application/json")


@router.get("/models")
def list_models(context: Ctx, who: Who) -> ServedModels:
    """Up to 1,000 aliases, then the latest 100 jobs that succeeded."""
    return ServedModels(data=catalogue.listed(context.db, who.tenant))


@router.get("/models/{name}")
def read_model(name: str, context: Ctx, who: Who) -> ServedModel:
    """An alias, or a job that has a result."""
    return catalogue.find(context.db, who.tenant, name)


class _EventStream(StreamingResponse):
    """Closes its source however it ends, which Starlette leaves to the garbage collector."""

    media_type = "text/event-stream"

    def __init__(self, first: str, rest: AsyncGenerator[str], headers: dict[str, str]) -> None:
        super().__init__(self._events(first, rest), headers=headers)
        self._rest = rest

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect):
            async with aclosing(self._rest), while_connected(receive):
                await self.stream_response(send)

    @staticmethod
    async def _events(first: str, rest: AsyncGenerator[str]) -> AsyncGenerator[str]:
        yield first
        try:
            async for piece in rest:
                yield piece
        except CallFailed as failure:
            yield f"data: {bytes(error_response(failure).body).decode()}\n\n"

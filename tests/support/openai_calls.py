"""Shorthand for calling the mock through the real client."""

import asyncio
from contextlib import aclosing

from app.models.language_model import CallFailed, Fault, Reply
from app.models.openai import OpenAIModel
from casebook.schemas.llm import LlmSpec
from casebook.schemas.prompt import Prompt
from tests.support.mock_llm import MockLlm, Response

KEY = "sk-test/0123456789"
MOST_ATTEMPTS = 10


def prompt(query="Where is my parcel?", format="chat") -> Prompt:
    text = f"Route it.\n\nInput: {query}\nAnswer:"
    turns = ({"role": "system", "content": "Route it."}, {"role": "user", "content": query})
    messages = turns if format == "chat" else ({"role": "user", "content": text},)
    return Prompt(messages, text, format, stop=("\n\n",), reply_tokens=16)


PROMPT = prompt()


def client(server, dialect=None, **fields) -> OpenAIModel:
    defaults = {"base_url": server.url, "model": "m", "api_key": KEY}
    return OpenAIModel(LlmSpec(**defaults | fields), dialect)


async def settle(model, asked=PROMPT) -> list[Reply | CallFailed]:
    """The outcome of each attempt, calling again for as long as the client adapts."""
    outcomes = []
    for _ in range(MOST_ATTEMPTS):
        try:
            return [*outcomes, await model.complete(asked, 0)]
        except CallFailed as failure:
            outcomes.append(failure)
            if failure.fault is not Fault.ADAPTED:
                return outcomes
    raise AssertionError("The client never stopped adapting.")


def run(model, work):
    async def closing():
        async with aclosing(model):
            return await work

    return asyncio.run(closing())


def attempts(behaviour, asked=PROMPT, **fields):
    """Every attempt's outcome, and the bodies that the server got."""
    with MockLlm(behaviour) as server:
        model = client(server, **fields)
        outcomes = run(model, settle(model, asked))
    return outcomes, [request.body for request in server.requests]


def outcome(response: str | Response, asked=PROMPT, **fields) -> Reply | CallFailed:
    """What comes of `response`, which must take exactly one request."""
    (only,), (_,) = attempts(lambda request: response, asked, **fields)
    return only


def chat_reply(content, finish_reason="stop", usage=None, **message) -> Response:
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    return Response(body={"choices": [choice], "usage": usage})

"""Answers a chat request with a label, for an alias that names the cascade or the classifier."""

import json
from collections.abc import AsyncGenerator, Collection
from dataclasses import dataclass

from app.models.language_model import CallFailed, Fault, Reply
from app.serving.chat import ChatRequest
from app.serving.chat_replies import as_completion, as_events, reply_headers, shaping_fields
from app.serving.clients import Client
from app.serving.predictions import predict
from app.serving.target import Target
from casebook.answering.answerers import Question
from casebook.prompting.conversation import INSTRUCTING
from casebook.schemas.replies import Prediction


@dataclass
class Labelling:
    request: ChatRequest
    target: Target
    step: Prediction | Question
    """A question until `reply` has asked it."""
    samples: int
    unused: list[str]

    @property
    def headers(self) -> dict[str, str]:
        """Read them once the reply has begun."""
        found = self.step
        assert isinstance(found, Prediction)
        headers = reply_headers(self.target.job_id, found.rows, found.source, self.unused)
        return headers | {"X-Casebook-Confidence": f"{found.confidence:.4f}"}

    async def reply(self, client: Client) -> AsyncGenerator[str]:
        """The body for the caller, in one piece. Raises `CallFailed` if a needed call fails."""
        predicted = await predict(client, [self.step], self.samples)
        [found], usage = predicted.predictions, predicted.usage
        if found.error:
            raise CallFailed(Fault.UNAVAILABLE, found.error.message, billed=True)
        self.step = found
        label = Reply(found.answer or "", usage.prompt_tokens, usage.completion_tokens)
        model = client.llm.model if usage.calls else None
        completion = as_completion(label, model or self.request.model)
        if self.request.stream:
            yield as_events(completion, self.request.wants_usage)
        else:
            yield json.dumps(completion)


def why_model_is_needed(request: ChatRequest, instructions: Collection[str]) -> str | None:
    """Names what the request brings that the classifier cannot take into account, if anything."""
    if [turn.role for turn in request.messages if turn.role not in INSTRUCTING] != ["user"]:
        return "other turns than one user message"
    if request.system_turns(instructions):
        return "a system message other than the job's instruction"
    return next((f"`{name}`" for name in shaping_fields(request.options)), None)

"""Works out the most that a call can cost, before it is sent."""

from app.models.language_model import CallFailed, LanguageModel, Reply
from casebook.schemas.job import Spend
from casebook.schemas.llm import Price
from casebook.schemas.prompt import Prompt

_TEMPLATE_TOKENS = 8
"""What a chat template may add to each turn."""
_BYTES_TO_A_TOKEN = 4
"""As in the estimate of a schema's length."""


class WorstCase:
    """The most that one model's calls can use. It grows if the server is seen to pass it."""

    def __init__(self, model: LanguageModel) -> None:
        self._model = model
        self._added_to_prompt = 0
        self._written_past_cap = 0

    def output_cap(self, prompt: Prompt) -> int:
        """The cap that will be sent.

        Raises `CallFailed` for a prompt that the client would not send.
        """
        return self._model.output_cap(prompt)

    def of(self, prompt: Prompt, cap: int, price: Price) -> Spend:
        read = _most_tokens(prompt) + self._added_to_prompt
        written = cap + self._written_past_cap
        cost = price.highest_cost(read, written)
        return Spend(calls=1, prompt_tokens=read, completion_tokens=written, cost=cost)

    def learn(self, prompt: Prompt, cap: int, outcome: Reply | CallFailed) -> None:
        """Raises the worst case to cover what a call used.

        A gateway may add a prompt of its own, and some servers do not cap thinking.
        """
        added = outcome.prompt_tokens - _most_tokens(prompt)
        self._added_to_prompt = max(self._added_to_prompt, added)
        self._written_past_cap = max(self._written_past_cap, outcome.completion_tokens - cap)


def _most_tokens(prompt: Prompt) -> int:
    """The most tokens that a prompt can have, since a token is at least a byte long."""
    return (
        len(prompt.text.encode())
        + _TEMPLATE_TOKENS * len(prompt.messages)
        + _BYTES_TO_A_TOKEN * prompt.schema_tokens
    )

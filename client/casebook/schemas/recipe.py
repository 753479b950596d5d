"""A recipe as JSON. `casebook.prompting.recipe` has the recipe itself."""

from typing import Annotated, Literal

from pydantic import Field

from casebook.schemas import limits
from casebook.schemas.task import Text
from casebook.schemas.values import Value

GeneratorName = Literal[
    "best", "knn", "mmr", "knn-pool", "mmr-pool", "hybrid-pool", "learned-pool", "zero-shot"
]
Order = Literal["best-last", "best-first"]


class OwnMessage(Value):
    role: Literal["system", "developer", "user", "assistant"]
    content: Text
    """`{{field}}` is filled from the row."""


class OwnPrompt(Value):
    """A prompt that the caller wrote, which is sent as it is."""

    messages: Annotated[
        list[OwnMessage], Field(min_length=1, max_length=limits.OWN_MESSAGES, fail_fast=True)
    ]


class RecipeSpec(Value):
    """The rule that turns any input into a prompt."""

    version: Literal[1] = 1
    generator: GeneratorName | Literal["current", "random"]
    """How its exemplars are picked. `current` is the caller's own prompt, which has none. `random`
    is the baseline, which is a recipe only where the advice recommends it."""
    shots: int
    subsets: list[list[int]] = Field(default_factory=list)
    """What `best`, `knn` and `mmr` pick from: lists of row numbers, best first."""
    order: Order = "best-last"
    """Where the best retrieved exemplar stands. A subset keeps the order it was scored in."""
    wording: str = ""
    """Empty for the task's instruction, `instruction-N` for the Nth of `search.instructions`, or
    `current` for the caller's own messages."""


class RankedRecipe(RecipeSpec):
    """A recipe that a job considered, and how it did in the race."""

    id: str
    description: str
    score: float | None = None
    """Its mean in the race, if it was scored. The winner's is too high: quote the holdout."""
    scored_on: int = 0
    joined_score: float | None = None
    """On inputs that the classifier is unsure of, with both opinions joined. Null if it was not
    tried as the cascade's prompt."""
    joined_on: int = 0
    prompt_tokens: float | None = None
    """The mean length of its prompts: as the endpoint counted it, or else estimated."""

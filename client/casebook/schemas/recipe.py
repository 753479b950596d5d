"""A recipe: the rule that turns any input into a prompt."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field

from casebook.schemas import limits
from casebook.schemas.task import Text
from casebook.schemas.values import Value

GeneratorName = Literal[
    "best", "knn", "mmr", "knn-pool", "mmr-pool", "hybrid-pool", "learned-pool", "zero-shot"
]
EntrantGenerator = GeneratorName | Literal["current"]
"""`current` is the caller's own prompt."""
SEARCHED: tuple[GeneratorName, ...] = ("best", "knn", "mmr")
"""The generators that pick from the search's top subsets."""
FITTED: tuple[GeneratorName, ...] = ("hybrid-pool", "learned-pool")
"""The generators that need a ranker."""

_DESCRIPTIONS = {
    "best": "the top subset's {examples}, the same for every input",
    "knn": "the nearest of the top {subsets}",
    "mmr": "a varied pick of {examples} from the top {subsets}",
    "knn-pool": "the nearest {examples} by meaning (plain KNN)",
    "mmr-pool": "a varied pick of {examples} from the nearest",
    "hybrid-pool": "the nearest {examples} by meaning and words",
    "learned-pool": "{examples} with the answer that the pool suggests",
    "zero-shot": "no examples",
    "random": "{examples} at random",
    "current": "your current prompt",
}


class OwnMessage(Value):
    role: Literal["system", "developer", "user", "assistant"]
    content: Text
    """`{{field}}` is filled from the row."""


class OwnPrompt(Value):
    """A prompt that the caller wrote, which is sent as it is."""

    messages: Annotated[
        list[OwnMessage], Field(min_length=1, max_length=limits.OWN_MESSAGES, fail_fast=True)
    ]


class Recipe(Value):
    version: Literal[1] = 1
    generator: EntrantGenerator | Literal["random"]
    shots: int
    subsets: list[list[int]] = Field(default_factory=list)
    """What `best`, `knn` and `mmr` pick from: lists of row numbers, best first."""
    order: Literal["best-last", "best-first"] = "best-last"
    """Where the best retrieved exemplar stands. A subset keeps the order it was scored in."""
    wording: str = ""
    """Empty for the task's instruction, `instruction-N` for the Nth of `search.instructions`, or
    `current` for the caller's own messages."""

    @classmethod
    def current(cls, given: Sequence[int] | OwnPrompt) -> Self:
        if isinstance(given, OwnPrompt):
            return cls(generator="current", shots=0, wording="current")
        return cls.fixed(given)

    @classmethod
    def fixed(cls, rows: Sequence[int]) -> Self:
        if not rows:
            return cls(generator="zero-shot", shots=0)
        return cls(generator="best", shots=len(rows), subsets=[list(rows)])

    @classmethod
    def of(cls, generator: GeneratorName, shots: int, ranked: Sequence[Sequence[int]] = ()) -> Self:
        """`ranked` are the subsets for a generator that picks from them."""
        if generator in ("best", "zero-shot"):
            return cls.fixed(ranked[0] if generator == "best" else ())
        subsets = [list(subset) for subset in ranked] if generator in SEARCHED else []
        return cls(generator=generator, shots=shots, subsets=subsets)

    @property
    def fixed_rows(self) -> list[int] | None:
        """The exemplars, if every input gets the same."""
        if self.generator in ("zero-shot", "current"):
            return []
        is_fixed = self.generator in ("best", "knn") and len(self.subsets) == 1
        return self.subsets[0] if is_fixed else None

    @property
    def name(self) -> str:
        """Unique among a job's entrants."""
        name: str = self.generator
        if name in ("knn", "mmr"):
            name += f"-top-{len(self.subsets)}"
        elif name.endswith("-pool"):
            name += f"-{self.shots}" + "-best-first" * (self.order == "best-first")
        return f"{name}-{self.wording}" if self.is_reworded else name

    @property
    def is_exportable(self) -> bool:
        """Whether an export can hold it. Of any other recipe, it holds the top subset."""
        return self.fixed_rows is not None and self.generator != "current"

    @property
    def is_reworded(self) -> bool:
        return self.wording.startswith("instruction-")

    def describe(self) -> str:
        shown = _DESCRIPTIONS[self.generator].format(
            examples=f"{self.shots} example" + "s" * (self.shots != 1),
            subsets=f"{len(self.subsets)} subsets" if len(self.subsets) > 1 else "subset",
        )
        shown += ", the best first" * (self.order == "best-first")
        return shown + f", under {self.wording.replace('-', ' ')}" * self.is_reworded


class Entrant(Recipe):
    """A recipe that a job considered, and how it did in the race."""

    id: str
    description: str
    generator: EntrantGenerator
    score: float | None = None
    """Its mean in the race, if it was scored. The winner's is too high: quote the holdout."""
    scored_on: int = 0
    prompt_tokens: float | None = None
    """The mean length of its prompts: as the endpoint counted it, or else estimated."""

    @classmethod
    def entered(cls, recipe: Recipe, **findings: float | None) -> Self:
        named = {"id": recipe.name, "description": recipe.describe()}
        return cls.model_validate(dict(recipe) | named | findings)

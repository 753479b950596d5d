"""A recipe: the rule that turns any input into a prompt."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from casebook.prompting.pickers import PICKERS, NoExamples, Picker, ServedRandomRows, TopSubset
from casebook.prompting.wordings import TASK_INSTRUCTION, OtherInstruction, OwnMessages, Wording
from casebook.schemas.recipe import Order, RankedRecipe, RecipeSpec

_STORED = PICKERS | {ServedRandomRows.generator: ServedRandomRows}


@dataclass(frozen=True)
class Recipe:
    picker: Picker
    wording: Wording = TASK_INSTRUCTION
    order: Order = "best-last"

    @classmethod
    def fixed(cls, rows: Sequence[int]) -> Self:
        """Shows these rows to every input."""
        return cls(TopSubset.of(len(rows), [rows]) if rows else NoExamples.of())

    @classmethod
    def from_spec(cls, spec: RecipeSpec, wordings: Iterable[Wording]) -> Self:
        """Reads a recipe from its JSON. `wordings` are the job's, beside the task's instruction."""
        wording = {each.name: each for each in (TASK_INSTRUCTION, *wordings)}[spec.wording]
        picker = NoExamples if isinstance(wording, OwnMessages) else _STORED[spec.generator]
        return cls(picker.of(spec.shots, spec.subsets), wording, spec.order)

    @property
    def is_own_prompt(self) -> bool:
        return isinstance(self.wording, OwnMessages)

    @property
    def name(self) -> str:
        """Its `id` in the API, which is unique among a job's recipes."""
        if self.is_own_prompt:
            return self.wording.name
        order = self.order if self.order == "best-first" else ""
        return "-".join(filter(None, [self.picker.name, order, self.wording.name]))

    def describe(self) -> str:
        """Completes the sentence "Each input is shown …"."""
        if self.is_own_prompt:
            return "your current prompt"
        parts = [self.picker.describe()]
        if self.order == "best-first":
            parts.append("the best first")
        if isinstance(self.wording, OtherInstruction):
            parts.append(f"under instruction {self.wording.number}")
        return ", ".join(parts)

    def spec(self) -> RecipeSpec:
        return RecipeSpec.model_validate(
            {
                "generator": self.wording.name if self.is_own_prompt else self.picker.generator,
                "shots": self.picker.shots,
                "subsets": self.picker.subsets,
                "order": self.order,
                "wording": self.wording.name,
            }
        )

    def ranked(
        self, score: float | None = None, scored_on: int = 0, prompt_tokens: float | None = None
    ) -> RankedRecipe:
        """Its entry in a result."""
        return RankedRecipe(
            **dict(self.spec()),
            id=self.name,
            description=self.describe(),
            score=score,
            scored_on=scored_on,
            prompt_tokens=prompt_tokens,
        )


ZERO_SHOT = Recipe(NoExamples.of())

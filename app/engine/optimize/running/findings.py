"""Puts a result together from what each stage found."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from casebook.prompting.pickers import PICKERS, TopSubset
from casebook.prompting.recipe import Recipe
from casebook.schemas.recipe import RankedRecipe
from casebook.schemas.result import ExemplarEffect, Holdout, RankedSubset, Result
from casebook.schemas.spec import SearchSpec


@dataclass(frozen=True)
class Searched:
    """What the search for subsets found. It is empty if the job has none."""

    subsets: list[RankedSubset] = field(default_factory=list)
    effects: list[ExemplarEffect] = field(default_factory=list)

    @property
    def rows(self) -> list[list[int]]:
        return [subset.rows for subset in self.subsets]


def result_of(
    searched: Searched,
    recipes: list[RankedRecipe],
    holdout: Holdout | None = None,
    suspect_rows: Sequence[int] = (),
) -> Result:
    """Builds a job's result. The first of the `recipes` is served."""
    return Result(
        subsets=searched.subsets,
        effects=searched.effects,
        recipe=recipes[0],
        recipes=recipes,
        holdout=holdout,
        suspect_rows=list(suspect_rows),
    )


def result_before_race(search: SearchSpec, searched: Searched) -> Result:
    """Serves the generator that the caller named, or else the top subset."""
    picker = TopSubset if search.generator == "auto" else PICKERS[search.generator]
    return result_of(searched, [Recipe(picker.of(search.subset_size, searched.rows)).ranked()])

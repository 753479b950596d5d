"""Puts a result together from what each stage found."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from casebook.prompting.pickers import PICKERS, TopSubset
from casebook.prompting.recipe import Recipe
from casebook.schemas.cascade import Cascade, Join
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


@dataclass(frozen=True)
class Raced:
    """What the race found."""

    recipes: list[RankedRecipe]
    """The first is the best prompt by itself."""
    joins: dict[str, Join] = field(default_factory=dict)
    cascade: Cascade | None = None
    why_no_cascade: str | None = None


def result_of(
    searched: Searched,
    raced: Raced,
    holdout: Holdout | None = None,
    suspects: Mapping[int, str] | None = None,
) -> Result:
    suspects = suspects or {}
    return Result(
        subsets=searched.subsets,
        effects=searched.effects,
        recipe=raced.recipes[0],
        recipes=raced.recipes,
        cascade=raced.cascade,
        why_no_cascade=raced.why_no_cascade,
        joins=raced.joins,
        holdout=holdout,
        suspect_rows=list(suspects),
        suggested_labels=list(suspects.values()),
    )


def result_before_race(search: SearchSpec, searched: Searched) -> Result:
    """Serves the generator that the caller named, or else the top subset."""
    picker = TopSubset if search.generator == "auto" else PICKERS[search.generator]
    recipe = Recipe(picker.of(search.subset_size, searched.rows)).ranked()
    return result_of(searched, Raced([recipe], why_no_cascade="The race has not ended."))

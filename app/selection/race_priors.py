"""Which recipes enter a race, and what is believed of each before any call.

The beliefs are gains over plain KNN with five shots. They come from small models, and are wide for
`zero-shot`, so that a few dozen calls overturn them on a model that needs no examples.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from math import log2, sqrt

from app.selection.race import PULL_ROWS
from app.selection.race_model import Effect
from casebook.prompting.pickers import (
    HybridRows,
    LearnedRows,
    NearestRows,
    NearestSubset,
    NoExamples,
    Picker,
    RandomRows,
    TopSubset,
    VariedFromSubsets,
    VariedRows,
)
from casebook.prompting.recipe import ZERO_SHOT, Recipe
from casebook.prompting.wordings import OtherInstruction
from casebook.schemas.spec import USUAL_SHOTS

DOUBT_OF_POSSIBLE_GAIN = 0.08

MORE_NEIGHBOURS = Recipe(NearestRows.of(2 * USUAL_SHOTS))
"""For a cascade alone: on half of the inputs, it costs no more than plain KNN does on all."""

AMPLE_TRIALS = 100
_KINDS_ASKED = 3
_LEVEL = Effect(0.5, 0.3, noise_share=0.2)
_RETRIEVED = Effect(0.0, 0.02, noise_share=0.2)
_UNRELATED = Effect(-0.1, 0.18)
"""Of examples that were not picked for the input."""
_BEST_FIRST = Effect(-0.02, 0.04)
_PICKERS: dict[type[Picker], Effect] = {
    NearestRows: Effect(0.0, 0.04, noise_share=0.2),
    VariedRows: Effect(-0.02, 0.035),
    HybridRows: Effect(0.01, 0.045, noise_share=0.2),
    LearnedRows: Effect(0.07, 0.065, noise_share=0.3),
    NoExamples: Effect(-0.1, 0.25),
    TopSubset: Effect(0.0, 0.01),
    NearestSubset: Effect(-0.01, 0.025),
    VariedFromSubsets: Effect(-0.03, 0.05),
    RandomRows: Effect(0.0, 0.01),
}
_ECHO = Effect(-0.07, 0.0)
"""Takes back the lead of `learned-pool`, which comes from repeating the classifier's guess."""
_OWN_PROMPT = Effect(0.0, 0.2)
_INSTRUCTION = Effect(0.0, 0.1)
_REWORDED = Effect(0.0, 0.04)
"""What an instruction does for one recipe and not for the others."""
_UNSHARED = Effect(0.0, 0.015)


def raced_recipes(
    pickers: Collection[type[Picker]],
    shot_counts: Sequence[int],
    subset_size: int,
    subsets: Sequence[Sequence[int]],
) -> list[Recipe]:
    """The recipes under the task's instruction. Those that need `subsets` wait for them."""
    is_named = len(pickers) == 1
    recipes: list[Recipe] = []
    for picker in pickers:
        if picker.needs_search:
            # With one subset, routing among them is the same as showing the top one.
            fewest = 1 if is_named or picker is TopSubset else 2
            if len(subsets) >= fewest:
                recipes.append(Recipe(picker.of(subset_size, subsets)))
        elif picker is not NoExamples:
            counts = [subset_size] if picker is VariedRows and not is_named else shot_counts
            recipes += [Recipe(picker.of(count)) for count in counts if count]
    if LearnedRows in pickers and not is_named and subset_size > 1:
        recipes.append(Recipe(LearnedRows.of(subset_size), order="best-first"))
    if 0 in shot_counts:
        recipes.append(ZERO_SHOT)
    return recipes


def reworded(
    recipes: Sequence[Recipe], subset_size: int, instructions: Iterable[OtherInstruction]
) -> list[Recipe]:
    """Each other instruction runs with the likeliest recipe of each family, not with them all."""
    usual = [
        each
        for each in recipes
        if each.order == "best-last"
        and (each.picker.shots in (0, subset_size) or each.picker.needs_search)
    ]
    by_family = {
        (each.picker.needs_search, each.picker.shots > 0): each
        for each in sorted(usual, key=lambda each: _PICKERS[type(each.picker)].mean)
    }
    return [
        replace(recipe, wording=instruction)
        for instruction in instructions
        for recipe in by_family.values()
    ]


def effects_of(recipe: Recipe, has_signal: bool, search_gain: float) -> dict[str, Effect]:
    """The terms of a recipe's expected score.

    `has_signal` is the ranker's. `search_gain` is the top subset's lead over a random one.
    """
    picker, unshared = recipe.picker, f"only {recipe.name}"
    effects = {"level": _LEVEL, unshared: _UNSHARED}
    if recipe.is_own_prompt:
        return effects | {"own prompt": _OWN_PROMPT}
    acts_as = HybridRows if isinstance(picker, LearnedRows) and not has_signal else type(picker)
    effects[acts_as.generator] = _PICKERS[acts_as]
    if picker.needs_search or isinstance(picker, RandomRows):
        effects["unrelated"] = _UNRELATED
    elif picker.shots:
        effects["retrieved"] = _RETRIEVED
    if picker.needs_search:
        effects["searched"] = Effect(search_gain, 0.07 + search_gain / 2, noise_share=0.3)
    if picker.shots and (doublings := log2(picker.shots / USUAL_SHOTS)):
        # Fewer shots have mostly lost, and more have mostly changed nothing.
        effects[f"{picker.shots} shots"] = Effect(0.03 * min(doublings, 0.2), 0.03 * abs(doublings))
    if recipe.order == "best-first":
        effects["best-first"] = _BEST_FIRST
    if isinstance(recipe.wording, OtherInstruction):
        effects |= {recipe.wording.name: _INSTRUCTION, unshared: _REWORDED}
    return effects


def asking_recipes(scores: Mapping[Recipe, float | None], shots: int) -> list[Recipe]:
    """The recipes that a cascade may ask with. `scores` has each one's own, best first.

    They are the best of each leading kind of picker, the best that shows the search's subsets,
    and plain KNN. One that scores under half of the best does not lead: by naming no label it
    would tie with the classifier, and be of no use on the inputs that need a model.
    """
    least = max(score or 0 for score in scores.values()) / 2
    winner, *others = scores
    useful = [winner, *(e for e in others if (score := scores[e]) is None or score >= least)]
    best_of_kind = {type(each.picker): each for each in reversed(useful)}.values()
    leading = [each for each in useful if each in best_of_kind][:_KINDS_ASKED]
    searched = [each for each in scores if each.picker.needs_search][:1]
    plain = [each for each in scores if each == Recipe(NearestRows.of(shots))]
    return list(dict.fromkeys([*leading, *searched, *plain]))


def asking_effects_of(recipe: Recipe, search_gain: float) -> dict[str, Effect]:
    """The terms of a recipe's expected score, once its answers are joined with the classifier's."""
    effects = effects_of(recipe, True, search_gain)
    return effects | {"echo": _ECHO} if isinstance(recipe.picker, LearnedRows) else effects


def search_gain(top_score: float, scored_on: int, mean_score: float) -> float:
    """The part of the top subset's lead that will hold, given that it was chosen for its score."""
    return 0.02 + max(top_score - mean_score, 0) * scored_on / (scored_on + 50)


def first_rows(race_trials: int) -> int:
    """How many rows every recipe is scored on: none, unless that is a small part of the budget."""
    return PULL_ROWS if race_trials >= AMPLE_TRIALS else 0


def possible_gain(search_trials: int) -> float:
    """What a search with this budget may well add to the score of random examples."""
    return 0.22 * sqrt(min(search_trials / 300, 1))


def search_share(chance: float) -> float:
    """The part of its full budget that the search gets, given the chance that it would win."""
    return min(max((chance - 0.25) / 0.25, 0), 1)

"""Which recipes enter a race, and what is believed of each before any call.

The beliefs are gains over plain KNN with five shots, as docs/recipes.md gives them.
"""

from collections.abc import Collection, Sequence
from math import log2, sqrt

from app.selection.race import PULL_ROWS
from app.selection.race_model import Effect
from casebook.schemas.recipe import SEARCHED, GeneratorName, Recipe
from casebook.schemas.spec import USUAL_SHOTS

DOUBT_OF_HEADROOM = 0.08

_AMPLE_PAIRS = 100
_LEVEL = Effect(0.5, 0.3, noise_share=0.2)
_RETRIEVED = Effect(0.0, 0.02, noise_share=0.2)
_UNRELATED = Effect(-0.1, 0.18)
"""Of examples that were not picked for the input."""
_BEST_FIRST = Effect(-0.02, 0.04)
_GENERATORS = {
    "knn-pool": Effect(0.0, 0.04, noise_share=0.2),
    "mmr-pool": Effect(-0.02, 0.035),
    "hybrid-pool": Effect(0.01, 0.045, noise_share=0.2),
    "learned-pool": Effect(0.07, 0.065, noise_share=0.3),
    "zero-shot": Effect(-0.1, 0.25),
    "best": Effect(0.0, 0.01),
    "knn": Effect(-0.01, 0.025),
    "mmr": Effect(-0.03, 0.05),
    "random": Effect(0.0, 0.01),
    "current": Effect(0.0, 0.2),
}
_INSTRUCTION = Effect(0.0, 0.1)
_REWORDED = Effect(0.0, 0.04)
"""What an instruction does for one recipe and not for the others."""
_OWN = Effect(0.0, 0.015)


def entrants(
    generators: Collection[GeneratorName],
    shot_counts: Sequence[int],
    subset_size: int,
    ranked: Sequence[Sequence[int]],
) -> list[Recipe]:
    """Those that pick from the top subsets are left out while `ranked` is empty."""
    is_named = len(generators) == 1
    recipes: list[Recipe] = []
    for generator in generators:
        if generator in SEARCHED:
            tops = (2, 3, len(ranked)) if generator == "knn" and not is_named else (len(ranked),)
            recipes += [
                Recipe.of(generator, subset_size, ranked[:top])
                for top in tops
                if ranked and (is_named or generator == "best" or len(ranked) > 1)
            ]
        elif generator != "zero-shot":
            counts = [subset_size] if generator == "mmr-pool" and not is_named else shot_counts
            recipes += [Recipe.of(generator, count) for count in counts if count]
    if "learned-pool" in generators and not is_named and subset_size > 1:
        recipes.append(Recipe(generator="learned-pool", shots=subset_size, order="best-first"))
    if 0 in shot_counts:
        recipes.append(Recipe.fixed(()))
    return list({recipe.name: recipe for recipe in recipes}.values())


def reworded(recipes: Sequence[Recipe], subset_size: int, instructions: int) -> list[Recipe]:
    """Each other instruction runs with the likeliest recipe of each family, not with them all."""
    usual = [
        each
        for each in recipes
        if each.order == "best-last" and (each.shots in (0, subset_size) or each.subsets)
    ]
    by_family = {
        (each.generator in SEARCHED, bool(each.shots)): each
        for each in sorted(usual, key=lambda each: _GENERATORS[each.generator].mean)
    }
    return [
        recipe.model_copy(update={"wording": f"instruction-{number}"})
        for number in range(1, instructions + 1)
        for recipe in by_family.values()
    ]


def effects_of(recipe: Recipe, has_signal: bool, search_gain: float) -> dict[str, Effect]:
    """`has_signal` is the ranker's. `search_gain` is the top subset's lead over a random one."""
    effects = {"level": _LEVEL, f"only {recipe.name}": _OWN}
    if recipe.generator == "learned-pool" and not has_signal:
        effects["hybrid-pool"] = _GENERATORS["hybrid-pool"]
    else:
        effects[recipe.generator] = _GENERATORS[recipe.generator]
    if recipe.generator in (*SEARCHED, "random"):
        effects["unrelated"] = _UNRELATED
    elif recipe.shots:
        effects["retrieved"] = _RETRIEVED
    if recipe.generator in SEARCHED:
        effects["searched"] = Effect(search_gain, 0.07 + search_gain / 2, noise_share=0.3)
    if recipe.shots and (doublings := log2(recipe.shots / USUAL_SHOTS)):
        # Fewer shots have mostly lost, and more have mostly changed nothing.
        effects[f"{recipe.shots} shots"] = Effect(0.03 * min(doublings, 0.2), 0.03 * abs(doublings))
    if recipe.order == "best-first":
        effects["best-first"] = _BEST_FIRST
    if recipe.is_reworded:
        effects |= {recipe.wording: _INSTRUCTION, f"only {recipe.name}": _REWORDED}
    return effects


def search_gain(top_score: float, scored_on: int, mean_score: float) -> float:
    """The top subset was chosen for its score, so only part of its lead will hold."""
    return 0.02 + max(top_score - mean_score, 0) * scored_on / (scored_on + 50)


def first_rows(generator_pairs: int) -> int:
    """What every entrant is scored on, where that takes only a small part of the budget."""
    return PULL_ROWS if generator_pairs >= _AMPLE_PAIRS else 0


def headroom(pairs: int) -> float:
    """What a search with this budget may well add to random examples."""
    return 0.22 * sqrt(min(pairs / 300, 1))


def search_share(chance: float) -> float:
    """The part of its full budget that the search gets, given the chance that it would win."""
    return min(max((chance - 0.25) / 0.25, 0), 1)

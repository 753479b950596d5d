import json
import random

import numpy as np
import pytest

from app.selection import race_priors
from app.selection.bandit import Outcome
from app.selection.race import Race, RecipePrior
from app.selection.race_model import Effect, RaceModel
from casebook.prompting.pickers import PICKERS

RANKED = [[1, 2, 3, 4, 5], [6, 7, 8, 9, 10], [2, 4, 6, 8, 10]]
RECIPES = {
    recipe.name: recipe
    for recipe in race_priors.raced_recipes(PICKERS.values(), [0, 2, 5], 5, RANKED)
}
PRIORS = [
    RecipePrior(
        name, race_priors.effects_of(recipe, True, 0.05), 40 + 15 * recipe.picker.shots, rows=500
    )
    for name, recipe in RECIPES.items()
]
FAMILIES = {
    "zero-shot": lambda name: name == "zero-shot",
    "retrieval": lambda name: "-pool" in name,
    "plain KNN": lambda name: name.startswith("knn-pool"),
    "fixed": lambda name: bool(RECIPES[name].picker.subsets),
}


def run(accuracy, allowance, seed=0, restore=False, **options):
    """The race at its end, and its pulls. `accuracy` gives None for a recipe whose calls fail."""
    race, pulls = Race(PRIORS, **options), []
    while True:
        while pull := race.ask(allowance):
            pulls.append(pull)
        if not race.pending:
            return race, pulls
        name, rows = race.pending[0].arm, race.pending[0].rows
        if (chance := accuracy(name)) is None:
            race.tell(Outcome((None,) * len(rows), failed=rows))
        else:
            draws = (random.Random(f"{seed}{name}{j}").random() for j in rows)
            race.tell(Outcome(tuple(float(draw < chance) for draw in draws)))
        if restore:
            race = Race(PRIORS, **options, state=json.loads(json.dumps(race.dump())))


def winner(race):
    return race.standings()[0].name


def test_with_no_evidence_the_recipe_that_is_usually_best_wins():
    assert winner(run(lambda name: 0.5, 0)[0]) == "learned-pool-5"


@pytest.mark.parametrize(
    ("family", "allowance"),
    [("zero-shot", 84), ("retrieval", 84), ("fixed", 260), ("plain KNN", 500)],
)
def test_a_family_that_is_far_ahead_wins(family, allowance):
    is_best, first_rows = FAMILIES[family], race_priors.first_rows(allowance // 2)

    def accuracy(name):
        return 0.75 if is_best(name) else 0.45

    races = [run(accuracy, allowance, seed, first_rows=first_rows)[0] for seed in range(20)]

    assert sum(is_best(winner(race)) for race in races) >= 18
    assert all(race.spent <= allowance for race in races)


@pytest.mark.parametrize("seed", range(5))
def test_a_recipe_that_cannot_win_gets_few_calls(seed):
    race, _ = run(lambda name: 0.05 if name == "zero-shot" else 0.7, 500, seed, first_rows=4)

    rows = {each.name: each.scored_on for each in race.standings()}
    assert min(rows.values()) >= 4
    assert rows["zero-shot"] <= 20 < 80 <= max(rows.values())


def test_a_cheaper_recipe_wins_only_if_it_loses_next_to_nothing():
    assert winner(run(lambda name: 1.0, 500)[0]) == "zero-shot"
    assert winner(
        run(lambda name: 1.0 if RECIPES[name].picker.shots == 5 else 0.9, 500)[0]
    ) not in (name for name, recipe in RECIPES.items() if recipe.picker.shots < 5)


def test_a_recipe_that_is_too_long_is_neither_scored_nor_chosen():
    race, pulls = run(lambda name: 0.2 + 0.1 * RECIPES[name].picker.shots, 200, most_tokens=80)

    assert {RECIPES[pull.arm].picker.shots for pull in pulls} == {0, 2}
    assert RECIPES[winner(race)].picker.shots == 2


def test_a_recipe_whose_calls_fail_is_not_chosen_for_its_prior():
    race, _ = run(lambda name: 0.3 if name == "zero-shot" else None, 200)

    assert winner(race) == "zero-shot"


def test_rows_that_fail_for_all_and_one_long_input_remove_no_recipe():
    race = Race(PRIORS, most_tokens=140, first_rows=8)
    while pull := race.ask(200):
        scores = [None if row < 5 else 1.0 for row in pull.rows]
        tokens = sum(400 if row == 5 else 100 for row in pull.rows if row >= 5)
        race.tell(Outcome(scores, failed=[row for row in pull.rows if row < 5], tokens=tokens))

    assert all(each.can_win for each in race.standings())


@pytest.mark.parametrize("seed", range(3))
def test_neither_a_restore_nor_a_smaller_allowance_changes_a_decision(seed):
    def accuracy(name):
        return random.Random(f"{seed}{name}").uniform(0.4, 0.7)

    race, pulls = run(accuracy, 240, seed)
    restored, again = run(accuracy, 240, seed, restore=True)
    _, fewer = run(accuracy, 120, seed)

    assert (again, restored.standings()) == (pulls, race.standings())
    assert fewer[:-1] == pulls[: len(fewer) - 1]


@pytest.mark.parametrize("count", [3, 64, 100])
def test_the_last_of_many_recipes_learns_from_its_scores(count):
    model = RaceModel([{str(number): Effect(0.5, 0.2)} for number in range(count)])
    scores = np.full((count, 80), np.nan)
    scores[0, :40], scores[-1] = 0.0, 1.0

    means = model.belief(scores, np.zeros(scores.shape, bool)).means

    assert (means[0], means[1], means[-1]) == pytest.approx((0, 0.5, 1), abs=0.02)

import json
import random
from typing import get_args

import pytest

from app.selection import race_priors
from app.selection.race import Contender, Race
from casebook.schemas.recipe import GeneratorName

RANKED = [[1, 2, 3, 4, 5], [6, 7, 8, 9, 10], [2, 4, 6, 8, 10]]
RECIPES = {
    recipe.name: recipe
    for recipe in race_priors.entrants(get_args(GeneratorName), [0, 2, 5], 5, RANKED)
}
CONTENDERS = [
    Contender(name, race_priors.effects_of(recipe, True, 0.05), 40 + 15 * recipe.shots, rows=500)
    for name, recipe in RECIPES.items()
]
FAMILIES = {
    "zero-shot": lambda name: name == "zero-shot",
    "retrieval": lambda name: "-pool" in name,
    "plain KNN": lambda name: name.startswith("knn-pool"),
    "fixed": lambda name: bool(RECIPES[name].subsets),
}


def run(accuracy, allowance, seed=0, restore=False, **options):
    """The race at its end, and its pulls. `accuracy` gives None for a recipe whose calls fail."""
    race, pulls = Race(CONTENDERS, **options), []
    while True:
        while pull := race.ask(allowance):
            pulls.append(pull)
        if not race.pending:
            return race, pulls
        name, rows = race.pending[0].name, race.pending[0].rows
        if (chance := accuracy(name)) is None:
            race.tell([None] * len(rows), failed=rows)
        else:
            race.tell([float(random.Random(f"{seed}{name}{j}").random() < chance) for j in rows])
        if restore:
            race = Race(CONTENDERS, **options, state=json.loads(json.dumps(race.dump())))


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

    races = [
        run(lambda name: 0.45 + 0.3 * is_best(name), allowance, seed, first_rows=first_rows)[0]
        for seed in range(20)
    ]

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
    assert winner(run(lambda name: 1.0 if RECIPES[name].shots == 5 else 0.9, 500)[0]) not in (
        name for name, recipe in RECIPES.items() if recipe.shots < 5
    )


def test_a_recipe_that_is_too_long_is_neither_scored_nor_chosen():
    race, pulls = run(lambda name: 0.2 + 0.1 * RECIPES[name].shots, 200, most_tokens=80)

    assert {RECIPES[pull.name].shots for pull in pulls} == {0, 2}
    assert RECIPES[winner(race)].shots == 2


def test_a_recipe_whose_calls_fail_is_not_chosen_for_its_prior():
    race, _ = run(lambda name: 0.3 if name == "zero-shot" else None, 200)

    assert winner(race) == "zero-shot"


def test_rows_that_fail_for_all_and_one_long_input_remove_no_recipe():
    race = Race(CONTENDERS, most_tokens=140, first_rows=8)
    while pull := race.ask(200):
        scores = [None if row < 5 else 1.0 for row in pull.rows]
        tokens = sum(400 if row == 5 else 100 for row in pull.rows if row >= 5)
        race.tell(scores, tokens, failed=[row for row in pull.rows if row < 5])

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

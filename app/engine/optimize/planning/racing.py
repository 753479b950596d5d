"""Plans what a job's race chooses among."""

from typing import get_args

from app.cascade.conditions import why_not_planned
from app.planning.budget import Rates, Shares, trials_for_cascade
from app.planning.plan import RacePlan
from app.scoring.settling import with_instruction
from app.selection.registry import minimum_budget
from casebook.prompting.wordings import OtherInstruction, OwnMessages, StoredWording
from casebook.schemas.job import Spend
from casebook.schemas.recipe import GeneratorName
from casebook.schemas.spec import Budget, SearchSpec
from casebook.schemas.task import Task
from casebook.schemas.values import Notice

_FEWER_SHOTS = 2
_UNDER_AUTO: list[GeneratorName] = [name for name in get_args(GeneratorName) if name != "mmr"]
"""`knn` is the one routing over the top subsets. More would only split the race's calls."""


def race_plan(search: SearchSpec, shots_given: bool) -> RacePlan:
    generators = _UNDER_AUTO if search.generator == "auto" else [search.generator]
    counts = _shot_counts(search, shots_given)
    return RacePlan(generators=generators, shot_counts=counts, shots_given=shots_given)


def wordings_of(task: Task, search: SearchSpec) -> list[StoredWording]:
    wordings: list[StoredWording] = [
        OtherInstruction(
            number=number, instruction=text, lists_labels=with_instruction(task, text).lists_labels
        )
        for number, text in enumerate(search.instructions, 1)
    ]
    return [*wordings, OwnMessages(prompt=search.own_prompt)] if search.own_prompt else wordings


def needs_search(race: RacePlan) -> bool:
    return any(picker.needs_search for picker in race.pickers)


def fewest_trials(search: SearchSpec, race: RacePlan, rows: int) -> int:
    """What the least search on so many validation rows takes, if the job has a search."""
    return minimum_budget(search, rows) if needs_search(race) else 0


def has_race(search: SearchSpec, race: RacePlan) -> bool:
    """Whether there are several recipes to choose among."""
    if search.instructions or len(race.pickers) > 1:
        return True
    # A searched subset has one size, so its only rival in a list of counts is 0.
    return 0 in race.shot_counts if needs_search(race) else len(race.shot_counts) > 1


def cascade_trials(
    task: Task, search: SearchSpec, rows: int, budget: Budget, rates: Rates, reserved: Spend
) -> int:
    """What a job with a `target_llm` keeps for fitting its cascade, on so many validation rows."""
    if why_not_planned(task, search, rows):
        return 0
    return trials_for_cascade(budget, rates.target_trial, reserved)


def race_warnings(search: SearchSpec, race: RacePlan, shares: Shares) -> list[Notice]:
    if shares.race_trials or not has_race(search, race):
        return []
    message = "There are too few calls to compare recipes, so the one that is usually best is used."
    return [Notice(code="generator_not_compared", message=message)]


def _shot_counts(search: SearchSpec, shots_given: bool) -> list[int]:
    if search.generator == "zero-shot":
        return [0]
    if isinstance(search.shots, list):
        return sorted(set(search.shots))
    if shots_given or search.generator != "auto":
        return [search.shots]
    return sorted({0, min(_FEWER_SHOTS, search.shots), search.shots})

"""Random examples: a fresh subset for every input. No calls."""

from app.selection.space import Space
from app.selection.strategy import Problem
from casebook.schemas.values import Subset


def random_examples(problem: Problem, inputs: int) -> list[Subset]:
    search = problem.search
    space = Space(len(problem.pool_vectors), search.shots, search.candidates, search.seed)
    return [space.at(number % space.size) for number in range(inputs)]

"""The product's strategies, by name."""

from app.selection import case, case_paper, halving
from app.selection.bandit import State
from app.selection.strategy import Problem, Strategy
from casebook.schemas.spec import SearchSpec, StrategyName


def start(problem: Problem) -> Strategy:
    return _CLASSES[problem.search.strategy].start(problem)


def restore(problem: Problem, state: State) -> Strategy:
    """Go on from `state`. The budget, concurrency, `top_m` and `epsilon` may have changed."""
    return _CLASSES[problem.search.strategy].restore(problem, state)


def minimum_budget(search: SearchSpec, rows: int) -> int:
    """The fewest trials that a search needs: one usual pull each for two subsets."""
    subsets = {tuple(s) for s in [*(search.candidates or ()), search.current_rows] if s}
    arms = min(len(subsets), 2) if search.candidates else 2
    return arms * min(_PULL_ROWS[search.strategy], rows)


_CLASSES: dict[StrategyName, type[case.Case | case_paper.CasePaper | halving.Halving]] = {
    "case": case.Case,
    "case-paper": case_paper.CasePaper,
    "halving": halving.Halving,
}
_PULL_ROWS: dict[StrategyName, int] = {
    "case": case.Case.tuning.pull_rows,
    "case-paper": case_paper.PULL_ROWS,
    "halving": halving.FIRST_ROWS,
}

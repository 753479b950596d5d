"""The bookkeeping that every strategy shares: arms, pending pulls, spend and the saved state."""

import base64
import json
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from app.selection.arm import Arm
from app.selection.bandit import OVERLAP, Outcome, Pull, State
from app.selection.space import Space
from app.selection.strategy import Problem, StopReason
from casebook.errors import Conflict
from casebook.schemas.values import Subset

STATE_VERSION = 2
READABLE_VERSIONS = (1, STATE_VERSION)
"""The two have the same shape."""


@dataclass(frozen=True)
class Decision:
    """Pull `arm` on `rows`, or with no arm: stop for `reason` once nothing is pending."""

    arm: Arm | None = None
    rows: range = range(0)
    reason: StopReason = "budget"
    gap: float | None = None


class Search(ABC):
    """The base of every strategy. A subclass supplies `_decide` and `_advance`."""

    def __init__(self, problem: Problem) -> None:
        search = problem.search
        self.problem = problem
        self.round = 0
        self.spent = 0
        self.gap: float | None = None
        self.stop_reason: StopReason | None = None
        self._rows = len(problem.row_vectors)
        self._current = tuple(search.current_rows or ())
        self._space = Space(
            len(problem.pool_vectors), search.subset_size, search.candidates, search.seed
        )
        self._arms: dict[Subset, Arm] = {}
        self._pending: list[Pull[Subset]] = []
        self._tried = 0

    @classmethod
    def start(cls, problem: Problem) -> Self:
        search = cls(problem)
        if search._current:
            search._arms[search._current] = Arm(search._current)
        search._advance()
        return search

    @classmethod
    def restore(cls, problem: Problem, state: State) -> Self:
        strategy, version = state.get("strategy"), state.get("version")
        if strategy != problem.search.strategy or version not in READABLE_VERSIONS:
            raise Conflict(
                "unreadable_checkpoint",
                f"The checkpoint is of strategy {strategy!r} in format version {version!r}, but "
                f"this job needs {problem.search.strategy!r} in version "
                f"{' or '.join(map(str, READABLE_VERSIONS))}. Run it with the strategy and the "
                "release of Casebook that wrote it, or start a new job.",
            )
        search = cls(problem)
        search.round, search.spent, search.gap = state["round"], state["spent"], state["gap"]
        search._tried = state["tried"]
        search._space.seed, search._space.drawn = state["seed"], state["drawn"]
        search._arms = {arm.subset: arm for arm in _unpack(state["arms"])}
        search._pending = [
            Pull(tuple(subset), tuple(range(first, stop)))
            for subset, first, stop in state["pending"]
        ]
        search._load(state)
        return search

    def dump(self) -> State:
        return {
            "version": STATE_VERSION,
            "strategy": self.problem.search.strategy,
            "round": self.round,
            "spent": self.spent,
            "gap": self.gap,
            "tried": self._tried,
            "seed": self._space.seed,
            "drawn": self._space.drawn,
            "arms": _pack(self._arms.values()),
            "pending": [[list(p.arm), p.rows[0], p.rows[-1] + 1] for p in self._pending],
        }

    @property
    def pending(self) -> Sequence[Pull[Subset]]:
        return tuple(self._pending)

    def ask(self, allowance: int) -> Pull[Subset] | None:
        if self._busy():
            return None
        decision = self._decide()
        arm = decision.arm
        stop = min(decision.rows.stop, arm.asked + allowance - self.spent) if arm else 0
        if arm is None or stop <= decision.rows.start:
            if not self._pending:
                self.stop_reason, self.gap = decision.reason, decision.gap
            return None
        self.stop_reason, self.gap = None, decision.gap
        if not arm.asked and arm.subset != self._current:
            self._tried += 1
        self.spent += max(stop - arm.asked, 0)
        arm.asked = max(arm.asked, stop)
        self._pending.append(Pull(arm.subset, tuple(range(decision.rows.start, stop))))
        return self._pending[-1]

    def tell(self, outcome: Outcome) -> None:
        pull = self._pending.pop(0)
        arm = self._arms[pull.arm]
        arm.usable &= outcome.usable
        rows = slice(pull.rows[0], pull.rows[-1] + 1)
        blank = [None] * len(pull.rows)
        arm.scores[rows] = outcome.scores if arm.usable else blank
        arm.answers[rows] = outcome.answers if arm.usable else blank
        self.round += 1
        self._advance()

    @abstractmethod
    def _decide(self) -> Decision:
        """Choose the next pull, or the reason to stop, and change nothing."""

    @abstractmethod
    def _advance(self) -> None:
        """Draw and drop arms, at the start and after each round."""

    def _load(self, state: State) -> None:  # noqa: B027
        """Take back what the strategy added to `dump`, if anything."""

    def _busy(self) -> bool:
        """Whether enough is pending. A second pull covers the wait for the first's last call."""
        calls = sum(len(pull.rows) for pull in self._pending)
        concurrency = self.problem.concurrency
        return calls >= OVERLAP * concurrency and len(self._pending) >= min(concurrency, 2)

    def _draw(self, count: int) -> list[Arm]:
        """Up to `count` arms that the search has never held."""
        drawn: list[Arm] = []
        while len(drawn) < count and self._space.left:
            subset = self._space.draw()
            if subset != self._current:
                drawn.append(Arm(subset))
        self._arms.update((arm.subset, arm) for arm in drawn)
        return drawn

    def _drop(self, arms: Iterable[Arm]) -> None:
        """Forget these arms for good, but for those that a pending pull will be told to."""
        awaited = {pull.arm for pull in self._pending}
        for subset in [arm.subset for arm in arms if arm.subset not in awaited]:
            del self._arms[subset]

    def _settled(self) -> StopReason:
        """Why a search ends whose gap index has closed."""
        others = self._space.size - 1 if self._current else self._space.size
        ran_out = not self._space.left and self._tried >= others
        return "exhausted" if ran_out and not self.problem.search.candidates else "converged"


def _pack(arms: Iterable[Arm]) -> str:
    """Compress the arms to a tenth of their size, since a state is written every round."""
    columns = zip(*((a.subset, a.asked, a.scores, a.answers, a.usable) for a in arms), strict=True)
    text = json.dumps(list(columns), separators=(",", ":"))
    return base64.b64encode(zlib.compress(text.encode())).decode()


def _unpack(packed: str) -> list[Arm]:
    columns = json.loads(zlib.decompress(base64.b64decode(packed)))
    return [Arm(tuple(subset), *rest) for subset, *rest in zip(*columns, strict=True)]

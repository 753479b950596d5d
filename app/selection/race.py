"""The race: spends calls on whole recipes, where they can still change the winner.

It is a bandit whose arms are recipes' names. Every recipe meets the same rows in the same
order, so that a hard row counts against none of them.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf, sqrt
from statistics import NormalDist, fmean

import numpy as np

from app.selection.bandit import OVERLAP, Outcome, Pull, State
from app.selection.race_model import Belief, Effect, RaceModel
from app.selection.ridge import Array
from casebook.errors import Conflict

VERSION = 1
PULL_ROWS = 4
_GROWTH = 8
"""A pull adds at least an eighth to a recipe's rows: fewer would seldom change a decision."""
_WORTH_A_PULL = 0.00005
"""The race is over when no recipe's next rows are expected to gain this much score."""
_MOST_SAVED = 0.01
"""The score that may be given up for the cheapest prompt in place of the dearest."""
_ROWS_AHEAD = 64
"""A comparison is worth what this many more rows could gain, not what certainty would."""
_ROWS_FOR_LENGTH = 24
"""Until a recipe has this many, its estimated length stands in for the rest."""
_NORMAL = NormalDist()


@dataclass(frozen=True)
class RecipePrior:
    """What is known of a recipe before the race."""

    name: str
    effects: Mapping[str, Effect]
    """Its score is their sum, by prior belief. Recipes that name one effect share it."""
    tokens: float
    """Its prompts' estimated length."""
    rows: int
    """It may be scored on this many of the race's rows."""
    possible_gain: float = 0.0
    """For one that stands in for a recipe still to be found: how much more that might score."""
    is_running: bool = True
    """If not, it is neither pulled nor chosen, but its scores still tell of its shared effects."""


@dataclass
class Record:
    """What the race has seen of a recipe."""

    scores: list[float | None] = field(default_factory=list)
    """Row by row. None where there is no score, which says nothing about the recipe."""
    failed: list[int] = field(default_factory=list)
    """The rows on which its call failed."""
    tokens: int = 0
    """Of the scored prompts, as the endpoint counted them."""

    @property
    def scored(self) -> list[float]:
        return [score for score in self.scores if score is not None]

    @property
    def skipped(self) -> int:
        """How many of its rows got no call, such as when a stage's money had run out."""
        return self.scores.count(None) - len(self.failed)


def without(state: State, names: Collection[str]) -> State:
    """A race's state with no pending pulls, and no records of these recipes."""
    records = {name: record for name, record in state["records"].items() if name not in names}
    return state | {"records": records, "pending": []}


@dataclass(frozen=True)
class Standing:
    """A recipe's place in the race."""

    name: str
    score: float | None
    scored_on: int
    tokens: float
    can_win: bool


class Race:
    def __init__(
        self,
        recipes: Sequence[RecipePrior],
        concurrency: int = 8,
        most_tokens: float | None = None,
        first_rows: int = 0,
        state: State | None = None,
    ) -> None:
        """Each gets `first_rows` whatever is believed. `state` may have had other recipes."""
        state = state or {"version": VERSION, "records": {}, "pending": []}
        if state["version"] != VERSION:
            message = "A newer release of Casebook wrote this job's race. Upgrade every process."
            raise Conflict("unreadable_checkpoint", message)
        self._recipes = list(recipes)
        self._concurrency = concurrency
        self._most_tokens = most_tokens or inf
        self._stored = stored = state["records"]
        self._records = {c.name: Record(**stored.get(c.name, {})) for c in recipes}
        self.pending = [
            Pull(name, tuple(range(first, stop))) for name, first, stop in state["pending"]
        ]

        self._first_rows = first_rows
        self._model = RaceModel([each.effects for each in recipes])
        tokens = np.array([each.tokens for each in recipes])
        possible_gain = np.array([each.possible_gain for each in recipes])
        self._bonus: Array = possible_gain - _MOST_SAVED * tokens / max(tokens.max(), 1)

    def dump(self) -> State:
        return {
            "version": VERSION,
            "records": self._stored
            | {name: dict(vars(each)) for name, each in self._records.items()},
            "pending": [[pull.arm, pull.rows[0], pull.rows[-1] + 1] for pull in self.pending],
        }

    @property
    def spent(self) -> int:
        """The trials asked for so far."""
        return sum(self._asked())

    def ask(self, allowance: int) -> Pull[str] | None:
        """The next pull, or None to wait for a `tell` or to stop. None changes nothing."""
        waiting = sum(len(pull.rows) for pull in self.pending)
        if waiting >= OVERLAP * self._concurrency or self.spent >= allowance:
            return None
        if (at := self._next()) is None:
            return None
        first, recipe = self._asked()[at], self._recipes[at]
        rows = min(max(PULL_ROWS, first // _GROWTH), allowance - self.spent, recipe.rows - first)
        self.pending.append(Pull(recipe.name, tuple(range(first, first + rows))))
        return self.pending[-1]

    def tell(self, outcome: Outcome) -> None:
        """Takes the outcome of the oldest pending pull."""
        record = self._records[self.pending.pop(0).arm]
        record.scores = [*record.scores, *outcome.scores]
        record.failed = [*record.failed, *outcome.failed]
        record.tokens += outcome.tokens

    def standings(self) -> list[Standing]:
        """Best first, by expected score less a little for length. The first is the winner.

        Once any has a score, one without cannot win: its prompts might not even be answered.
        """
        worth = self._belief().means
        found = []
        for recipe in self._recipes:
            scored = self._records[recipe.name].scored
            score = fmean(scored) if scored else None
            tokens, can_win = self._tokens(recipe), self._can_win(recipe)
            found.append(Standing(recipe.name, score, len(scored), tokens, can_win))
        order = sorted(
            range(len(found)),
            key=lambda a: (not found[a].can_win, not found[a].scored_on, -worth[a]),
        )
        return [found[a] for a in order]

    def scored_rows(self, name: str) -> list[int]:
        """The positions of the rows that a recipe's score is of."""
        return [at for at, score in enumerate(self._records[name].scores) if score is not None]

    def has_beaten(self, name: str, other: str) -> bool:
        """Whether it scored more on the rows that both were scored on."""
        pairs = zip(self._records[name].scores, self._records[other].scores, strict=False)
        return sum(a - b for a, b in pairs if a is not None and b is not None) > 1e-9

    def chance_to_lead(self, name: str, doubt: float) -> float:
        """The chance that it beats the best other, with its possible gain known within `doubt`."""
        worth, covariance, _ = self._belief()
        alive = {c.name: a for a, c in enumerate(self._recipes) if self._can_win(c)}
        if (a := alive.pop(name, None)) is None or not alive:
            return float(a is not None)
        b = max(alive.values(), key=lambda other: worth[other])
        return _NORMAL.cdf((worth[a] - worth[b]) / sqrt(_apart(covariance, a, b) + doubt**2))

    def _next(self) -> int | None:
        """The leader or the challenger most worth more rows, whichever has seen fewer."""
        belief, asked = self._belief(), self._asked()
        alive = [a for a, each in enumerate(self._recipes) if self._can_win(each)]
        alive.sort(key=lambda a: -belief.means[a])
        unfinished = [a for a in alive if asked[a] < self._recipes[a].rows]
        if len(alive) < 2:
            return None
        b = alive[0]
        for a in unfinished:
            # The leader needs a score, or it could not be chosen.
            tried = asked[a] - self._records[self._recipes[a].name].skipped
            if tried < self._first_rows or (a == b and not tried):
                return a
        values = {
            a: _value_of_rows(belief, a, b)
            for a in alive[1:]
            if a in unfinished or (b in unfinished and asked[b] < asked[a])
        }
        s = max(values, key=values.__getitem__, default=None)
        if s is None or values[s] < _WORTH_A_PULL:
            return None
        return min((a for a in (s, b) if a in unfinished), key=lambda a: asked[a])

    def _asked(self) -> list[int]:
        asked = {name: len(record.scores) for name, record in self._records.items()}
        return list((asked | {pull.arm: pull.rows[-1] + 1 for pull in self.pending}).values())

    def _tokens(self, recipe: RecipePrior) -> float:
        record = self._records[recipe.name]
        counted = len(record.scored) if record.tokens else 0
        rows = max(counted, _ROWS_FOR_LENGTH)
        return (record.tokens + recipe.tokens * (rows - counted)) / rows

    def _can_win(self, recipe: RecipePrior) -> bool:
        record, records = self._records[recipe.name], self._records.values()
        # A row that fails for all, as a filtered one does, is not this recipe's fault.
        failures = sum(
            any(row < len(each.scores) and each.scores[row] is not None for each in records)
            for row in record.failed
        )
        mostly_fails = failures >= PULL_ROWS and failures > len(record.scored)
        fits = self._tokens(recipe) <= self._most_tokens
        return recipe.is_running and fits and not mostly_fails

    def _belief(self) -> Belief:
        """The posterior of what each recipe is worth: with its possible gain, less its length."""
        asked = self._asked()
        scores = np.full((len(asked), max(asked)), np.nan)
        awaited = np.zeros(scores.shape, bool)
        for a, record in enumerate(self._records.values()):
            scores[a, : len(record.scores)] = np.array(record.scores, float)
            awaited[a, len(record.scores) : asked[a]] = True
        belief = self._model.belief(scores, awaited)
        return belief._replace(means=belief.means + self._bonus)


def _apart(covariance: Array, a: int, b: int) -> float:
    """The variance of the difference between two recipes."""
    return max(float(covariance[a, a] + covariance[b, b] - 2 * covariance[a, b]), 1e-12)


def _value_of_rows(belief: Belief, a: int, b: int) -> float:
    """What more rows are expected to gain, by showing that a is better than the leader b.

    They move the difference's mean with the deviation V / √(V + N / rows), for V its variance
    and N its noise.
    """
    doubt, noise = _apart(belief.covariance, a, b), _apart(belief.noise, a, b) / _ROWS_AHEAD
    return _expected_improvement(belief.means[a] - belief.means[b], doubt / sqrt(doubt + noise))


def _expected_improvement(lead: float, deviation: float) -> float:
    """E max(0, d) = μ Φ(μ/σ) + σ φ(μ/σ), for a difference d with mean μ and deviation σ."""
    return lead * _NORMAL.cdf(lead / deviation) + deviation * _NORMAL.pdf(lead / deviation)

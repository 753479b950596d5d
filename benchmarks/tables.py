"""Replay tables: one model's recorded answers for many subsets, and seeded replays on them."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from app.evaluation.splits import stratified_order
from app.models.embeddings import Embedder
from app.selection import registry
from app.selection.bandit import Outcome
from app.selection.strategy import Problem, Strategy
from app.settings import Settings
from casebook.schemas.spec import SearchSpec
from casebook.schemas.values import Subset, Vectors

CANDIDATES = 100
NO_LABEL = -1

Method = Callable[[Problem], Strategy]
Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class Table:
    name: str
    pool_vectors: Vectors
    item_vectors: Vectors
    pool_labels: Numbers
    item_labels: Numbers
    answers: dict[Subset, Numbers]
    """For each recorded subset, the label answered on each item."""

    @classmethod
    def read(cls, folder: Path, embed: Callable[[list[str]], Vectors]) -> Self:
        pool, items, recorded = (
            _lines(folder / f"{name}.jsonl") for name in ("pool", "items", "answers")
        )
        labels = sorted({row["label"].lower() for row in pool + items})
        numbers = {label: number for number, label in enumerate(labels)}

        def numbered(texts: list[str]) -> Numbers:
            return np.array([numbers.get(text.lower(), NO_LABEL) for text in texts])

        return cls(
            folder.name,
            *(embed([row["text"] for row in rows]) for rows in (pool, items)),
            *(numbered([row["label"] for row in rows]) for rows in (pool, items)),
            {tuple(line["subset"]): numbered(line["answers"]) for line in recorded},
        )


def _lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def read_tables(paths: list[Path]) -> list[Table]:
    """Each path is a table, or a folder of tables. A table is complete once it has task.json."""
    found = (
        file for path in paths for file in [*path.glob("task.json"), *path.glob("*/task.json")]
    )
    folders = sorted({file.parent.resolve() for file in found})
    if not folders:
        raise SystemExit(f"No table in {', '.join(map(str, paths))}: none has a task.json.")
    if len({folder.name for folder in folders}) < len(folders):
        raise SystemExit("Two tables have the same folder name. Rename one.")
    embed = Embedder(Settings().embedding_model).embed
    return [Table.read(folder, embed) for folder in folders]


def _restored(strategy: Strategy, problem: Problem) -> Strategy:
    """Only the product's strategies have a state."""
    state = strategy.dump()
    search = problem.search.model_copy(update={"strategy": state["strategy"]})
    return registry.restore(replace(problem, search=search), state)


class Replay:
    """Some of a table's subsets as candidates, half its items to search on, and half held out."""

    def __init__(self, table: Table, seed: int) -> None:
        rng = np.random.default_rng(seed)
        subsets = list(table.answers)
        candidates = [subsets[number] for number in rng.permutation(len(subsets))[:CANDIDATES]]
        validation, self._held_out = np.array_split(rng.permutation(len(table.item_labels)), 2)
        self._rows = validation[stratified_order(table.item_labels[validation].tolist(), rng)]
        self._table = table
        self._right = {subset: table.answers[subset] == table.item_labels for subset in candidates}
        self._average = np.mean([right[self._held_out] for right in self._right.values()])
        self.problem = Problem(
            table.pool_vectors,
            table.item_vectors[self._rows],
            table.pool_labels,
            table.item_labels[self._rows],
            SearchSpec(shots=len(subsets[0]), seed=seed, candidates=list(map(list, candidates))),
            budget=0,
        )

    def search(
        self, method: Method, budgets: Sequence[int], concurrency: int = 8
    ) -> tuple[list[Subset], int]:
        """The method's ranking, and the calls that it spent.

        It starts on the first budget, and is restored into each later one as that runs out.
        """
        first, *later = (replace(self.problem, budget=b, concurrency=concurrency) for b in budgets)
        strategy = method(first)
        self._spend(strategy, first.budget)
        for problem in later:
            strategy = _restored(strategy, problem)
            self._spend(strategy, problem.budget)
        return [ranked.subset for ranked in strategy.ranking()], strategy.spent

    def _spend(self, strategy: Strategy, calls: int) -> None:
        while True:
            while strategy.ask(calls) is not None:
                pass
            if not strategy.pending:
                return
            pull = strategy.pending[0]
            items = self._rows[list(pull.rows)]
            scores = self._right[pull.arm][items].astype(float).tolist()
            answers = self._table.answers[pull.arm][items].tolist()
            labels = (None if answer == NO_LABEL else answer for answer in answers)
            strategy.tell(Outcome(tuple(scores), tuple(labels)))

    def gain(self, subset: Subset) -> float:
        """Its held-out accuracy, less the candidates' mean."""
        return float(self._right[subset][self._held_out].mean() - self._average)

    def exhaustive_gain(self) -> float:
        """The gain of the candidate that is best on all validation rows; of tied ones, the mean."""
        scores = {subset: right[self._rows].sum() for subset, right in self._right.items()}
        best = max(scores.values())
        return float(np.mean([self.gain(subset) for subset in scores if scores[subset] == best]))


@dataclass(frozen=True)
class Shares:
    """One method on one table: each replay's gain, over the mean gain of exhaustive scoring."""

    best: NDArray[np.float64]
    spent: float


def measure(
    replays: list[Replay], method: Method, budgets: Sequence[int], concurrency: int = 8
) -> Shares:
    """A search that ranks nothing gains nothing: it is left with a random subset."""
    exhaustive = np.mean([replay.exhaustive_gain() for replay in replays])
    taken = []
    for replay in replays:
        top, spent = replay.search(method, budgets, concurrency)
        taken.append((replay.gain(top[0]) if top else 0, spent))
    best, spent = np.array(taken).T
    return Shares(best / exhaustive, float(spent.mean()))

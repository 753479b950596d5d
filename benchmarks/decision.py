"""What a round of the search costs as the pool and the calls grow: time, and checkpoint size.

    python -m benchmarks.decision

The model is simulated: a subset's chance of a right answer is the mean of its exemplars' own.
"""

import argparse
import json
from statistics import median
from time import process_time
from typing import NamedTuple

import numpy as np

from app.selection import registry
from app.selection.bandit import Outcome
from app.selection.strategy import Problem
from casebook.schemas.spec import SearchSpec, StrategyName
from casebook.schemas.values import Vectors

SIZES = [(1_000, 1_500), (100_000, 1_500), (1_000, 15_000)]
"""Pool rows, and calls in. The first is what the others are compared with."""
STRATEGIES: list[StrategyName] = ["case", "halving"]
"""`case-paper` can stop before it has spent this much, since its repeated pulls are free."""
ROWS = 100
LABELS = 5
DIMENSION = 384
MEASURED_CALLS = 600


class Cost(NamedTuple):
    decision_ms: float
    dump_ms: float
    restore_ms: float
    checkpoint_kb: float


def _vectors(rng: np.random.Generator, count: int) -> Vectors:
    vectors = rng.standard_normal((count, DIMENSION), dtype=np.float32) + np.float32(0.5)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def measure(name: StrategyName, pool: int, calls: int) -> Cost:
    """Time the rounds that follow `calls`. A decision is a `tell` and the `ask`s after it."""
    rng = np.random.default_rng(0)
    worth = rng.uniform(0.2, 0.8, pool)
    row_labels = np.arange(ROWS) % LABELS
    search = SearchSpec(strategy=name)
    vectors, pool_labels = (_vectors(rng, pool), _vectors(rng, ROWS)), np.arange(pool) % LABELS
    problem = Problem(*vectors, pool_labels, row_labels, search, calls + 2 * MEASURED_CALLS)
    strategy = registry.start(problem)
    strategy.ask(problem.budget)
    decisions, dumps, sizes = [], [], []
    while strategy.spent < calls + MEASURED_CALLS:
        pull = strategy.pending[0]
        right = rng.random(len(pull.rows)) < worth[list(pull.arm)].mean()
        errors = np.where(right, 0, rng.integers(1, LABELS, len(right)))
        answers = (row_labels[list(pull.rows)] + errors) % LABELS
        began = process_time()
        strategy.tell(Outcome(tuple(right.astype(float).tolist()), tuple(answers.tolist())))
        while strategy.ask(problem.budget):
            pass
        decided = process_time()
        if strategy.spent >= calls:
            sizes.append(len(json.dumps(strategy.dump())))
            dumps.append(process_time() - decided)
            decisions.append(decided - began)
    state, restores = strategy.dump(), []
    for _ in range(5):
        began = process_time()
        registry.restore(problem, state).ranking()
        restores.append(process_time() - began)
    times = (np.mean(decisions), np.mean(dumps), median(restores))
    return Cost(*(1000 * float(seconds) for seconds in times), max(sizes) / 1000)


def main() -> None:
    argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    ).parse_args()
    print("| Strategy | Pool | Calls in | Decision, ms | Dump, ms | Restore, ms | Checkpoint, kB |")
    print("|---" * 7 + "|")
    for name in STRATEGIES:
        costs = [measure(name, pool, calls) for pool, calls in SIZES]
        for (pool, calls), cost in zip(SIZES, costs, strict=True):
            cells = (
                f"{value:.3g}" + (f" ({value / base:.1f}×)" if cost is not costs[0] else "")
                for value, base in zip(cost, costs[0], strict=True)
            )
            print(f"| `{name}` | {pool:,} | {calls:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

"""The CASE paper's synthetic experiment: find the top 3 arms of a linear bandit.

python -m benchmarks.synthetic [--runs 500] [--plot docs/img/synthetic.png]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from app.selection import ridge
from app.selection.ridge import Array
from benchmarks.peers.gap_index import Contest, LinearModel, Positions, Rule
from benchmarks.peers.lingape import LinGapE
from benchmarks.peers.lingifa import LinGifa
from benchmarks.plots import panels

SIZES = (7, 10, 20)
DIMENSION = 3
TOP = CHALLENGERS = 3
LEAST_GAP = 0.15
"""Between the last arm of the top and the next. As it nears 0, the pulls needed have no bound."""

Round = Callable[[LinearModel], tuple[Contest, int]]
"""From the model so far, to the contest and the arm to pull."""


class Measures(NamedTuple):
    pulls: float
    comparisons: float
    milliseconds: float
    wrong: float


def make_bandit(size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Unit-length features, and the arms' true means under a unit-length α."""
    while True:
        drawn = rng.normal(size=(size + 1, DIMENSION))
        drawn /= np.linalg.norm(drawn, axis=1, keepdims=True)
        xs, means = drawn[1:], drawn[1:] @ drawn[0]
        ordered = np.sort(means)
        if ordered[-TOP] - ordered[-TOP - 1] >= LEAST_GAP:
            return xs, means


def every_arm(rule: Rule, xs: Array, rng: np.random.Generator) -> Round:
    def play(model: LinearModel) -> tuple[Contest, int]:
        contest, variances = model.decide(xs, rule, TOP)
        return contest, int(variances.argmin())

    return play


def challenger_sampling(xs: Array, rng: np.random.Generator) -> Round:
    """CASE. `order` holds U_t, then N_t, then the other arms."""
    order: Positions = rng.permutation(len(xs))
    held = TOP + CHALLENGERS

    def rule(means: Array, gaps: Array, m: int) -> Contest:
        b, s = ridge.most_ambiguous(gaps, m)
        return Contest(order[:m].copy(), b, s, float(gaps[s, b]), m * CHALLENGERS)

    def play(model: LinearModel) -> tuple[Contest, int]:
        means = xs[order[:held]] @ model.alpha
        worst, best = means[:TOP].argmin(), TOP + means[TOP:].argmax()
        if means[best] > means[worst]:
            order[[worst, best]] = order[[best, worst]]
        rng.shuffle(order[held:])
        challengers = order[TOP : held + CHALLENGERS]
        challengers[:] = challengers[np.argsort(-xs[challengers] @ model.alpha)]
        contest, variances = model.decide(xs[order[:held]], rule, TOP)
        return contest, int(order[variances.argmin()])

    return play


METHODS: dict[str, Callable[[Array, np.random.Generator], Round]] = {
    "CASE": challenger_sampling,
    "LinGapE": partial(every_arm, LinGapE.rule),
    "LinGIFA": partial(every_arm, LinGifa.rule),
}


def run(method: str, size: int, seed: int) -> Measures:
    """Every method meets the same bandit for the same seed. It stops at ε = 0."""
    rng = np.random.default_rng([size, seed])
    xs, means = make_bandit(size, rng)
    started = time.process_time()
    play, model, comparisons = METHODS[method](xs, rng), LinearModel(DIMENSION), 0
    while True:
        contest, arm = play(model)
        comparisons += contest.comparisons
        if contest.index <= 0:
            break
        model.update(xs[arm], rng.normal(means[arm], ridge.SIGMA))
    wrong = set(contest.top) != set(np.argsort(means)[-TOP:])
    return Measures(model.pulls, comparisons, 1000 * (time.process_time() - started), wrong)


def measure(runs: int) -> dict[tuple[int, str], Measures]:
    """Means over the runs. The methods take turns, so that a busy machine slows them alike."""
    results = {}
    for size in SIZES:
        taken = np.array([[run(method, size, seed) for method in METHODS] for seed in range(runs)])
        for method, means in zip(METHODS, taken.mean(axis=0), strict=True):
            results[size, method] = Measures(*means)
    return results


def plot(results: dict[tuple[int, str], Measures], path: Path) -> None:
    with panels(path, 3, height=2.8) as row:
        for axes, name in zip(row, Measures._fields, strict=False):
            for method in METHODS:
                values = [getattr(results[size, method], name) for size in SIZES]
                axes.plot(SIZES, values, "o-", label=method)
            axes.set(xlabel="Arms", title=f"{name.capitalize()} a run", xticks=SIZES, ylim=0)
        row[1].legend()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    results = measure(args.runs)
    print("| Arms | Method | Comparisons a round | Comparisons | Pulls | Time | ÷ CASE | Wrong |")
    print("|---" * 8 + "|")
    for (size, method), (pulls, comparisons, milliseconds, wrong) in results.items():
        ratio = milliseconds / results[size, "CASE"].milliseconds
        print(
            f"| {size} | {method} | {comparisons / (pulls + 1):.0f} | {comparisons:,.0f} "
            f"| {pulls:.0f} | {milliseconds:.1f} ms | {ratio:.2f} | {wrong:.1%} |"
        )
    if args.plot:
        plot(results, args.plot)


if __name__ == "__main__":
    main()

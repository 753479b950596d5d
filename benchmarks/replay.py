"""Every search on recorded answers, by calls spent.

    python benchmarks/replay.py TABLES [TABLES ...] --plot replay.png

A replay draws 100 of a table's subsets as candidates, and halves its items into validation and
held-out rows. A method's gain is its pick's held-out accuracy less the candidates' mean. The
figures are mean gains as shares of that of scoring every candidate on every validation row.
"""

import argparse
import itertools
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import numpy as np

if not __package__:  # run as a script
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from app.selection import registry
from app.selection.ridge import Array
from app.selection.strategy import Problem, Strategy
from benchmarks.peers import ON_CANDIDATES, SEARCHES
from benchmarks.plots import panels
from benchmarks.simulated import MODELS, simulate
from benchmarks.tables import Method, Replay, Shares, Table, measure, read_tables
from casebook.schemas.spec import StrategyName

Results = dict[tuple[str, int], list[Shares]]
"""By method and budget, one entry a table."""


def product(strategy: StrategyName, problem: Problem) -> Strategy:
    search = problem.search.model_copy(update={"strategy": strategy})
    return registry.start(replace(problem, search=search))


RESTORABLE: dict[str, Method] = {name: partial(product, name) for name in get_args(StrategyName)}
METHODS = RESTORABLE | {name: SEARCHES[name] for name in ON_CANDIDATES}


def run(
    tables: list[Table],
    methods: list[str],
    budgets: list[int],
    seeds: int,
    concurrency: int,
    keep: Path,
    stages: Sequence[int] = (),
) -> Results:
    """Figures already in `keep` are read, not measured again.

    A search spends each of the smaller budgets in `stages` before it is given its own.
    """
    replays = [[Replay(table, seed) for seed in range(seeds)] for table in tables]
    results: Results = defaultdict(list)
    for calls, name in itertools.product(budgets, methods):
        steps = [*sorted(stage for stage in stages if stage < calls), calls]
        for table, its_replays in zip(tables, replays, strict=True):
            settings = "-".join(map(str, [table.name, name, *steps, seeds, concurrency]))
            path = keep / f"{settings}.npz"
            if not path.exists():
                np.savez(path, **vars(measure(its_replays, METHODS[name], steps, concurrency)))
            results[name, calls].append(Shares(**np.load(path)))
        mean = _mean(_gains(results[name, calls]).mean(axis=0))
        print(f"{name} at {calls}: {mean}", file=sys.stderr)
    return results


def report(results: Results, tables: list[str]) -> str:
    lines = []
    for calls in dict.fromkeys(calls for _, calls in results):
        heads = [f"{calls:,} calls", *tables, "Mean", "Spent"]
        lines += ["| " + " | ".join(heads) + " |", "|---" * len(heads) + "|"]
        for method, shares in ((m, shares) for (m, c), shares in results.items() if c == calls):
            spent = np.mean([share.spent for share in shares])
            lines.append(f"| `{method}` | {_cells(_gains(shares))} | {spent:,.0f} |")
        if ("case", calls) in results and ("halving", calls) in results:
            lead = _gains(results["case", calls]) - _gains(results["halving", calls])
            lines.append(f"| Lead over `halving` | {_cells(lead, '+.2f')} | |")
        lines.append("")
    note = "± is one standard error over replays, for these tables. The lead is that of `case`."
    return "\n".join([*lines, note])


def _gains(shares: list[Shares]) -> Array:
    """By table and seed."""
    return np.array([share.best for share in shares])


def _cells(gains: Array, style: str = ".2f") -> str:
    """One for each table, and one for their mean."""
    return " | ".join(_mean(by_seed, style) for by_seed in [*gains, gains.mean(axis=0)])


def _mean(by_seed: Array, style: str = ".2f") -> str:
    return f"{by_seed.mean():{style}} ± {by_seed.std() / np.sqrt(len(by_seed)):.2f}"


def plot(results: Results, tables: list[str], path: Path) -> None:
    budgets = sorted({calls for _, calls in results})
    with panels(path, len(budgets), height=4) as row:
        for axes, calls in zip(row, budgets, strict=True):
            for method in dict.fromkeys(method for method, _ in results):
                shares = [share.best.mean() for share in results[method, calls]]
                axes.plot(shares, tables, "o" if method in RESTORABLE else "x", label=method)
            axes.set(title=f"{calls:,} calls", xlabel="Share of the exhaustive gain")
            axes.invert_yaxis()
        row[-1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", type=Path, nargs="*", help="tables, or folders of them")
    parser.add_argument("--simulated", action="store_true", help="add tables of simulated models")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--calls", type=int, nargs="+", default=[240, 480, 1420])
    parser.add_argument(
        "--stages", type=int, nargs="+", default=[], help="smaller budgets to be restored from"
    )
    parser.add_argument("--replays", type=int, default=100, help="seeds from 0")
    parser.add_argument("--concurrency", type=int, default=8)
    parser.add_argument(
        "--keep", type=Path, help="a folder to resume from. Empty it when a method changes"
    )
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    if not args.tables and not args.simulated:
        parser.error("give tables, or --simulated")
    if args.stages and not RESTORABLE.keys() >= set(args.methods):
        parser.error(f"--stages needs --methods among {', '.join(RESTORABLE)}")
    tables = read_tables(args.tables) if args.tables else []
    if args.simulated:
        tables += [simulate(name, model) for name, model in MODELS.items()]
    names = [table.name for table in tables]
    with TemporaryDirectory() as scratch:
        keep = args.keep or Path(scratch)
        keep.mkdir(parents=True, exist_ok=True)
        results = run(
            tables, args.methods, args.calls, args.replays, args.concurrency, keep, args.stages
        )
    print(report(results, names))
    if args.plot:
        plot(results, names, args.plot)


if __name__ == "__main__":
    main()

"""Vary the constants of `case` one at a time, and score the choice on tables that had no say.

    python -m benchmarks.tune TABLES [TABLES ...] --variants "width=1.5" "first_rows=8 noise=0.3"

For each table in turn, the variant with the best mean on the other tables is chosen, and scored on
that one. This covers the choice among the variants, not the design that they all share.
"""

import argparse
from ast import literal_eval
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.selection.case import Case
from app.selection.tuning import Normal
from benchmarks.simulated import MODELS, simulate
from benchmarks.tables import Method, Replay, measure, read_tables

FIRST_SEED = 1000
"""Clear of the seeds that replay.py reports on."""
VARIANTS = ["chance=0,0", "bias_to_shown=0,0", "first_rows=8"]


def varied(variant: str) -> Method:
    """`case` with changes such as `width=1.5`, or `balance=0,0.04` for a mean and a deviation."""
    changes: dict[str, Any] = {}
    for name, text in (change.split("=") for change in variant.split()):
        value = literal_eval(text)
        changes[name] = Normal(*value) if isinstance(value, tuple) else value

    class Varied(Case):
        tuning = replace(Case.tuning, **changes)

    return Varied.start


def leave_one_out(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    """From shares by variant, table and budget: each table's under the others' best variant."""
    by_table = shares.mean(axis=2)
    chosen = (by_table.sum(axis=1, keepdims=True) - by_table).argmax(axis=0)
    return shares[chosen, np.arange(len(chosen))]


def _line(name: str, shares: NDArray[np.float64]) -> str:
    cells = (" / ".join(f"{share:.2f}" for share in row) for row in [*shares, shares.mean(axis=0)])
    return f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", type=Path, nargs="+", help="tables, or folders of them")
    parser.add_argument("--simulated", action="store_true", help="add tables of simulated models")
    parser.add_argument("--variants", nargs="+", default=VARIANTS)
    parser.add_argument("--calls", type=int, nargs="+", default=[240, 480])
    parser.add_argument("--replays", type=int, default=100)
    args = parser.parse_args()
    methods = {"As shipped": varied("")} | {f"`{text}`": varied(text) for text in args.variants}
    tables = read_tables(args.tables)
    if args.simulated:
        tables += [simulate(name, model, FIRST_SEED) for name, model in MODELS.items()]
    seeds = range(FIRST_SEED, FIRST_SEED + args.replays)
    replays = [[Replay(table, seed) for seed in seeds] for table in tables]
    calls = " / ".join(map(str, args.calls))
    print(f"| {calls} calls | {' | '.join(table.name for table in tables)} | Mean |")
    print("|---" * (len(tables) + 2) + "|")
    shares = []
    for name, method in methods.items():
        shares.append([[measure(t, method, [c]).best.mean() for c in args.calls] for t in replays])
        print(_line(name, np.array(shares[-1])), flush=True)
    print(_line("Chosen on the other tables", leave_one_out(np.array(shares))))


if __name__ == "__main__":
    main()

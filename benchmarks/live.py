"""Every method on the real model and the rows of replay tables, at one budget.

    python -m benchmarks.live TABLE... [--seeds lens=1 promptpg=0] [--plot docs/img/live.png]

Replies are kept under .cache/, so a run can be stopped, and a rerun is free.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from app.domain.result import Routing
from app.selection import registry
from benchmarks import live_report
from benchmarks.live_trial import LiveTask, Run, Trial
from benchmarks.peers import SEARCHES, WITHOUT_CALLS
from benchmarks.peers.promptpg import PromptPg
from benchmarks.peers.random_examples import random_examples
from benchmarks.peers.random_search import RandomSearch

EXHAUSTIVE = "exhaustive scoring"
BEST = {"best": Routing()}
ROUTED = BEST | {f"knn over {top}": Routing(generator="knn", subsets=top) for top in (3, 5)}

Method = Callable[[str, Trial, int], dict[str, Run]]
"""From its name, a trial and the budget, to its rows of the table."""


def searched(
    name: str, trial: Trial, budget: int, *, recorded: bool, routed: bool = False
) -> dict[str, Run]:
    problem = trial.problem(budget, "case" if name in SEARCHES else name, recorded=recorded)
    strategy = SEARCHES.get(name, registry.start)(problem)
    ranked = trial.search(strategy, problem)
    rows = {f"{name}, {how}": routing for how, routing in ROUTED.items()}
    return {
        row: Run(trial.routed_accuracy(routing, ranked), strategy.spent)
        for row, routing in (rows if routed else {name: Routing()}).items()
    }


def auto(name: str, trial: Trial, budget: int) -> dict[str, Run]:
    run, chosen = trial.auto(budget)
    print(f"auto chose {chosen}", file=sys.stderr)
    return {"case, auto": run}


def exhaustive(name: str, trial: Trial, budget: int) -> dict[str, Run]:
    rows = len(trial.validation)
    problem = trial.problem(len(trial.task.recorded) * rows, recorded=True)
    ranked = trial.search(RandomSearch(problem, rows), problem)
    return {EXHAUSTIVE: Run(trial.routed_accuracy(Routing(), ranked), problem.budget)}


def promptpg(name: str, trial: Trial, budget: int) -> dict[str, Run]:
    problem = trial.problem(budget)
    policy = PromptPg(problem)
    trial.search(policy, problem)
    picks = [policy.pick(query) for query in trial.task.item_vectors[trial.held_out]]
    return {name: Run(trial.accuracy(picks), policy.spent)}


def one_subset(name: str, trial: Trial, budget: int) -> dict[str, Run]:
    subset = WITHOUT_CALLS[name](trial.problem(budget))
    return {name: Run(trial.routed_accuracy(Routing(), [subset]), 0)}


def from_pool(name: str, trial: Trial, budget: int) -> dict[str, Run]:
    return {name: Run(trial.routed_accuracy(Routing(generator=name), []), 0)}


def at_random(name: str, trial: Trial, budget: int) -> dict[str, Run]:
    subsets = random_examples(trial.problem(budget, recorded=True), len(trial.held_out))
    return {name: Run(trial.accuracy(subsets), 0)}


_ON_RECORDED = ("case-paper", "random-search-20", "random-search-50", "lingape", "lingifa")
METHODS: dict[str, tuple[Method, int]] = {
    "exhaustive": (exhaustive, 5),
    "case": (partial(searched, recorded=False, routed=True), 5),
    "auto": (auto, 5),
    "halving": (partial(searched, recorded=True, routed=True), 5),
    **dict.fromkeys((*_ON_RECORDED, "one-time", "fit-once"), (partial(searched, recorded=True), 5)),
    **dict.fromkeys(("explora-10", "lens"), (partial(searched, recorded=False), 2)),
    "promptpg": (promptpg, 2),
    "knn-pool": (from_pool, 5),
    **dict.fromkeys(WITHOUT_CALLS, (one_subset, 5)),
    "random-examples": (at_random, 5),
}
"""With the seeds that each gets. Those whose arms are plain uniform draws take the table's."""


def compare(
    tasks: list[LiveTask], budget: int, seeds: dict[str, int]
) -> dict[str, live_report.Runs]:
    results: dict[str, live_report.Runs] = defaultdict(dict)
    for seed in range(max(seeds.values())):
        for name in (name for name in METHODS if seed < seeds[name]):
            for task in tasks:
                for row, run in METHODS[name][0](name, Trial(task, seed), budget).items():
                    results[row][task.name, seed] = run
                    print(f"{task.name}, seed {seed}, {row}: {run.accuracy:.2f}", file=sys.stderr)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--calls", type=int, default=480)
    parser.add_argument("--seeds", nargs="+", default=[], metavar="METHOD=COUNT")
    parser.add_argument("--only", nargs="+", default=list(METHODS), choices=list(METHODS))
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    seeds = {name: count * (name in args.only) for name, (_, count) in METHODS.items()}
    for name, _, count in (each.partition("=") for each in args.seeds):
        if name not in METHODS or not count.isdigit():
            parser.error(f"--seeds takes METHOD=COUNT, with a method among {', '.join(METHODS)}")
        seeds[name] = int(count)
    seeds["exhaustive"] = max(seeds.values())
    results = compare([LiveTask(folder) for folder in args.tables], args.calls, seeds)
    print(live_report.table(results, EXHAUSTIVE))
    if args.plot:
        live_report.plot(results, EXHAUSTIVE, args.plot)


if __name__ == "__main__":
    main()

"""`case` beside DSPy's optimisers, on the same model, rows and prompt text.

    python -m benchmarks.beside_dspy TABLE... [--seeds 2] [--plot docs/img/dspy.png]

Replies are kept under .cache/, so a run can be stopped, and a rerun is free.
"""

import argparse
import contextlib
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dspy
import numpy as np
from dspy import lm15
from dspy.adapters.base import Prompt as DspyPrompt

from app.domain.prompt import Prompt
from app.domain.result import Routing
from app.prompting.render import render
from app.selection import registry
from benchmarks import live_report
from benchmarks.live_trial import SHOTS, LiveTask, Run, Trial

THREADS = 50
Optimiser = Callable[[dspy.Module, list[dspy.Example], list[dspy.Example], int], dspy.Module]


class SamePrompt(dspy.Adapter):
    """Writes Casebook's prompt for DSPy's demos, and is the engine that answers it."""

    def __init__(self, task: LiveTask) -> None:
        super().__init__()
        self._task = task
        self._written: dict[str, Prompt] = {}
        self.sent: set[str] = set()
        """What reached the model. A repeat is free, as DSPy's cache would make it."""

    def format(self, signature: Any, demos: list[Any], inputs: dict[str, Any]) -> DspyPrompt:
        prompt = render(self._task.task, [dict(demo) for demo in demos], inputs)
        self._written[prompt.text] = prompt
        return DspyPrompt((lm15.Message.user(prompt.text),))

    def complete(self, request: lm15.Request) -> lm15.Response:
        text = request.messages[-1].text
        self.sent.add(text)
        [reply] = self._task.model.replies([self._written[text]])
        # DSPy takes an empty reply for an error. Here, as in a job, it is a wrong answer.
        message = lm15.Message.assistant(reply or "?")
        return lm15.Response(None, request.model, message, "stop", lm15.Usage())

    def parse(self, signature: Any, completion: str) -> dict[str, str]:
        return {"label": completion.lower()}


class FixedInstruction(dspy.MIPROv2):
    """Only the search is compared, so it proposes no instructions, and pays for none."""

    def _propose_instructions(self, program: dspy.Module, *_: Any, **__: Any) -> dict:
        return {0: [program.predictors()[0].signature.instructions]}


def is_right(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> bool:
    return prediction.label == example.label.lower()


_SHARED = {"max_bootstrapped_demos": SHOTS, "max_labeled_demos": SHOTS, "num_threads": THREADS}
OPTIMISERS: dict[str, Optimiser] = {
    "BootstrapFewShotWithRandomSearch": lambda program, pool, rows, _: (
        dspy.BootstrapFewShotWithRandomSearch(is_right, max_errors=1, **_SHARED).compile(
            program, trainset=pool, valset=rows
        )
    ),
    "MIPROv2": lambda program, pool, rows, seed: FixedInstruction(
        is_right, auto="medium", seed=seed, max_errors=1, **_SHARED
    ).compile(program, trainset=pool, valset=rows),
}


def optimise(optimiser: Optimiser, trial: Trial) -> Run:
    task = trial.task
    # DSPy's own shuffles have fixed seeds, so the pool's order is what varies its draws.
    order = np.random.default_rng(trial.seed).permutation(len(task.pool))
    pool = [dspy.Example(**task.pool[exemplar]).with_inputs("text") for exemplar in order]
    rows = [dspy.Example(**task.items[item]).with_inputs("text") for item in trial.validation]
    adapter = SamePrompt(task)
    lm = dspy.BaseLM("casebook", engine=adapter, cache=False, num_retries=0)
    with dspy.context(lm=lm, adapter=adapter), contextlib.redirect_stdout(sys.stderr):
        program = optimiser(dspy.Predict("text -> label"), pool, rows, trial.seed)
    positions = {row["text"]: exemplar for exemplar, row in enumerate(task.pool)}
    subset = tuple(positions[demo.text] for demo in program.demos)
    return Run(trial.routed_accuracy(Routing(), [subset]), len(adapter.sent))


def case(trial: Trial, budget: int) -> Run:
    problem = trial.problem(budget)
    strategy = registry.start(problem)
    return Run(trial.routed_accuracy(Routing(), trial.search(strategy, problem)), strategy.spent)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument(
        "--shares",
        type=float,
        nargs="*",
        default=[0.1, 0.25],
        help="the budgets of `case`, as shares of the better optimiser's calls",
    )
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    tasks = [LiveTask(folder) for folder in args.tables]
    trials = {(task.name, seed): Trial(task, seed) for seed in range(args.seeds) for task in tasks}

    results: dict[str, live_report.Runs] = defaultdict(dict)
    for key, trial in trials.items():
        for name, optimiser in OPTIMISERS.items():
            results[name][key] = optimise(optimiser, trial)
            print(key, name, results[name][key], file=sys.stderr)
    better = max(OPTIMISERS, key=lambda name: sum(run.accuracy for run in results[name].values()))
    for share in args.shares:
        for key, trial in trials.items():
            budget = int(share * results[better][key].calls)
            results[f"case, {share:.0%} of its calls"][key] = case(trial, budget)
    print(live_report.table(results, better))
    if args.plot:
        live_report.plot(results, better, args.plot)


if __name__ == "__main__":
    main()

"""Real jobs on a real model, scored on rows that they never saw, beside plain KNN and DSPy.

    python -m benchmarks.live knn    --data DIR --sources DIR...
    python -m benchmarks.live run    --data DIR --sources DIR... --calls 200 --holdout 0
    python -m benchmarks.live dspy   --data DIR --sources DIR...
    python -m benchmarks.live report --data DIR --plot docs/img/live.png

live_tasks.py says which files the sources hold. Replies and scores are kept in the data folder,
so a run can be stopped, and a rerun is free. OMP_NUM_THREADS=1 suits one process to a core.
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path
from statistics import fmean

import httpx

from app.settings import Settings
from benchmarks import live_jobs, live_report, live_tasks
from benchmarks.live_model import StoredModel, serving
from benchmarks.live_runs import DSPY, KNN, Key, Run, read_all
from benchmarks.live_tasks import LiveTask
from benchmarks.rig import service

DSPY_TASKS = ("trec", "tweet_irony", "sst2", "geoquery")
DSPY_METHODS = ("knn", "random-search", "mipro")


class Bench(ExitStack):
    """Does the runs that the data folder lacks."""

    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__()
        self._args = args
        model = StoredModel(args.model, args.precision, args.data / "replies.sqlite")
        self._model = self.enter_context(closing(model))
        self._llm = self.enter_context(serving(model))

    @cached_property
    def _api(self) -> httpx.Client:
        return self.enter_context(service(celery=False)).api

    def complete(self, task: LiveTask, method: str, seed: int) -> None:
        key = Key(self._model.name, self._model.precision, task.name, method, seed)
        if self._is_done(task, key):
            return
        started, computed = time.process_time(), self._model.computed
        for run in self._runs(task, key):
            run.save(self._args.data)
        computed = self._model.computed - computed
        pace = f", {(time.process_time() - started) / computed:.2f} CPU s each" if computed else ""
        print(
            f"{task.name}, {method}, seed {seed}: {fmean(run.scores):.3f} on {len(run.scores)} "
            f"rows, for {run.calls} calls. {computed} new replies{pace}",
            flush=True,
        )

    def _is_done(self, task: LiveTask, key: Key) -> bool:
        args = self._args
        if args.again or not key.path(args.data).exists():
            return False
        run = Run.read(key.path(args.data))
        wanted = live_jobs.recipes_to_score(run, args.top, args.recipes)
        return len(run.scores) >= len(task.test) and run.entrants.keys() >= set(wanted)

    def _runs(self, task: LiveTask, key: Key) -> Iterator[Run]:
        args = self._args
        if args.command == "dspy":
            from benchmarks import beside_dspy  # only the benchmarks extra installs DSPy

            return iter([beside_dspy.run(self._model, task, key, args.calls)])
        if args.command == "knn":
            settings = live_jobs.plain_knn(task)
        else:
            search = args.search | {"seed": key.seed}
            settings = {"budget": {"max_calls": args.calls}, "search": search}
            settings |= {} if args.holdout is None else {"holdout": args.holdout}
        options = {"top": args.top, "named": args.recipes, "stop_early": args.stop_early}
        return live_jobs.run_job(self._api, self._llm, task, key, settings, **options)


def _methods(args: argparse.Namespace) -> list[str]:
    if args.command == "knn":
        return [KNN]
    if args.command == "dspy":
        return [f"{DSPY}{method}-{args.calls}" for method in args.methods]
    holdout = "" if args.holdout is None else f"-holdout{args.holdout}"
    return [f"{args.name}-{args.calls}{holdout}"]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.set_defaults(seeds=[0], top=0, recipes=[], stop_early=False)
    commands = parser.add_subparsers(dest="command", required=True)
    knn = commands.add_parser("knn", help="the yardstick: five nearest of all the job's rows")
    run = commands.add_parser("run", help="a job with default settings")
    dspy = commands.add_parser("dspy", help="DSPy's methods")
    report = commands.add_parser("report", help="Markdown tables of all the stored runs")

    settings, every_task = Settings(), list(live_tasks.SETUPS)
    for each in (knn, run, dspy, report):
        each.add_argument("--data", type=Path, required=True, help="for replies and scores")
    for each in (knn, run, dspy):
        each.add_argument("--sources", type=Path, nargs="+", required=True)
        tasks = DSPY_TASKS if each is dspy else every_task
        each.add_argument("--tasks", nargs="+", choices=every_task, default=tasks)
        each.add_argument("--model", default=settings.local_model)
        each.add_argument(
            "--precision", choices=("float32", "bfloat16"), default=settings.local_precision
        )
        each.add_argument("--rows", type=int, help="score only the first so many test rows")
        each.add_argument("--again", action="store_true", help="replace stored runs")
    for each, calls in ((run, 1000), (dspy, 400)):
        each.add_argument("--calls", type=int, default=calls)
        each.add_argument("--seeds", type=int, nargs="+", default=[0])
    run.add_argument("--holdout", type=int)
    run.add_argument("--stop-early", action="store_true", help="save the holdout's calls")
    run.add_argument("--search", type=json.loads, default={}, help="the job's `search`, as JSON")
    run.add_argument("--name", default="auto", help="keeps runs with another --search apart")
    run.add_argument(
        "--top",
        type=int,
        nargs="?",
        default=0,
        const=sys.maxsize,
        help="also score the race's best so many recipes, or all",
    )
    run.add_argument("--recipes", nargs="+", default=[], help="and these, by id or generator")
    dspy.add_argument("--methods", nargs="+", choices=DSPY_METHODS, default=DSPY_METHODS)
    report.add_argument("--plot", type=Path)
    return parser


def main(arguments: list[str] | None = None) -> None:
    args = _parser().parse_args(arguments)
    if args.command == "report":
        runs = read_all(args.data)
        print(live_report.tables(runs))
        if args.plot:
            live_report.plot(runs, args.plot)
        return
    tasks = [live_tasks.load(name, args.sources, args.rows) for name in args.tasks]
    with Bench(args) as bench:
        for seed in args.seeds:
            for task in tasks:
                for method in _methods(args):
                    bench.complete(task, method, seed)


if __name__ == "__main__":
    main()

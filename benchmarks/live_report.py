"""Tables and a plot of the stored runs. Every lead is paired on test rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.live_runs import DSPY, KNN, Run
from benchmarks.plots import panels

Scores = dict[str, np.ndarray]
"""By task: each test row's score, as a mean over seeds."""


@dataclass(frozen=True)
class Lead:
    mean: float
    margin: float
    """Half of the 95% interval over test rows, for these tasks and seeds."""

    def __str__(self) -> str:
        return f"{100 * self.mean:+.1f} ± {100 * self.margin:.1f}"


def lead(ours: Scores, theirs: Scores) -> Lead | None:
    """Over the tasks and rows that both have. Each task weighs the same."""
    gaps = [np.subtract(*_common([ours[task], theirs[task]])) for task in ours if task in theirs]
    if not gaps:
        return None
    error = np.sqrt(sum(stats.sem(each) ** 2 for each in gaps)) / len(gaps)
    quantile = stats.t.ppf(0.975, sum(len(each) - 1 for each in gaps))
    return Lead(float(np.mean([each.mean() for each in gaps])), float(quantile * error))


def tables(runs: Sequence[Run]) -> str:
    parts = []
    for model, methods in _grouped(runs).items():
        parts.append(f"## {model}")
        for title, header, lines in _sections(methods):
            if lines:
                rows = (header, ["---"] * len(header), *lines)
                parts += [f"### {title}", "\n".join(f"| {' | '.join(row)} |" for row in rows)]
    return "\n\n".join(parts)


def plot(runs: Sequence[Run], path: Path) -> None:
    points = []
    for model, methods in _grouped(runs).items():
        knn = _scores(methods.get(KNN, []))
        for name, its in methods.items():
            scores = _scores(its)
            if name != KNN and (ahead := lead(scores, knn)):
                count = len(scores.keys() & knn.keys())
                colour = "grey" if name.startswith(DSPY) else "tab:blue"
                points.append((f"{name}, {count} tasks\n{model}", ahead, colour))
    with panels(path, height=1 + 0.45 * len(points)) as [axes]:
        for label, ahead, colour in reversed(points):
            axes.errorbar(100 * ahead.mean, label, xerr=100 * ahead.margin, fmt="o", color=colour)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_xlabel("Mean lead over plain KNN, in points (with 95% intervals)")


def _sections(methods: dict[str, list[Run]]) -> Iterator[tuple[str, list[str], list[list[str]]]]:
    scores = {name: _scores(runs) for name, runs in methods.items()}
    tasks = sorted({task for each in scores.values() for task in each})
    lines = []
    for name, runs in methods.items():
        # The yardstick's job makes a few calls, but they choose nothing.
        calls = 0 if name == KNN else np.mean([run.calls for run in runs])
        its = scores[name]
        cells = [f"{100 * its[t].mean():.1f} ({len(its[t])})" if t in its else "" for t in tasks]
        lines.append([name, str(len(runs)), f"{calls:,.0f}", *cells])
    yield "Score (test rows)", ["Method", "Runs", "Calls", *tasks], lines

    def leads(name: str, ours: Scores, theirs: Scores) -> list[str]:
        each = [lead({task: ours[task]}, theirs) if task in ours else None for task in tasks]
        return [name, *(str(found or "") for found in (*each, lead(ours, theirs)))]

    header = ["Method", *tasks, "Mean"]
    if KNN in scores:
        lines = [leads(name, its, scores[KNN]) for name, its in scores.items() if name != KNN]
        yield "Lead over plain KNN", header, lines

    jobs = [name for name in scores if name != KNN and not name.startswith(DSPY)]
    if peers := {name: its for name, its in scores.items() if name.startswith(DSPY)}:
        best = max(peers, key=lambda name: _standing(peers[name]))
        lines = [leads(name, scores[name], peers[best]) for name in jobs]
        yield f"Lead over DSPy's best method, {best}", header, lines
        by_task = {
            task: max(found, key=np.mean)
            for task in tasks
            if (found := [its[task] for its in peers.values() if task in its])
        }
        lines = [leads(name, scores[name], by_task) for name in jobs]
        yield "Lead over DSPy's best method on each task, in hindsight", header, lines

    lines = [
        leads(name, _scores(raced), _scores(raced, hindsight=True))
        for name in jobs
        if (raced := [run for run in methods[name] if run.entrants])
    ]
    yield "Lead over the best scored recipe, in hindsight", header, lines


def _standing(scores: Scores) -> tuple[int, float]:
    """A method that has not run on every task cannot be the best by missing the hard ones."""
    return len(scores), float(np.mean([each.mean() for each in scores.values()]))


def _grouped(runs: Sequence[Run]) -> dict[str, dict[str, list[Run]]]:
    grouped: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in sorted(runs, key=lambda run: (run.key.method != KNN, run.key.method)):
        grouped[f"{Path(run.key.model).name}, {run.key.precision}"][run.key.method].append(run)
    return grouped


def _scores(runs: Sequence[Run], *, hindsight: bool = False) -> Scores:
    by_task = defaultdict(list)
    for run in runs:
        rivals = run.entrants.values() if hindsight else ()
        by_task[run.key.task].append(max([run.scores, *rivals], key=np.mean))
    return {task: _common(seeds).mean(axis=0) for task, seeds in by_task.items()}


def _common(scores: Sequence[Sequence[float]]) -> np.ndarray:
    """A shorter list is a prefix of the same rows."""
    rows = min(map(len, scores))
    return np.array([each[:rows] for each in scores], dtype=float)

"""The table and the plot of a comparison on held-out rows."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.live_trial import Run
from benchmarks.plots import panels

Runs = dict[tuple[str, int], Run]
"""By task and seed."""


@dataclass(frozen=True)
class Lead:
    """A method's mean lead over a reference, on the splits that both ran on."""

    mean: float
    margin: float
    """Half of the 95% t interval over those splits."""


def lead(runs: Runs, reference: Runs) -> Lead:
    gaps = [run.accuracy - reference[key].accuracy for key, run in runs.items() if key in reference]
    if len(gaps) < 2:
        return Lead(gaps[0], np.inf)
    return Lead(float(np.mean(gaps)), stats.t.ppf(0.975, len(gaps) - 1) * stats.sem(gaps))


def table(results: dict[str, Runs], reference: str) -> str:
    tasks = list(dict.fromkeys(task for task, _ in results[reference]))
    lines = [["Method", "Runs", "Calls", *tasks, "Mean", f"Lead over {reference}"]]
    lines.append(["---"] * len(lines[0]))
    for name, runs in results.items():
        by_task = [[r.accuracy for (its, _), r in runs.items() if its == task] for task in tasks]
        means = [np.mean(accuracies) for accuracies in by_task]
        ahead = lead(runs, results[reference])
        lines.append(
            [
                name,
                str(len(runs)),
                f"{np.mean([run.calls for run in runs.values()]):,.0f}",
                *(f"{mean:.2f}" for mean in means),
                f"{np.mean(means):.3f}",
                "" if name == reference else f"{ahead.mean:+.3f} ± {ahead.margin:.3f}",
            ]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def plot(results: dict[str, Runs], reference: str, path: Path) -> None:
    leads = {name: lead(runs, results[reference]) for name, runs in results.items()}
    with panels(path, height=1 + 0.23 * len(leads)) as [axes]:
        for name in sorted(leads, key=lambda name: leads[name].mean):
            calls = np.mean([run.calls for run in results[name].values()])
            label = f"{name} ({calls:,.0f} calls)"
            colour = "tab:blue" if name.startswith("case,") else "grey"
            axes.errorbar(leads[name].mean, label, xerr=leads[name].margin, fmt="o", color=colour)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_xlabel(f"Held-out accuracy minus that of {reference}\n(with 95% intervals)")

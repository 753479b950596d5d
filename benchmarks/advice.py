"""How often the advice and its intervals are wrong, on simulated holdouts.

python -m benchmarks.advice
"""

import argparse
from collections import Counter
from dataclasses import dataclass

import numpy as np

from app.evaluation.holdout_scores import HeldOutRows, RowScores, judge_holdout

RIVALS = ("random", "knn_pool", "zero_shot")
OUTCOMES = ("ahead", "level", "unclear", "behind")


@dataclass(frozen=True)
class World:
    """True accuracies, by label, and how often a row's difficulty decides for all prompts alike."""

    ours: tuple[float, ...]
    theirs: tuple[float, ...]
    shared: float
    label_shares: tuple[float, ...] = (1.0,)
    """With several labels, they weigh equally."""
    partial_credit: bool = False
    rivals: int = len(RIVALS)
    """With one, `level` is the easiest to get."""

    def draw(self, rows: int, rng: np.random.Generator) -> tuple[list[list[float]], list[str]]:
        """Our scores and each rival's, and the rows' answers."""
        counts = np.maximum(np.round(np.multiply(self.label_shares, rows)).astype(int), 1)
        labels = np.repeat(np.arange(len(counts)), counts)
        difficulty, scores = rng.random(size := len(labels)), []
        for by_label in (self.ours, *[self.theirs] * self.rivals):
            accuracy = np.take(by_label, labels)
            luck = np.where(rng.random(size) < self.shared, difficulty, rng.random(size))
            # For uniform u, both 1[u < p] and u^(1/p − 1) have the mean p.
            drawn = luck ** (1 / accuracy - 1) if self.partial_credit else luck < accuracy
            scores.append(drawn.astype(float).tolist())
        answers = labels if len(counts) > 1 else range(size)
        return scores, list(map(str, answers))


TIES = {
    "Tie at 50%": World((0.5,), (0.5,), 0.0),
    "Tie at 70%, hard rows shared": World((0.7,), (0.7,), 0.8),
    "Tie at 97%": World((0.97,), (0.97,), 0.8),
    "Tie, partial credit": World((0.6,), (0.6,), 0.5, partial_credit=True),
    "Tie, labels of 92 and 8%": World((0.95, 0.6), (0.95, 0.6), 0.7, (0.92, 0.08)),
}
FIVE_POINTS_WORSE = {
    "65% against 70%, one rival": World((0.65,), (0.7,), 0.8, rivals=1),
    "95% against 100%, one rival": World((0.95,), (1.0,), 1.0, rivals=1),
    "5 points worse on labels of 75 and 25%, one rival": World(
        (1.0, 0.9), (1.0, 1.0), 1.0, (0.75, 0.25), rivals=1
    ),
}
LEADS = {
    "60% against 45%": World((0.6,), (0.45,), 0.5),
    "85% against 30%": World((0.85,), (0.3,), 0.5),
    "A lead on labels of 85, 10 and 5%": World(
        (0.95, 0.8, 0.7), (0.95, 0.4, 0.2), 0.5, (0.85, 0.1, 0.05)
    ),
}
WORLDS = TIES | FIVE_POINTS_WORSE | LEADS


def simulate(world: World, rows: int, jobs: int, seed: int = 0) -> dict[str, float]:
    """The share of jobs with each outcome, and of those whose intervals cover the truth."""
    rng, counts = np.random.default_rng(seed), Counter()
    average = "labels" if len(world.label_shares) > 1 else "rows"
    true_score = np.mean(world.ours)
    true_gain = true_score - np.mean(world.theirs)
    for _ in range(jobs):
        (ours, *theirs), answers = world.draw(rows, rng)
        baselines = dict(zip(RIVALS, map(RowScores, theirs), strict=False))
        holdout = judge_holdout(RowScores(ours), baselines, HeldOutRows(answers, average=average))
        gain, score = holdout.baselines["random"].interval, holdout.selected.interval
        counts[holdout.advice.outcome] += 1
        if gain[0] <= true_gain <= gain[1]:
            counts["gain"] += 1
        if score[0] <= true_score <= score[1]:
            counts["score"] += 1
    return {name: counts[name] / jobs for name in (*OUTCOMES, "gain", "score")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=4_000)
    parser.add_argument("--rows", type=int, nargs="+", default=[25, 100, 400])
    arguments = parser.parse_args()
    outcomes = " | ".join(f"`{outcome}`" for outcome in OUTCOMES)
    print(f"| Truth | Rows | {outcomes} | Gain covered | Score covered |")
    print("|---" * 8 + "|")
    for name, world in WORLDS.items():
        for rows in arguments.rows:
            rates = simulate(world, rows, arguments.jobs).values()
            print(f"| {name} | {rows} | " + " | ".join(f"{rate:.1%}" for rate in rates) + " |")


if __name__ == "__main__":
    main()

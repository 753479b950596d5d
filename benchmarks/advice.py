"""How often the advice and its intervals are wrong, on simulated holdouts.

python benchmarks/advice.py
"""

import argparse
from dataclasses import dataclass

import numpy as np

from app.evaluation.advice import RowScores, judge_holdout

RIVALS = ("random", "knn_pool", "zero_shot")


@dataclass(frozen=True)
class World:
    """Two prompts' true accuracies, and how often a row's difficulty decides for both alike."""

    ours: float
    theirs: float
    shared: float
    partial_credit: bool = False

    def draw(self, rows: int, rng: np.random.Generator) -> list[list[float]]:
        """Our scores, then those of three rivals."""
        difficulty, scores = rng.random(rows), []
        for accuracy in (self.ours, *[self.theirs] * len(RIVALS)):
            luck = np.where(rng.random(rows) < self.shared, difficulty, rng.random(rows))
            # For uniform u, both 1[u < p] and u^(1/p − 1) have the mean p.
            drawn = luck ** (1 / accuracy - 1) if self.partial_credit else luck < accuracy
            scores.append(drawn.astype(float).tolist())
        return scores


@dataclass(frozen=True)
class Rates:
    ahead: float
    better: float
    gain_covered: float
    score_covered: float


WORLDS = {
    "No difference, 50%": World(0.5, 0.5, 0.0),
    "No difference, 70%, hard rows shared": World(0.7, 0.7, 0.8),
    "No difference, 97%": World(0.97, 0.97, 0.8),
    "No difference, partial credit": World(0.6, 0.6, 0.5, partial_credit=True),
    "60% against 45%": World(0.6, 0.45, 0.5),
    "93% against 88%, hard rows shared": World(0.93, 0.88, 0.9),
    "85% against 30%": World(0.85, 0.3, 0.5),
}


def simulate(world: World, rows: int, jobs: int, seed: int = 0) -> Rates:
    rng, counts = np.random.default_rng(seed), np.zeros(4)
    for _ in range(jobs):
        ours, *theirs = world.draw(rows, rng)
        holdout = judge_holdout(
            RowScores(ours), dict(zip(RIVALS, map(RowScores, theirs), strict=True))
        )
        assert holdout is not None
        gain, score = holdout.baselines["random"].interval, holdout.selected.interval
        counts += [
            holdout.advice.outcome == "ahead",
            gain[0] > 0,
            gain[0] <= world.ours - world.theirs <= gain[1],
            score[0] <= world.ours <= score[1],
        ]
    return Rates(*(counts / jobs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=10_000)
    jobs = parser.parse_args().jobs
    print("| Truth | Rows | Advice `ahead` | Gain above zero | Gain covered | Score covered |")
    print("|---" * 6 + "|")
    for name, world in WORLDS.items():
        for rows in (25, 100):
            rates = vars(simulate(world, rows, jobs)).values()
            print(f"| {name} | {rows} | " + " | ".join(f"{rate:.1%}" for rate in rates) + " |")


if __name__ == "__main__":
    main()

"""Replay tables of simulated models, which differ from the real ones in what makes a subset good.

The answer of subset a to item j is the label c with the highest
    skill(a) × ease(j) × [c is j's label] + bias(a, c) + confusion(j, c) + noise(a, j, c).
"""

from dataclasses import dataclass

import numpy as np

from benchmarks.tables import Table

POOL, ITEMS, SUBSETS, SHOTS, DIMENSION = 100, 200, 150, 5, 16


@dataclass(frozen=True)
class Model:
    """In units of the noise's deviation."""

    label_shares: tuple[float, ...] = (0.25,) * 4
    skill: float = 1.0
    skill_of_exemplars: float = 0.0
    """The deviation of the part of a subset's skill that is a sum over its exemplars."""
    skill_of_subset: float = 0.0
    """The deviation of the part that no feature explains."""
    skill_from_imbalance: float = 0.0
    """What a subset gains for each deviation that its labels are further from the true shares."""
    bias_to_shown: float = 0.0
    bias_of_subset: float = 0.0
    bias_to_first_label: float = 0.0
    """Whatever the subset shows."""
    confusion: float = 1.0


MODELS = {
    "additive": Model(skill_of_exemplars=0.5),
    "patternless": Model(skill_of_subset=0.5),
    "strong": Model(skill=3.5, skill_of_exemplars=0.5, skill_of_subset=0.5, confusion=2),
    "majority": Model(
        (0.5, 0.2, 0.1, 0.1, 0.1), skill=0.5, skill_of_subset=0.2, bias_to_shown=5, bias_of_subset=1
    ),
    "lopsided": Model(
        skill_of_subset=0.4, skill_from_imbalance=0.5, bias_to_shown=2.5, bias_of_subset=0.4
    ),
    "stuck": Model(
        (0.5, 0.5), skill=2, skill_of_subset=0.4, bias_to_first_label=6, bias_of_subset=1.8
    ),
}


def simulate(name: str, model: Model, seed: int = 0) -> Table:
    rng = np.random.default_rng(seed)
    shares = np.array(model.label_shares)
    one_hot = np.eye(len(shares))
    labels = rng.choice(len(shares), POOL + ITEMS, p=shares)
    vectors = rng.normal(size=(len(shares), DIMENSION))[labels]
    vectors += 2 * rng.normal(size=vectors.shape)
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    pool_labels, item_labels = np.split(labels, [POOL])
    subsets = np.array([rng.choice(POOL, SHOTS, replace=False) for _ in range(SUBSETS)])

    shown = one_hot[pool_labels[subsets]].mean(axis=1)
    imbalance = np.linalg.norm(shown - shares, axis=1)
    skill = model.skill + model.skill_of_subset * rng.normal(size=SUBSETS)
    skill += model.skill_of_exemplars * rng.normal(size=POOL)[subsets].sum(axis=1) / SHOTS**0.5
    skill += model.skill_from_imbalance * (imbalance - imbalance.mean()) / imbalance.std()
    bias = model.bias_to_shown * shown
    bias += model.bias_of_subset * rng.normal(size=bias.shape)
    bias += model.bias_to_first_label * one_hot[0]
    ease = rng.uniform(0, 2, (ITEMS, 1))
    logits = skill[:, None, None] * ease * one_hot[item_labels] + bias[:, None]
    logits += model.confusion * rng.normal(size=(ITEMS, len(shares)))
    logits += rng.normal(size=logits.shape)
    answers = dict(zip(map(tuple, subsets.tolist()), logits.argmax(axis=2), strict=True))
    return Table(name, *np.split(vectors, [POOL]), pool_labels, item_labels, answers)

"""Fixed few-shot chain of thought (Wei et al., 2022): one set of examples, never measured."""

import numpy as np

from app.selection.strategy import Problem
from casebook.schemas.values import Subset


def fixed_few_shot(problem: Problem) -> Subset:
    """What a person would paste in: the pool's first rows, one of each label before any second.

    The chain of thought is the renderer's part: it shows the rationales that the task has.
    """
    rows = np.arange(len(problem.pool_vectors))
    if (labels := problem.pool_labels) is not None:
        earlier_of_its_label = [np.sum(labels[:row] == labels[row]) for row in rows]
        rows = np.argsort(earlier_of_its_label, kind="stable")
    return tuple(rows[: problem.search.shots].tolist())

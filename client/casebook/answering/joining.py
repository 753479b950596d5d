"""Joins the classifier's opinion with the label that the model said.

log P(label) = a × the classifier's value + b × [the model said it] + c × log(1 + n) + a constant,
where n counts the fitted rows on which the model said the same and this label was right.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from casebook.retrieval.opinion import Doubles, Opinion, normalised
from casebook.schemas.cascade import Join


def joined(join: Join, opinion: Opinion, said: str | None) -> Opinion:
    """The opinion once the model has `said` a label. If it named none, the classifier's stands."""
    if said is None:
        return opinion
    opinion = with_label(opinion, said)
    pairs = zip(join.said, join.right, join.counts, strict=True)
    counts = {right: count for other, right, count in pairs if other == said}
    values = features(opinion, said, counts) @ np.array(join.weights)
    return replace(opinion, log_chances=normalised(values - opinion.log_weights))


def features(opinion: Opinion, said: str, counts: Mapping[str, float]) -> Doubles:
    """For each label, the three terms that a join weighs."""
    is_said = [label == said for label in opinion.labels]
    seen = [counts.get(label, 0.0) for label in opinion.labels]
    return np.column_stack([opinion.values, is_said, np.log1p(seen)])


def with_label(opinion: Opinion, label: str) -> Opinion:
    """Adds a label that the pool has no rows of. Nothing speaks against it, so it ties for best."""
    if label in opinion.labels:
        return opinion
    best = opinion.labels.index(opinion.label)
    return replace(
        opinion,
        labels=[*opinion.labels, label],
        log_chances=normalised(np.append(opinion.log_chances, opinion.log_chances[best])),
        log_weights=np.append(opinion.log_weights, opinion.log_weights[best]),
    )

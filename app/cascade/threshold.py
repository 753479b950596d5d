"""Chooses how sure the classifier must be to answer alone, and says what that will score."""

from dataclasses import dataclass

import numpy as np

from app.cascade.cases import Cases, Said
from app.cascade.join import left_out_features
from casebook.retrieval.opinion import Doubles, normalised
from casebook.schemas.cascade import Cascade, Join

_NEIGHBOURS = 20
"""What a call gains on a row is judged by this many asked rows of about its sureness."""
_PRIOR_MISTAKES, _PRIOR_MENDED = 2, 0.5
"""Before any reply, a call is taken to mend half of the classifier's mistakes. That belief counts
as much as replies on two mistakes, so that a few lucky rows do not skip every call."""
_CURVE_POINTS = 20


@dataclass(frozen=True)
class Fit:
    cascade: Cascade
    gain: float
    """Over the prompt by itself, on the rows that were asked about, as a part of all rows."""


def fit_threshold(cases: Cases, said: Said, join: Join, recipe: str, max_loss: float) -> Fit:
    """Skips the surest rows, for as long as their calls would add no more than `max_loss`."""
    is_right = np.array([o.label == e for o, e in zip(cases.opinions, cases.expected, strict=True)])
    joined_is_right, expected_gains = _joined(cases, said, join, is_right)
    # What was seen is noisy, and what the join expects may be mistaken. Each checks the other.
    seen = (joined_is_right.astype(float) - is_right + expected_gains) / 2
    gains = _for_every_row(cases, seen, sorted(said)) * cases.weights / len(cases)

    order = cases.surest_first
    losses = np.concatenate([[0], np.cumsum(gains[order])])
    too_much = np.flatnonzero(losses > max_loss)
    skipped = int(too_much[0]) - 1 if len(too_much) else len(order)
    scores = np.clip(cases.weights @ is_right / len(cases) + gains.sum() - losses, 0, 1)
    shares = np.clip(1 - np.concatenate([[0], np.cumsum(cases.frequencies[order])]), 0, 1)
    shown = sorted({*np.linspace(0, len(order), _CURVE_POINTS).astype(int).tolist(), skipped})
    cascade = Cascade(
        recipe=recipe,
        call_share=round(shares[skipped], 4),
        score=round(scores[skipped], 4),
        threshold=_between(cases.sureness[order], skipped),
        curve=[(round(shares[at], 4), round(scores[at], 4)) for at in reversed(shown)],
    )
    answer_is_right = joined_is_right.astype(float)
    answer_is_right[order[:skipped]] = is_right[order[:skipped]]
    mended = [answer_is_right[at] - (label == cases.expected[at]) for at, label in said.items()]
    return Fit(cascade, float(cases.weights[list(said)] @ mended) / len(cases))


def _joined(cases: Cases, said: Said, join: Join, is_right: Doubles) -> tuple[Doubles, Doubles]:
    """Whether each joined answer is right, and how much likelier it is than the classifier's."""
    joined_is_right, gains = is_right.copy(), np.zeros(len(cases))
    for at, opinion, terms in left_out_features(cases, said):
        chances = np.exp(normalised(terms @ np.array(join.weights)))
        joined_is_right[at] = opinion.labels[int(chances.argmax())] == cases.expected[at]
        gains[at] = chances.max() - chances[opinion.labels.index(cases.opinions[at].label)]
    return joined_is_right, gains


def _for_every_row(cases: Cases, seen: Doubles, asked: list[int]) -> Doubles:
    """What a call gains on each row, from what it was `seen` to gain on those `asked` about."""
    doubt, known = np.maximum(1 - cases.sureness, 1e-9), np.array(asked)
    near = known[np.abs(np.log(doubt[known] / doubt[:, None])).argsort()[:, :_NEIGHBOURS]]
    mended, mistakes = ((cases.weights * each)[near].sum(axis=1) for each in (seen, doubt))
    gains = doubt * np.clip(mended / mistakes, 0, 1)
    prior = _PRIOR_MISTAKES / (_PRIOR_MISTAKES + doubt[known].sum())
    believed: Doubles = (1 - prior) * gains + prior * _PRIOR_MENDED * doubt
    return believed


def _between(surest_first: Doubles, skipped: int) -> float:
    """A threshold that only the first `skipped` reach."""
    if skipped == len(surest_first):
        return 0.0 if skipped else 1.0
    return float(surest_first[skipped - 1 : skipped + 1].mean()) if skipped else 1.0

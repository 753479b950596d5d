"""Mock models for the tickets, on each of which one family of recipes is best by 30 points."""

from tests.support.mock_llm import Request
from tests.support.tickets import LABEL_OF, LABELS, chance, is_helpful, label_of, shown

LOW, HIGH = 0.45, 0.75


def _answer(request: Request, accuracy: float) -> str:
    right = label_of(request)
    return right if chance(*shown(request)) < accuracy else LABELS[LABELS.index(right) - 1]


def hurt_by_examples(request: Request) -> str:
    return _answer(request, LOW if shown(request)[0] else HIGH)


def copier(request: Request) -> str:
    """Gains from examples if nearly all have the right label, as only retrieved ones do."""
    exemplars = shown(request)[0]
    alike = sum(LABEL_OF[text] == label_of(request) for text in exemplars)
    return _answer(request, HIGH + 0.05 if exemplars and alike >= 0.8 * len(exemplars) else LOW)


def taught_by_few(request: Request) -> str:
    """Gains from a few rows of the pool, whatever the input. Picked blindly, they give `LOW`."""
    helpful = sum(map(is_helpful, shown(request)[0]))
    return _answer(request, min(LOW + 0.16 * (helpful - 1.5), 0.95))


def indifferent(request: Request) -> str:
    return _answer(request, 0.6)

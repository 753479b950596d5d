"""A small task, and a mock model whose accuracy on it depends on the examples that it is shown."""

import csv
import random
from collections import Counter
from pathlib import Path

from tests.support.mock_llm import MockLlm, Request

FILE = Path(__file__).parents[2] / "examples" / "tickets.csv"
with FILE.open(encoding="utf-8") as _file:
    ALL_ROWS = list(csv.DictReader(_file))
ROWS = ALL_ROWS[:120]
LABELS = sorted({row["label"] for row in ALL_ROWS})
LABEL_OF = {row["text"]: row["label"] for row in ALL_ROWS}


def chance(*parts: object) -> float:
    """A number in [0, 1) that depends on nothing but `parts`."""
    return random.Random(repr(parts)).random()


def is_helpful(text: str) -> bool:
    return chance("helpful", text) < 0.3


def shown(request: Request) -> tuple[list[str], str]:
    """The exemplars' inputs and the query, from a prompt in either format."""
    if len(request.turns) > 1:
        inputs = [turn["content"] for turn in request.body["messages"] if turn["role"] == "user"]
    else:
        lines = request.text.splitlines()
        inputs = [line.removeprefix("Input: ") for line in lines if line.startswith("Input: ")]
    return inputs[:-1], inputs[-1]


def label_of(request: Request) -> str:
    """A model that is always right."""
    return LABEL_OF.get(shown(request)[1], LABELS[0])


def learner(request: Request, base: float = 0.2, step: float = 0.16) -> str:
    """Right a share `base` of the time, and `step` more often for each helpful exemplar."""
    exemplars, query = shown(request)
    if chance(exemplars, query) < base + step * sum(map(is_helpful, exemplars)):
        return label_of(request)
    return LABELS[LABELS.index(label_of(request)) - 1]


def mostly_right(request: Request) -> str:
    """Right on nine tickets in ten, whatever it is shown."""
    is_right = chance("mostly", shown(request)[1]) < 0.9
    return label_of(request) if is_right else LABELS[LABELS.index(label_of(request)) - 1]


def cascade_body(llm: MockLlm, /, **changes) -> dict:
    """A job with the rows and the calls to fit a cascade, on a model like `mostly_right`."""
    enough = {"validation": None, "holdout": 20, "budget": {"max_calls": 300}}
    return _changed(job_body(llm, **enough), changes)


def job_body(llm: MockLlm, /, **changes) -> dict:
    """A job of 160 calls, whose search has several rounds.

    A change that is a dict is merged into its part.
    """
    body = {
        "dataset": ROWS,
        "validation": 40,
        "holdout": 10,
        "llm": {"base_url": llm.url, "model": "mock"},
        "budget": {"max_calls": 160},
    }
    return _changed(body, changes)


def short_job(llm: MockLlm, /, **changes) -> dict:
    """A job of 40 calls that still has every phase. Most tests need no more."""
    short = {"dataset": ROWS[:30], "validation": 10, "holdout": 3, "budget": {"max_calls": 40}}
    return _changed(job_body(llm, **short), changes)


def least_job(llm: MockLlm, /, **changes) -> dict:
    """The cheapest way to a finished job, for a test of what comes after. It may make no call."""
    least = {"holdout": 0, "search": {"generator": "knn-pool"}, "budget": {"max_calls": 16}}
    return _changed(short_job(llm, **least), changes)


def _changed(body: dict, changes: dict) -> dict:
    for name, change in changes.items():
        body[name] = body.get(name, {}) | change if isinstance(change, dict) else change
    return body


def repeats(llm: MockLlm) -> int:
    """How many requests asked for something that had been asked for before."""
    return sum(count - 1 for count in Counter(request.text for request in llm.requests).values())

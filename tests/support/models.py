"""One mock server with several models, each as good as its name says."""

from collections import Counter

from tests.support.mock_llm import MockLlm, Request, Response, error
from tests.support.tickets import ALL_ROWS, chance, label_of, shown

NEW = ALL_ROWS[200:212]
SHARES = {"mock": 0.5, "good": 1.0, "poor": 0.2}


def by_name(request: Request) -> str | Response:
    name = request.body["model"]
    if name not in SHARES:
        return error(404, f"The model `{name}` does not exist", code="model_not_found")
    return label_of(request) if chance(shown(request)[1]) < SHARES[name] else "no idea"


def score_of(name: str) -> float:
    """On `NEW`."""
    return sum(chance(row["text"]) < SHARES[name] for row in NEW) / len(NEW)


def named(llm: MockLlm, name: str, **more) -> dict:
    return {"base_url": llm.url, "model": name, **more}


def requests_to(llm: MockLlm) -> Counter:
    return Counter(request.body["model"] for request in llm.requests)

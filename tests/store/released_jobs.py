"""The jobs that a released database holds, and the mock model and scorer that answer them."""

from tests.support.mock_llm import MockLlm, Request, Response
from tests.support.service import Api
from tests.support.tickets import LABELS, ROWS, chance, job_body, label_of, learner

MODEL_KEY = "sk-released"
SCORER_KEY = "the scorer's secret"

_WITH_LABELS = "Pick a team: Account, Billing, Bug, Feature or Shipping."
_WITHOUT_LABELS = "Name the team, such as billing."
_OWN_MESSAGES = [
    {"role": "system", "content": "You sort tickets."},
    {"role": "user", "content": "Input: {{text}}"},
]
_SPELLINGS = {
    "account": ["account", "Account", "(account)", "ａｃｃｏｕｎｔ"],
    "billing": ["billing", "Billing.", " BILLING", "**billing**"],
    "bug": ["tech_support", "Tech support", "tech-support", "tech\\_support"],
    "feature": ["feature", '"feature"', "- feature", "`Feature`"],
    "shipping": ["shipping", "Shipping!", "[shipping]", "*shipping*"],
}
_TEAM = {"type": "object", "properties": {"team": {"type": "string", "enum": LABELS}}}
_TOOLS = {
    "tools": [
        {"type": "function", "function": {"name": "look_up"}},
        {"type": "function", "function": {"name": "route", "parameters": _TEAM}},
    ],
    "tool_choice": "required",
}


def model(request: Request) -> str | Response:
    """Each model behaves as its name says."""
    match request.body["model"]:
        case "judge":
            return "correct" if chance(request.text) < 0.6 else "incorrect"
        case "teacher":
            return f"It reads like that.\nAnswer: {learner(request, base=0.8)}"
        case "student":
            return f"I think it over.\nAnswer: {learner(request)}"
        case "router":
            return Response(calls=(("route", {"team": learner(request, base=0.6)}),))
        case "speller":
            return _SPELLINGS[learner(request, base=0.6)][0]
    # So that one job serves a recipe with another instruction.
    return label_of(request) if _WITHOUT_LABELS in request.text else learner(request)


def score(request: Request) -> Response:
    is_right = request.body["answer"] == request.body["row"]["label"]
    return Response(body={"score": 1 if is_right else 0.25})


def chat_about(text: str) -> list[dict]:
    call = {"id": "call_1", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
    return [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_1", "content": "A gold customer"},
        {"role": "assistant", "content": "How can I help?"},
        {"role": "user", "content": text},
    ]


def other_llm(llm: MockLlm, name: str) -> dict:
    return {"base_url": llm.url, "model": name, "api_key": MODEL_KEY, "concurrency": 4}


def _oddly_spelt_rows() -> list[dict]:
    """The first 20 hold each spelling once. The rest make the plain ones the commonest."""
    texts = {label: [row["text"] for row in ROWS if row["label"] == label] for label in LABELS}
    return [
        {"text": texts[label][number], "label": _SPELLINGS[label][spelling]}
        for number, spelling in enumerate([0, 1, 2, 3, 0, 0])
        for label in LABELS
    ]


def finished_jobs(api: Api, llm: MockLlm, scorer: MockLlm) -> dict[str, dict]:
    """Uploads the datasets, and returns each job's body by name."""
    plain = {
        "dataset": api.upload(ROWS[:44]),
        "validation": 16,
        "holdout": 5,
        "llm": other_llm(llm, "mock"),
        "budget": {"max_calls": 70},
    }
    # Less would not pay for a race in the search phase.
    larger = {"budget": {"max_calls": 180}}
    small = {"validation": 5, "holdout": 4}
    odd = small | {"dataset": api.upload(_oddly_spelt_rows()), "llm": other_llm(llm, "speller")}
    labels = [spellings[0] for spellings in _SPELLINGS.values()]
    every_spelling = {"generator": "best", "shots": 20, "candidates": [list(range(20))]}
    chats = [{"chat": chat_about(row["text"]), "label": row["label"]} for row in ROWS[:22]]
    changes = {
        "finished": larger,
        "knn": {"search": {"generator": "knn", "strategy": "halving"}},
        "mmr": {"search": {"generator": "mmr", "strategy": "case-paper", "current": [3, 4]}},
        "knn-pool": {"search": {"generator": "knn-pool", "shots": 3}, "task": {"format": "text"}},
        "learned-pool": larger | {"search": {"generator": "learned-pool"}},
        "judged": larger | {"task": {"metric": "judge"}, "judge_llm": other_llm(llm, "judge")},
        "targeted": larger | {"target_llm": other_llm(llm, "target")},
        "generated working": {
            "task": {"rationales": "generate"},
            "llm": other_llm(llm, "student"),
            "teacher_llm": other_llm(llm, "teacher"),
            "budget": {"max_calls": 120},
        },
        "own prompt": {
            "search": {
                "current": {"messages": _OWN_MESSAGES},
                "instructions": [_WITH_LABELS, _WITHOUT_LABELS],
            },
            "budget": {"max_calls": 240},
        },
        "remote scorer": {
            "task": {"metric": "remote"},
            # The mock answers on no other route.
            "scorer": {"url": f"{scorer.url}/completions", "headers": {"X-Key": SCORER_KEY}},
        },
        "conversation with tools": {
            **small,
            "dataset": chats,
            "task": {"conversation": True, "input_fields": ["chat"], "answer_field": "label"},
            "llm": other_llm(llm, "router") | {"extra_body": _TOOLS},
            "search": {"generator": "knn-pool", "shots": 2},
        },
        "odd labels inferred": odd | {"search": every_spelling},
        "odd labels given": odd | {"search": every_spelling, "task": {"labels": labels}},
        "odd labels in task version 1": {
            **odd,
            "search": every_spelling,
            "task": {"labels": labels, "version": 1},
        },
        "odd labels raced": odd | {"task": {"labels": labels}},
    }
    return {name: job_body(llm, **plain | change) for name, change in changes.items()}

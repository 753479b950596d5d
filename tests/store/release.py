"""Stores what a user would, and dumps the database with the API's replies about it.

    python -m tests.store.release NAME

Run it when a release changes what is stored. Never run it again for a name that was released.
It also adds the sample bundles that tests/client/bundles lacks.
"""

import gzip
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from casebook import Prompter
from tests.store.released_jobs import chat_about, finished_jobs, model, other_llm, score
from tests.support.mock_llm import MockLlm, error
from tests.support.receiver import Receiver
from tests.support.servers import Postgres, find_program, wait_until
from tests.support.service import Api, ok, running
from tests.support.tickets import ALL_ROWS

FOLDER = Path(__file__).parent / "released"
SETTINGS = {"secret_key": "the released secret", "allowed_llm_hosts": "127.0.0.1"}
# These stand in for the mocks' addresses, which differ on every run.
MODEL_URL = "http://model.invalid/v1"
SCORER_URL = "http://scorer.invalid/v1"
WEBHOOK_URL = "http://receiver.invalid/hook"

TEXT = "My parcel has not arrived"
OTHER_TEXTS = [row["text"] for row in ALL_ROWS[-3:]]
GENERATORS = ("best", "knn", "mmr", "knn-pool", "mmr-pool")
FIXED_GENERATORS = ("best", "zero-shot")
EXPORTS = ("json", "dspy", "langchain", "promptfoo")

PAUSES = {
    "paused in prepare": ("targeted", "prepare", 0),
    "paused in the opening": ("targeted", "search", 12),
    "paused in the screen": ("targeted", "search", 36),
    "paused after the screen": ("targeted", "search", 80),
    "paused in generator": ("targeted", "generator", 14),
    "paused in holdout": ("targeted", "holdout", 3),
    "paused while teaching": ("generated working", "prepare", 8),
    "paused with an own prompt": ("own prompt", "generator", 8),
    "paused learned-pool": ("learned-pool", "search", 12),
    "paused evaluation": ("evaluation against", "holdout", 9),
}
"""The job that each repeats, the phase in which its credit runs out, and after how many calls.

The screen is the part of the race that runs in the search phase, after the search's opening.
"""
ALIASES = {
    "tickets": ("finished", None),
    "tickets-fixed": ("finished", "best"),
    "tickets-varied": ("finished", "mmr-pool-5"),
    "tickets-own": ("own prompt", "current"),
}
BUNDLE_FOLDER = Path(__file__).parents[1] / "client" / "bundles"
BUNDLES = {
    "1-odd-labels": ("odd labels given", None),
    "1-odd-labels-task-version-1": ("odd labels in task version 1", None),
    "1-instruction-with-labels": ("own prompt", "best-instruction-1"),
    "1-instruction-without-labels": ("own prompt", "best-instruction-2"),
    "1-own-prompt": ("own prompt", "current"),
    "1-knn-top-subsets": ("knn", None),
    "1-generated-working": ("generated working", "knn-pool-5"),
    "1-conversation-with-tools": ("conversation with tools", None),
}


def _reply(response: httpx.Response):
    return {"refused": response.status_code} if response.is_client_error else ok(response)


def read(api: Api, job_id: str) -> dict:
    """All that the API says about a job. Of a refusal, only the status is kept."""
    path, job = f"/v1/jobs/{job_id}", api.job(job_id)
    is_chat = job["spec"]["task"]["conversation"]

    def prompts(texts, **choice):
        inputs = [{"chat": chat_about(text)} if is_chat else {"text": text} for text in texts]
        return _reply(api.post(f"{path}/prompts", json={"inputs": inputs, **choice}))

    def exports(**choice):
        return {
            name: _reply(api.get(f"{path}/export", params={"format": name, **choice}))
            for name in EXPORTS
        }

    stored = {
        "job": job,
        "rows": api.every(f"/v1/datasets/{job['spec']['dataset']}/rows"),
        "events": api.every(f"{path}/events"),
        "calls": api.every(f"{path}/calls"),
        "result": _reply(api.get(f"{path}/result")),
        "checkpoint": _reply(api.get(f"{path}/checkpoint")),
        "prompts": prompts([TEXT]),
    }
    if "refused" in stored["result"]:
        return stored
    recipes = stored["result"]["recipes"]
    return stored | {
        "prompts_by_generator": {name: prompts(OTHER_TEXTS, generator=name) for name in GENERATORS},
        "prompts_by_recipe": {r["id"]: prompts(OTHER_TEXTS, recipe=r["id"]) for r in recipes},
        "exports": exports(),
        "exports_by_recipe": {
            r["id"]: exports(recipe=r["id"]) for r in recipes if r["generator"] in FIXED_GENERATORS
        },
    }


def _run_until(api: Api, llm: MockLlm, body: dict, phase: str, calls: int) -> str:
    """Runs a job whose credit runs out after so many calls in that phase."""

    def out_of_credit(request):
        nonlocal calls
        if ok(api.get("/v1/jobs", params={"limit": 1}))["data"][0]["phase"] == phase:
            calls -= 1
        return error(429, "No credit", code="insufficient_quota") if calls < 0 else model(request)

    llm.behaviour = out_of_credit
    job = api.run(body, "paused")
    llm.behaviour = model
    assert job["phase"] == phase
    return job["id"]


def _run_until_the_scorer_fails(api: Api, scorer: MockLlm, body: dict) -> str:
    last = len(scorer.requests) + 20
    scorer.behaviour = lambda asked: (
        score(asked) if len(scorer.requests) <= last else error(503, "Gone away")
    )
    return api.run(body, "paused")["id"]


def _run_jobs(api: Api, llm: MockLlm, scorer: MockLlm, receiver: Receiver) -> dict[str, str]:
    """Each job's id, by name."""
    bodies = finished_jobs(api, llm, scorer)
    ids = {name: api.run(body)["id"] for name, body in bodies.items()}

    evaluation = {"evaluate": ids["finished"], "holdout": api.upload(ALL_ROWS[100:110])}
    later = {
        "continued": {"continue_from": ids["finished"], "budget": {"max_calls": 60}},
        "evaluation against": evaluation | {"against": ids["own prompt"]},
        "evaluation on a target": evaluation | {"target_llm": other_llm(llm, "target")},
    }
    ids |= {name: api.run(body)["id"] for name, body in later.items()}

    for name, (like, phase, calls) in PAUSES.items():
        ids[name] = _run_until(api, llm, (bodies | later)[like], phase, calls)
    ids["paused by its scorer"] = _run_until_the_scorer_fails(api, scorer, bodies["remote scorer"])
    ids["cancelled"] = _run_until(api, llm, bodies["finished"], "search", 2)
    ok(api.post(f"/v1/jobs/{ids['cancelled']}/cancel"))

    # Last, so that the sender has not given up by the time of the dump.
    ids["webhook due"] = api.run(bodies["knn"] | {"webhook": receiver.spec})["id"]
    wait_until(lambda: receiver.received, what="the first attempt at the webhook")
    return ids


def _add_bundles(api: Api, ids: dict[str, str]) -> None:
    for name, (job, recipe) in BUNDLES.items():
        path = BUNDLE_FOLDER / f"{name}.casebook"
        if path.exists():
            continue
        params = {"format": "bundle"} | ({"recipe": recipe} if recipe else {})
        exported = api.get(f"/v1/jobs/{ids[job]}/export", params=params)
        assert exported.is_success, exported.text
        path.write_bytes(exported.content)
        texts = [TEXT, *OTHER_TEXTS]
        if api.job(ids[job])["spec"]["task"]["conversation"]:
            texts = [json.dumps(chat_about(text)) for text in texts]
        prompter = Prompter.load(path)
        requests = {text: prompter.request(text) for text in texts}
        path.with_suffix(".json").write_text(json.dumps(requests, indent=1) + "\n")


def _use(api: Api, llm: MockLlm, scorer: MockLlm, receiver: Receiver) -> dict:
    ids = _run_jobs(api, llm, scorer, receiver)
    for name, (job, recipe) in ALIASES.items():
        ok(api.put(f"/v1/aliases/{name}", json={"job": ids[job], "recipe": recipe}))
    _add_bundles(api, ids)
    return {
        "key": api.headers["Authorization"].removeprefix("Bearer "),
        "aliases": api.every("/v1/aliases"),
        "webhook": receiver.received[0],
        **{name: read(api, job_id) for name, job_id in ids.items()},
    }


def _dump(home: Path, database_url: str | None) -> str:
    if database_url is None:
        with closing(sqlite3.connect(home / "casebook.db")) as connection:
            return "\n".join(connection.iterdump())
    program = find_program("postgres").resolve().with_name("pg_dump")
    dump = subprocess.check_output([program, "--inserts", "--no-owner", database_url], text=True)
    # Settings and psql's own commands differ between versions of Postgres.
    return "\n".join(line for line in dump.split("\n") if not line.startswith(("\\", "SET ")))


def _fixture(database_url: str | None) -> str:
    with (
        MockLlm(model) as llm,
        MockLlm(score) as scorer,
        Receiver(*[503] * 100) as receiver,
        TemporaryDirectory() as home,
    ):
        with running(home=Path(home), database_url=database_url, **SETTINGS) as service:
            stored = _use(service.tenant("released"), llm, scorer, receiver)
        text = json.dumps(stored | {"sql": _dump(Path(home), database_url)})
        text = text.replace(llm.url, MODEL_URL).replace(scorer.url, SCORER_URL)
        return text.replace(receiver.spec["url"], WEBHOOK_URL)


def main(name: str) -> None:
    with Postgres() as postgres:
        for kind, database_url in {"sqlite": None, "postgres": postgres.new_database()}.items():
            content = gzip.compress(_fixture(database_url).encode())
            with (FOLDER / f"{name}-{kind}.json.gz").open("xb") as file:
                file.write(content)


if __name__ == "__main__":
    main(sys.argv[1])

"""Stores what a user would, and dumps the database with the API's replies about it.

    python -m tests.store.release NAME

Run it when a release changes what is stored. Never run it again for a name that was released.
"""

import gzip
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.mock_llm import MockLlm, Request, error
from tests.support.servers import Postgres, find_program
from tests.support.service import Api, ok, running
from tests.support.tickets import ALL_ROWS, ROWS, chance, job_body, learner

FOLDER = Path(__file__).parent / "released"
SETTINGS = {"secret_key": "the released secret", "allowed_llm_hosts": "127.0.0.1"}
MODEL_KEY = "sk-released"
MODEL_URL = "http://model.invalid/v1"
"""Stands in for the mock's address, which differs on every run."""
INPUTS = {"inputs": [{"text": "My parcel has not arrived"}]}
GENERATORS = ("best", "knn", "mmr", "knn-pool", "mmr-pool")
EXPORTS = ("json", "dspy", "langchain", "promptfoo")
PHASES = ("prepare", "search", "generator", "holdout")


def read(api: Api, job_id: str) -> dict:
    path = f"/v1/jobs/{job_id}"
    job = api.job(job_id)
    stored = {
        "job": job,
        "rows": api.every(f"/v1/datasets/{job['spec']['dataset']}/rows"),
        "events": api.every(f"{path}/events"),
        "calls": api.every(f"{path}/calls"),
    }
    if job["phase"] == "prepare":
        return stored
    checkpoint = ok(api.get(f"{path}/checkpoint"))
    others = {"inputs": [{"text": row["text"]} for row in ALL_ROWS[-3:]]}
    return stored | {
        "result": api.result(job_id),
        "round": checkpoint["round"],
        "checkpoint": checkpoint,
        "prompts": ok(api.post(f"{path}/prompts", json=INPUTS)),
        "prompts_by_generator": {
            name: ok(api.post(f"{path}/prompts", json=others | {"generator": name}))
            for name in GENERATORS
        },
        "exports": {
            name: ok(api.get(f"{path}/export", params={"format": name})) for name in EXPORTS
        },
    }


def model(request: Request) -> str:
    """The judge is the model of that name."""
    if request.body["model"] == "judge":
        return "correct" if chance(request.text) < 0.6 else "incorrect"
    return learner(request)


def _finished_jobs(llm: MockLlm) -> dict[str, dict]:
    """How each differs from the plain job."""

    def other(name: str) -> dict:
        return {"base_url": llm.url, "model": name, "api_key": MODEL_KEY}

    # Less would not pay for a generator phase.
    larger = {"budget": {"max_calls": 340}}
    return {
        "finished": larger,
        "knn": {"search": {"generator": "knn", "strategy": "halving"}},
        "mmr": {"search": {"generator": "mmr", "strategy": "case-paper", "current": [3, 4]}},
        "knn-pool": {"search": {"generator": "knn-pool", "shots": 3}, "task": {"format": "text"}},
        "judged": {"task": {"metric": "judge"}, "judge_llm": other("judge"), "holdout": 5},
        "targeted": larger | {"target_llm": other("target")},
    }


def _run_until(api: Api, llm: MockLlm, body: dict, phase: str) -> str:
    """The credit runs out a few calls into the phase. `prepare` makes only one."""
    left = {"prepare": 0, "search": 40}.get(phase, 6)

    def out_of_credit(request):
        nonlocal left
        left -= ok(api.get("/v1/jobs", params={"limit": 1}))["data"][0]["phase"] == phase
        spent = left < 0
        return error(429, "No credit", code="insufficient_quota") if spent else model(request)

    llm.behaviour = out_of_credit
    return api.run(body, "paused")["id"]


def _use(llm: MockLlm, home: Path, database_url: str | None) -> dict:
    with running(home=home, database_url=database_url, **SETTINGS) as service:
        api = service.tenant("released")
        plain = {"dataset": api.upload(ROWS[:70]), "validation": 30, "llm": {"api_key": MODEL_KEY}}
        bodies = {
            name: job_body(llm, **plain | changes) for name, changes in _finished_jobs(llm).items()
        }
        ids = {name: api.run(body)["id"] for name, body in bodies.items()}
        ok(api.put("/v1/aliases/tickets", json={"job": ids["finished"]}))
        more = {"continue_from": ids["finished"], "budget": {"max_calls": 100}}
        ids["continued"] = api.run(more)["id"]
        for phase in PHASES:
            ids[f"paused in {phase}"] = _run_until(api, llm, bodies["targeted"], phase)
        key = api.headers["Authorization"].removeprefix("Bearer ")
        return {"key": key} | {name: read(api, job_id) for name, job_id in ids.items()}


def _dump(home: Path, database_url: str | None) -> str:
    if database_url is None:
        with closing(sqlite3.connect(home / "casebook.db")) as connection:
            return "\n".join(connection.iterdump())
    program = find_program("postgres").resolve().with_name("pg_dump")
    dump = subprocess.check_output([program, "--inserts", "--no-owner", database_url], text=True)
    # Settings and psql's own commands differ between versions of Postgres.
    return "\n".join(line for line in dump.split("\n") if not line.startswith(("\\", "SET ")))


def main(name: str) -> None:
    with Postgres() as postgres:
        for kind, database_url in {"sqlite": None, "postgres": postgres.new_database()}.items():
            with MockLlm(model) as llm, TemporaryDirectory() as home:
                stored = _use(llm, Path(home), database_url)
                stored["sql"] = _dump(Path(home), database_url)
                text = json.dumps(stored).replace(llm.url, MODEL_URL)
            with (FOLDER / f"{name}-{kind}.json.gz").open("xb") as file:
                file.write(gzip.compress(text.encode()))


if __name__ == "__main__":
    main(sys.argv[1])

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

from tests.support.mock_llm import MockLlm, error
from tests.support.servers import Postgres, find_program
from tests.support.service import Api, ok, running
from tests.support.tickets import ROWS, job_body, learner

FOLDER = Path(__file__).parent / "released"
SETTINGS = {"secret_key": "the released secret", "allowed_llm_hosts": "127.0.0.1"}
MODEL_KEY = "sk-released"
MODEL_URL = "http://model.invalid/v1"
"""Stands in for the mock's address, which differs on every run."""
INPUTS = {"inputs": [{"text": "My parcel has not arrived"}]}


def read(api: Api, job_id: str) -> dict:
    path = f"/v1/jobs/{job_id}"
    job = api.job(job_id)
    return {
        "job": job,
        "rows": api.every(f"/v1/datasets/{job['spec']['dataset']}/rows"),
        "result": api.result(job_id),
        # The rest of a checkpoint's view is worked out from the priors of the day.
        "round": ok(api.get(f"{path}/checkpoint"))["round"],
        "events": api.every(f"{path}/events"),
        "calls": api.every(f"{path}/calls"),
        "prompts": ok(api.post(f"{path}/prompts", json=INPUTS)),
    }


def _use(llm: MockLlm, home: Path, database_url: str | None) -> dict:
    def out_of_credit(request):
        spent = len(llm.requests) > limit
        return error(429, "No credit", code="insufficient_quota") if spent else learner(request)

    with running(home=home, database_url=database_url, **SETTINGS) as service:
        api = service.tenant("released")
        body = job_body(llm, dataset=api.upload(ROWS[:60]), validation=25)
        body["llm"]["api_key"] = MODEL_KEY
        finished = api.run(body)["id"]
        ok(api.put("/v1/aliases/tickets", json={"job": finished}))
        limit, llm.behaviour = len(llm.requests) + 50, out_of_credit
        paused = api.run(body, "paused")["id"]
        key = api.headers["Authorization"].removeprefix("Bearer ")
        return {"key": key, "finished": read(api, finished), "paused": read(api, paused)}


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
            with MockLlm(learner) as llm, TemporaryDirectory() as home:
                stored = _use(llm, Path(home), database_url)
                stored["sql"] = _dump(Path(home), database_url)
                text = json.dumps(stored).replace(llm.url, MODEL_URL)
            with (FOLDER / f"{name}-{kind}.json.gz").open("xb") as file:
                file.write(gzip.compress(text.encode()))


if __name__ == "__main__":
    main(sys.argv[1])

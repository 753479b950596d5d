"""What serving adds to the work that it cannot avoid: embedding an input, or calling the model.

    python -m benchmarks.serving [--database-url postgresql://…]

The service runs in a process of its own, with a key, and is called over HTTP. Whatever is compared
takes turns within one run.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import fmean, median, quantiles
from typing import Any

from sentence_transformers import SentenceTransformer

from app.settings import Settings
from tests.support.mock_llm import MockLlm, Response
from tests.support.servers import free_port, wait_until
from tests.support.service import Api, ok
from tests.support.tickets import ALL_ROWS, job_body, learner

BATCHES = {1: 100, 16: 20, 256: 4}
"""Inputs in a request, and how many requests of that size are timed."""
CALLERS = 32
MODEL_SECONDS = 0.5
CALLS_EACH = 8
TURNS = 3
SETTLE_SECONDS = 0.02
"""Torch's threads spin for a while after their work, and would slow whoever runs next."""


class Caller:
    """A keep-alive client that costs little itself, since it shares the cores with the service."""

    def __init__(self, port: int, key: str) -> None:
        self._connection = HTTPConnection("127.0.0.1", port)
        self._connection.connect()
        self._headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key}"}

    def post(self, path: str, body: object) -> Any:
        self._connection.request("POST", path, json.dumps(body).encode(), self._headers)
        response = self._connection.getresponse()
        document = json.load(response)
        assert response.status == 200, document
        return document

    def close(self) -> None:
        self._connection.close()


@contextmanager
def service(llm: MockLlm, database_url: str) -> Iterator[tuple[Api, Callable[[], Caller]]]:
    command, port = Path(sys.executable).with_name("casebook"), free_port()
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {
            "CASEBOOK_HOME": home,
            "CASEBOOK_ALLOWED_LLM_HOSTS": f"127.0.0.1:{llm.port}",
            "DATABASE_URL": database_url,
            "REDIS_URL": "",
        }
        create_key = [command, "keys", "create", "benchmark"]
        key = subprocess.check_output(create_key, env=environment, text=True).strip()
        serve = [command, "serve", "--port", str(port)]
        with subprocess.Popen(serve, env=environment, stderr=subprocess.DEVNULL) as process:
            try:
                wait_until(partial(is_listening, port), 120, "the service")
                yield Api(f"http://127.0.0.1:{port}", key), partial(Caller, port, key)
            finally:
                process.terminate()


def is_listening(port: int) -> bool:
    with suppress(ConnectionError):
        Caller(port, "").close()
        return True
    return False


def timed(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def time_prompts(caller: Caller, job: str) -> None:
    model = SentenceTransformer(Settings().embedding_model)

    def post(route: str, recipe: dict[str, str], inputs: list[dict[str, str]]) -> None:
        caller.post(f"/v1/jobs/{job}/{route}", {"inputs": inputs, **recipe})

    ways = {
        "Bare embedding": lambda inputs: model.encode([each["text"] for each in inputs]),
        "`best`": partial(post, "prompts", {"generator": "best"}),
        "`learned-pool`": partial(post, "prompts", {"generator": "learned-pool"}),
        "`classifier`": partial(post, "predictions", {"recipe": "classifier"}),
    }
    print(f"| Inputs | {' | '.join(ways)} |\n|---|{'---|' * len(ways)}")
    rng = random.Random(0)
    for size, repeats in BATCHES.items():
        seconds: dict[str, list[float]] = {name: [] for name in ways}
        for _ in range(1 + repeats):
            inputs = [{"text": row["text"]} for row in rng.sample(ALL_ROWS, size)]
            for name in rng.sample(list(ways), len(ways)):
                time.sleep(SETTLE_SECONDS)
                seconds[name].append(timed(ways[name], inputs))
        # The first of each size warms up.
        typical = {name: median(each[1:]) for name, each in seconds.items()}
        cells = " | ".join(f"{1000 * each:,.1f} ms" for each in typical.values())
        print(f"| {size} | {cells} |")


def load(connect: Callable[[], Caller], body: object, in_step: bool) -> list[float]:
    """Each call's time. All callers start together and, if `in_step`, do so for every call."""
    together = threading.Barrier(CALLERS)

    def calls(_: int) -> list[float]:
        seconds = []
        with closing(connect()) as caller:
            for number in range(CALLS_EACH):
                if in_step or not number:
                    together.wait()
                seconds.append(timed(caller.post, "/v1/chat/completions", body))
        return seconds

    with ThreadPoolExecutor(CALLERS) as pool:
        return [each for seconds in pool.map(calls, range(CALLERS)) for each in seconds]


def time_drop_in(connect: Callable[[], Caller], llm: MockLlm) -> None:
    llm.behaviour = lambda request: Response("billing", delay=MODEL_SECONDS)
    asked = {"model": "tickets", "messages": [{"role": "user", "content": ALL_ROWS[0]["text"]}]}
    load(connect, asked, in_step=False)
    forwarded = llm.requests[-1].body
    print("| Callers | Direct, mean | Drop-in, mean | Added | Direct, p95 | Drop-in, p95 |")
    print("|---" * 6 + "|")
    for name, in_step in (("Each calls again at once", False), ("All in the same instant", True)):
        direct, ours = [], []
        for _ in range(TURNS):
            direct += load(partial(Caller, llm.port, ""), forwarded, in_step)
            ours += load(connect, asked, in_step)
        means = " | ".join(f"{1000 * fmean(each):.0f} ms" for each in (direct, ours))
        tails = " | ".join(f"{1000 * quantiles(each, n=20)[-1]:.0f} ms" for each in (direct, ours))
        print(f"| {name} | {means} | {fmean(ours) / fmean(direct) - 1:.1%} | {tails} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database-url", default="", help="By default a fresh SQLite file")
    with MockLlm(learner) as llm, service(llm, parser.parse_args().database_url) as (api, connect):
        body = job_body(llm, dataset=ALL_ROWS, holdout=0, search={"generator": "best"})
        job = api.run(body)["id"]
        ok(api.put("/v1/aliases/tickets", json={"job": job}))
        with closing(connect()) as caller:
            time_prompts(caller, job)
        print()
        time_drop_in(connect, llm)


if __name__ == "__main__":
    main()

"""A job against a server that we did not write."""

import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.servers import free_port, wait_until
from tests.support.service import ok
from tests.support.tickets import LABELS

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def transformers_serve(tmp_path):
    port, log = free_port(), tmp_path / "log"
    command = [Path(sys.executable).with_name("transformers"), "serve", MODEL]
    command += ["--device", "cpu", "--dtype", "float32", "--host", "127.0.0.1", "--port", str(port)]

    def answers():
        assert server.poll() is None, log.read_text()
        try:
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as server,
    ):
        try:
            wait_until(answers, 300, "transformers serve")
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def test_a_short_job_runs_on_transformers_serve(api, dataset, transformers_serve):
    llm = {"base_url": transformers_serve, "model": MODEL, "concurrency": 2, "max_output_tokens": 4}
    body = {"dataset": dataset, "holdout": 2, "llm": llm, "budget": {"max_calls": 24}}

    job = api.run(body)

    calls = api.every(f"/v1/jobs/{job['id']}/calls")
    assert 16 <= len(calls) == job["usage"]["calls"] <= 24
    assert [call["error"] for call in calls] == [None] * len(calls)
    assert not job["usage"]["estimated"]
    assert any(call["score"] for call in calls)
    assert api.result(job["id"])["holdout"]["rows"] == 2
    inputs = {"inputs": [{"text": "I was charged twice"}]}
    [prediction] = ok(api.post(f"/v1/jobs/{job['id']}/predictions", json=inputs))["predictions"]
    assert prediction["answer"] in LABELS

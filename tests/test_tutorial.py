import os
import re
import subprocess
from pathlib import Path

from tests.support.service import running
from tests.support.tickets import LABELS

ROOT = Path(__file__).parents[1]


def test_the_tutorials_commands_run_as_written(llm, tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    # The mock stands in for the local model, which would take minutes.
    endpoints = {"local": {"base_url": llm.url, "model": "mock"}}

    with running(home=tmp_path / "home", endpoints=endpoints) as service:
        done = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", "".join(blocks)],
            cwd=tmp_path,
            env=os.environ | {"CASEBOOK_URL": service.url, "no_proxy": "*"},
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        [job] = service.api.every("/v1/jobs")
        advice = service.api.result(job["id"])["holdout"]["summary"]

    assert '"status": "succeeded"' in done.stdout
    assert advice in done.stdout
    assert "Input: My parcel has not arrived\nLabel:" in done.stdout
    assert re.search(r'"answer": "(\w+)"', done.stdout)[1] in LABELS
    assert job["id"] in (tmp_path / "report.html").read_text()
    # `jq` prints null for a field that the API does not have.
    assert set(re.findall(r'"(\w+)": null', done.stdout)) == {
        "error",
        "extract",
        "group_field",
        "rationale_field",
        "rationales",
        "recipe",
        "structure",
    }

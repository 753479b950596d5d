"""Casebook as users install it, run away from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import httpx
import pytest
from packaging.requirements import Requirement

from tests.support.servers import free_port, wait_until
from tests.support.service import Api
from tests.support.tickets import FILE

ROOT = Path(__file__).parents[2]
PACKAGES = ("app", "worker", "migrations", "casebook")
PIP = sys.executable, "-m", "pip"


def output(*command, **options) -> bytes:
    done = subprocess.run([*map(str, command)], capture_output=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
    return done.stdout


def call(*command, **options) -> str:
    return output(*command, **options).decode()


def files_under(folder: Path) -> set[Path]:
    found = (file for package in PACKAGES for file in (folder / package).rglob("*"))
    return {f.relative_to(folder) for f in found if f.is_file() and "__pycache__" not in f.parts}


def project(folder: Path) -> dict:
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


def link_requirements(requirements: list[str], site: Path) -> None:
    """Links these packages and what they need from this environment into `site`, and no others."""
    pending, seen = [(Requirement(each), "") for each in requirements], set()
    while pending:
        wanted, extra = pending.pop()
        if wanted.marker and not wanted.marker.evaluate({"extra": extra}):
            continue
        package = distribution(wanted.name)
        for each in {"", *wanted.extras}:
            if (package.name, each) not in seen:
                seen.add((package.name, each))
                pending += [(Requirement(needed), each) for needed in package.requires or ()]
    for name in {name for name, _ in seen}:
        package = distribution(name)
        record = package.read_text("RECORD").splitlines()
        for top in {re.split("[/,]", line)[0] for line in record} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))


@pytest.fixture
def installed(git_url, tmp_path, monkeypatch):
    """The programs of a new environment, with Casebook from a git URL and with no extra.

    That is what `make install` asks for. The dependencies are linked, to save downloading them.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("CASEBOOK_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CASEBOOK_DEFAULT_PORT", "0")
    venv.create(tmp_path / "env", symlinks=True)
    [site] = tmp_path.glob("env/lib/*/site-packages")
    offline = "--no-deps", "--no-index", "--disable-pip-version-check"
    call(*PIP, "wheel", *offline, "--no-build-isolation", "--wheel-dir", "dist", git_url)
    [wheel] = tmp_path.glob("dist/*.whl")
    call(*PIP, "--python", "env/bin/python", "install", *offline, wheel)
    assert files_under(site) == files_under(ROOT) | files_under(ROOT / "client")
    link_requirements(project(ROOT)["dependencies"], site)
    return tmp_path / "env/bin"


def test_an_installed_casebook_runs_a_job_and_the_readmes_snippet_and_serves(installed, llm):
    casebook = installed / "casebook"
    Path("tickets.csv").write_bytes(b"".join(FILE.read_bytes().splitlines(keepends=True)[:41]))
    flags = "--base-url", llm.url, "--model", "mock", "--holdout", 5, "--max-calls", 60
    job = json.loads(
        call(casebook, "run", "tickets.csv", *flags, "--generator", "knn-pool", "--json")
    )
    assert (job["status"], job["usage"]["calls"]) == ("succeeded", len(llm.requests))
    assert job["result"]["holdout"]["rows"] == 5

    port = free_port()
    url = f"http://127.0.0.1:{port}"

    def ready():
        assert server.poll() is None
        try:
            return api.get("/readyz").is_success
        except httpx.TransportError:
            return False

    with Api(url) as api, subprocess.Popen([casebook, "serve", "--port", str(port)]) as server:
        try:
            wait_until(ready, 120, "casebook serve")
            report = api.get(f"/v1/jobs/{job['id']}/report")
            Path("tickets.casebook").write_bytes(
                output(casebook, "export", job["id"], "--url", url)
            )
        finally:
            server.terminate()
    assert (report.status_code, job["id"] in report.text) == (200, True)

    [snippet] = re.findall(
        r"```python\n(from casebook import Prompter.*?)```", (ROOT / "README.md").read_text(), re.S
    )
    program = f"{snippet}\nimport json; print(json.dumps(messages))"
    messages = json.loads(call(installed / "python", "-c", program))
    assert messages[-1]["content"] in snippet
    assert "assistant" in {message["role"] for message in messages}


def test_both_packages_have_one_version():
    assert project(ROOT)["version"] == project(ROOT / "client")["version"]


@pytest.fixture
def git_url(tmp_path):
    """Of a repository of its own, so that changes not yet committed are tested too."""
    repository = tmp_path / "repository"
    for folder in ("app", "worker", "migrations", "client"):
        shutil.copytree(ROOT / folder, repository / folder, ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    git = "git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@localhost"
    plain = {"PATH": os.environ["PATH"]}
    for command in (["init"], ["add", "."], ["commit", "--message", "Casebook"]):
        call(*git, *command, env=plain)
    return f"git+file://localhost{repository}"


def test_the_client_installs_alone(git_url, tmp_path, monkeypatch):
    """Nothing is borrowed: from a wheel with what it asks for, then from git with its extra."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create("env", symlinks=True)
    pip = *PIP, "--python", "env/bin/python", "--disable-pip-version-check"
    # With no constraints, since its users have none.
    install = *pip, "install", "--no-compile"
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", ROOT / "client")

    def assert_serves(name):
        released = ROOT / "tests/client/bundles" / name
        [(text, request), *_] = json.loads(released.with_suffix(".json").read_text()).items()
        program = (
            "import casebook, json, sys\n"
            "print(json.dumps(casebook.Prompter.load(sys.argv[1]).request(sys.argv[2])))"
        )
        built = call("env/bin/python", "-c", program, released.with_suffix(".casebook"), text)
        assert json.loads(built) == request

    call(*install, *tmp_path.glob("dist/*.whl"))
    assert_serves("1-best")
    call(*pip, "uninstall", "--yes", "casebook-client")
    call(*install, f"casebook-client[embed] @ {git_url}#subdirectory=client")
    assert_serves("1-learned-pool-5")
    installed = {each["name"].lower() for each in json.loads(call(*pip, "list", "--format=json"))}
    assert not installed & {"torch", "scipy", "scikit-learn", "fastapi", "casebook"}

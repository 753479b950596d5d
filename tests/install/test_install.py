"""Casebook as users install it, run away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import httpx
import pytest

from tests.support.servers import free_port, wait_until
from tests.support.service import Api
from tests.support.tickets import FILE

ROOT = Path(__file__).parents[2]
PACKAGES = ("app", "worker", "migrations", "casebook")


def call(*command, **options) -> str:
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_under(folder: Path) -> set[Path]:
    found = (file for package in PACKAGES for file in (folder / package).rglob("*"))
    return {f.relative_to(folder) for f in found if f.is_file() and "__pycache__" not in f.parts}


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs into a new environment, which borrows this one's dependencies, but not its Casebook.

    A folder named in a .pth file is searched, but its own .pth files, ours among them, are not.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("CASEBOOK_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CASEBOOK_DEFAULT_PORT", "0")
    venv.create(tmp_path / "env", symlinks=True)
    [site] = tmp_path.glob("env/lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python = tmp_path / "env/bin/python"

    def install(source) -> Path:
        offline = "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"
        call(python, "-m", "pip", "install", "--ignore-installed", "--no-compile", *offline, source)
        for package in PACKAGES:
            origin = call(python, "-c", f"import {package}; print({package}.__file__)")
            assert Path(origin).is_relative_to(site)
        assert files_under(site) == files_under(ROOT) | files_under(ROOT / "client")
        return python.with_name("casebook")

    return install


def run_job(casebook, llm, *flags) -> dict:
    short = "--base-url", llm.url, "--model", "mock", "--holdout", 5, "--max-calls", 60
    job = json.loads(call(casebook, "run", shutil.copy(FILE, "."), *short, "--json", *flags))
    assert (job["status"], job["usage"]["calls"]) == ("succeeded", len(llm.requests))
    return job


def test_a_wheel_serves_a_job_and_its_report(install, llm, tmp_path):
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", ROOT)
    casebook, port = install(*tmp_path.glob("dist/*.whl")), free_port()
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
            job = run_job(casebook, llm, "--url", url)
            report = api.get(f"/v1/jobs/{job['id']}/report")
        finally:
            server.terminate()

    assert (report.status_code, job["id"] in report.text) == (200, True)


@pytest.fixture
def git_url(tmp_path):
    """Of a repository of its own, so that changes not yet committed are tested too."""
    repository = tmp_path / "repository"
    for folder in ("app", "worker", "migrations", "client"):
        shutil.copytree(ROOT / folder, repository / folder)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    git = "git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@localhost"
    plain = {"PATH": os.environ["PATH"]}
    for command in (["init"], ["add", "."], ["commit", "--message", "Casebook"]):
        call(*git, *command, env=plain)
    return f"git+file://localhost{repository}"


def test_a_git_url_runs_a_job_on_the_embedded_service(install, llm, git_url):
    job = run_job(install(git_url), llm)

    assert job["result"]["holdout"]["rows"] == 5


def test_the_client_installs_alone(git_url, tmp_path, monkeypatch):
    """Nothing is borrowed: from a wheel with what it asks for, then from git with its extra."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create("env", symlinks=True)
    pip = sys.executable, "-m", "pip", "--python", "env/bin/python", "--disable-pip-version-check"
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

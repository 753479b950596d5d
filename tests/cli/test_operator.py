"""Keys, the worker's health check, and what stops a start."""

import os
import socket
import subprocess
import sys

import pytest

from app.settings import Settings
from app.store import jobs
from app.store.context import Context
from tests.support.service import Api, running


def test_a_key_is_created_listed_and_revoked(casebook, home):
    created = casebook("keys", "create", "acme")
    [key] = created.out.splitlines()
    listed = casebook("keys", "list").out
    key_id, tenant, _ = listed.splitlines()[1].split()

    assert (created.code, tenant, key in listed) == (0, "acme", False)
    with running(home=home) as service, Api(service.url, key) as api:
        assert api.get("/v1/jobs").status_code == 200
        assert casebook("keys", "revoke", key_id).code == 0
        assert api.get("/v1/jobs").status_code == 401
    assert "no key" in casebook("keys", "revoke", "cb_00000000").refusal
    assert "name" in casebook("keys", "create", " ").refusal


def test_resealing_frees_the_old_secret_key(casebook, tickets, tiny, monkeypatch):
    monkeypatch.setenv("CASEBOOK_LLM_API_KEY", "sk-model")
    monkeypatch.setenv("CASEBOOK_SECRET_KEY", "old")
    job_id = casebook("run", tickets, *tiny, "--json").json["id"]
    monkeypatch.setenv("CASEBOOK_SECRET_KEY", "new")
    assert "cannot be decrypted" in casebook("keys", "reseal").refusal

    monkeypatch.setenv("CASEBOOK_SECRET_KEY", "new,old")
    assert "resealed: 1" in casebook("keys", "reseal").err

    context = Context.open(Settings(secret_key="new"))
    spec, sealed = (
        jobs.get(context.db, "default", job_id).spec,
        jobs.inputs(context.db, job_id).secrets,
    )
    assert context.vault.unseal(spec, sealed).llm.api_key.get_secret_value() == "sk-model"


def test_the_worker_check_wants_a_fresh_heartbeat(casebook, home):
    assert "No worker" in casebook("worker", "--check").refusal
    home.mkdir()
    Settings().heartbeat_file.touch()
    assert casebook("worker", "--check").code == 0
    os.utime(Settings().heartbeat_file, (0, 0))
    assert "No worker" in casebook("worker", "--check").refusal


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("DATABASE_URL", "hunter2"),
        ("DATABASE_URL", "postgresql://user:hunter2@127.0.0.1:port/name"),
        ("DATABASE_URL", "postgresql://user:hunter2@127.0.0.1:{deaf}/name"),
        ("DATABASE_URL", "postgresql://user@127.0.0.1:{deaf}/name?hunter2=1"),
        ("REDIS_URL", "redis://:hunter2@127.0.0.1:port/0"),
        ("CASEBOOK_ENDPOINTS", "hunter2"),
        ("CASEBOOK_ENDPOINTS", '{"a": {"api_key": "hunter2"}}'),
        ("CASEBOOK_ENDPOINTS", '{"a": {"api_key": ["hunter2"]}}'),
        ("CASEBOOK_WORKER_SLOTS", "hunter2"),
        ("CASEBOOK_LOG_LEVEL", "hunter2"),
        ("CASEBOOK_HOME", f"{__file__}/home"),
        ("CASEBOOK_API_KEY", "hunter2\nhunter2"),
    ],
)
def test_a_bad_variable_is_named_and_not_quoted(casebook, monkeypatch, variable, value):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv(variable, value.replace("{deaf}", str(deaf.getsockname()[1])))
        done = casebook("jobs")

    assert variable in done.refusal
    assert "hunter2" not in done.err


def test_a_busy_port_is_refused(casebook):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in casebook("serve", "--port", taken.getsockname()[1]).refusal


def in_new_process(*arguments):
    code = "from app.cli.main import main; main()"
    command = [sys.executable, *arguments[:-1], "-c", code, arguments[-1]]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_worker_refuses_a_bad_variable_in_one_line(monkeypatch):
    monkeypatch.setenv("CASEBOOK_LEASE_SECONDS", "0")

    done = in_new_process("worker")

    [line] = done.stderr.splitlines()
    assert (done.returncode, line.split()[1]) == (1, "CASEBOOK_LEASE_SECONDS")


def test_help_imports_neither_torch_nor_the_service():
    done = in_new_process("-X", "importtime", "--help")

    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "transformers", "fastapi", "sqlalchemy", "celery"}

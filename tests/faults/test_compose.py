"""docker-compose.yml's commands and variables, as plain processes on loopback."""

import re
import shlex
import signal
import sys
from pathlib import Path

import psycopg
import yaml

from tests.faults.trial import open_job, until, vectors
from tests.support.cluster import CASEBOOK, PATIENCE
from tests.support.service import Api, refusal
from tests.support.tickets import ROWS

FILE = Path(__file__).parents[2] / "docker-compose.yml"
PASSWORD = "p@ss/w:rd%20#"


def demand_password(url):
    """From now on, for this database alone."""
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"ALTER ROLE casebook PASSWORD '{PASSWORD}'")
        rules = Path(connection.execute("SHOW hba_file").fetchone()[0])
        rule = f"host {connection.info.dbname} all 127.0.0.1/32 scram-sha-256\n"
        rules.write_text(rule + rules.read_text())
        connection.execute("SELECT pg_reload_conf()")

    def is_refused():
        try:
            psycopg.connect(url).close()
        except psycopg.OperationalError:
            return True

    until(is_refused)


def test_its_commands_run_a_job_with_a_first_key(new_cluster, postgres, redis_server, llm):
    url = postgres.new_database()
    cluster = new_cluster(database_url=url)
    tickets = cluster.store(ROWS, vectors(), "acme")
    demand_password(url)
    dot_env = {"POSTGRES_PASSWORD": PASSWORD, "CASEBOOK_ALLOWED_LLM_HOSTS": f"127.0.0.1:{llm.port}"}
    on_loopback = {
        "postgres:5432/casebook": url.partition("@")[2],
        "redis://redis:6379/0": redis_server.new_url(),
        "0.0.0.0": "127.0.0.1",
        "8000": str(cluster.port),
    }
    text = re.sub(
        "|".join(map(re.escape, on_loopback)), lambda m: on_loopback[m[0]], FILE.read_text()
    )
    services = yaml.safe_load(text)["services"]

    def run(service, command):
        environment = {
            name: re.sub(r"\$\{(\w+).*?}", lambda found: dot_env.get(found[1], ""), str(value))
            for name, value in services[service]["environment"].items()
        }
        assert all(
            "@127.0.0.1:" in v or "//127.0.0.1:" in v for v in environment.values() if "://" in v
        )
        environment["CASEBOOK_HOME"] = str(cluster.settings["home"])
        program = {"casebook": CASEBOOK, "python": sys.executable}[command[0]]
        return cluster.start([program, *command[1:]], environment)

    def is_healthy(service):
        return run(service, services[service]["healthcheck"]["test"][1:]).wait(PATIENCE) == 0

    assert not is_healthy("worker")
    api, worker = (run(name, shlex.split(services[name]["command"])) for name in ("api", "worker"))
    first_key = run("api", ["casebook", "keys", "create", "acme"])
    assert first_key.wait(PATIENCE) == 0
    api.logged("Uvicorn running")
    worker.ready()

    assert is_healthy("api") and is_healthy("worker")
    assert refusal(cluster.api.get("/v1/jobs"), 401)
    key = first_key.log.read_text().strip()
    with Api(cluster.url, key) as tenant:
        job = tenant.run(open_job(llm, tickets))
    assert worker.end(signal.SIGTERM) == 0
    for process in (api, worker):
        output = process.log.read_text()
        assert f'"job_id": "{job["id"]}"' in output
        assert key not in output and PASSWORD not in output

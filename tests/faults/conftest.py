import json
from contextlib import ExitStack
from itertools import count

import pytest

from tests.faults.forks import ForkedCluster
from tests.faults.trial import KEY, MIDWAY, outcome, roomy_job, vectors
from tests.support.mock_llm import MockLlm
from tests.support.service import QUICK
from tests.support.tickets import ROWS, learner


def _check_logs(processes):
    """Whatever the fault, a service writes only JSON lines, and no key."""
    for process in processes:
        if process.args[1] in ("serve", "worker") and "--check" not in process.args:
            output = process.log.read_text()
            assert KEY not in output
            for line in output.splitlines():
                assert line.startswith("{"), output
                assert {"timestamp", "level", "message"} <= json.loads(line).keys()


@pytest.fixture(scope="package")
def shared_cluster(postgres, redis_server, tmp_path_factory):
    """The API on Postgres and Redis, with no worker."""
    urls = {"database_url": postgres.new_database(), "redis_url": redis_server.new_url()}
    with ForkedCluster(tmp_path_factory.mktemp("cluster"), **urls, **QUICK) as cluster:
        cluster.serve()
        yield cluster


@pytest.fixture(scope="package")
def tickets(shared_cluster):
    return shared_cluster.store(ROWS, vectors())


@pytest.fixture(scope="package")
def undisturbed(shared_cluster, tickets):
    """The outcome of `roomy_job` when nothing goes wrong."""
    worker, api = shared_cluster.worker(), shared_cluster.api
    with MockLlm(learner) as llm:
        found = outcome(api, api.submit(roomy_job(llm, tickets)))
    worker.end()
    assert 3 * MIDWAY < len(llm.requests) < 300
    return found


@pytest.fixture
def cluster(shared_cluster, postgres, redis_server):
    """The shared cluster. The test's workers and jobs go when it ends."""
    earlier = len(shared_cluster.processes)
    yield shared_cluster
    for process in shared_cluster.processes[earlier:]:
        process.end()
    postgres.start()
    redis_server.start()
    for job in shared_cluster.api.every("/v1/jobs"):
        shared_cluster.api.delete(f"/v1/jobs/{job['id']}")
    _check_logs([each for each in shared_cluster.processes if each.poll() is None])
    _check_logs(shared_cluster.processes[earlier:])


@pytest.fixture
def new_cluster(tmp_path):
    """Makes a cluster of the test's own, with no process yet. By default it is on SQLite."""
    made, numbers = [], count()
    with ExitStack() as stack:

        def make(**settings):
            folder = tmp_path / str(next(numbers))
            made.append(stack.enter_context(ForkedCluster(folder, **QUICK | settings)))
            return made[-1]

        yield make
    _check_logs([process for each in made for process in each.processes])

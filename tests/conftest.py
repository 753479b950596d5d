import gc
import os

# Set before numpy loads: its threads, and torch's, would spin on cores that other tests need.
os.environ["OMP_NUM_THREADS"] = "1"

import pytest

from tests.support.mock_llm import MockLlm
from tests.support.servers import Postgres, Redis
from tests.support.service import running
from tests.support.tickets import ALL_ROWS, ROWS, cascade_body, job_body, learner, mostly_right

# With torch and the rest loaded, a full collection takes up to a second.
gc.set_threshold(50_000, 20, 20)

# A developer's own service must never be the one under test.
for _name in list(os.environ):
    if _name.startswith("CASEBOOK_") or _name in ("DATABASE_URL", "REDIS_URL"):
        del os.environ[_name]


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture
def llm():
    with MockLlm(learner) as mock:
        yield mock


@pytest.fixture(scope="session")
def shared_service(tmp_path_factory):
    """Open, on SQLite. Tests that make keys or count what is stored take `service` instead."""
    # It lives for the whole run, and ten sweeps a second would take a tenth of a core.
    with running(home=tmp_path_factory.mktemp("home"), sweep_seconds=0.3) as started:
        yield started


@pytest.fixture(scope="session")
def api(shared_service):
    return shared_service.api


@pytest.fixture(scope="session")
def dataset(api):
    """The id of `ROWS` in the shared service, so that they are embedded only once."""
    return api.upload(ROWS)


@pytest.fixture(scope="session")
def whole_dataset(api):
    """The same for `ALL_ROWS`."""
    return api.upload(ALL_ROWS)


@pytest.fixture(scope="session")
def finished_job(api, dataset):
    """`job_body`'s job once it has succeeded, for tests that only read it. Its model is gone."""
    with MockLlm(learner) as mock:
        return api.run(job_body(mock, dataset=dataset))


@pytest.fixture(scope="session")
def cascade_llm():
    """The model of `cascade_job`. It stays up, and a test that changes it must change it back."""
    with MockLlm(mostly_right) as mock:
        yield mock


@pytest.fixture(scope="session")
def cascade_job(api, dataset, cascade_llm):
    """A job that has succeeded with a cascade. `ALL_ROWS[120:]` are new to it."""
    return api.run(cascade_body(cascade_llm, dataset=dataset))


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    return (
        request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    )


@pytest.fixture
def service(database_url, tmp_path):
    """An empty service of the test's own, once on each database."""
    with running(database_url=database_url, home=tmp_path / "home") as started:
        yield started

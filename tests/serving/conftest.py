import openai
import pytest

from tests.support.mock_llm import MockLlm
from tests.support.openai_calls import KEY
from tests.support.tickets import job_body, learner


@pytest.fixture(scope="package")
def _upstream():
    with MockLlm(learner) as mock:
        yield mock


@pytest.fixture(scope="package")
def run_job(api, dataset, _upstream):
    """Runs a short job on the shared mock, and gives its id."""

    def run(**changes):
        _upstream.behaviour = learner
        short = {"dataset": dataset, "validation": 20, "holdout": 0, "budget": {"max_calls": 20}}
        search = {"generator": "best"} | changes.pop("search", {})
        llm = {"api_key": KEY} | changes.pop("llm", {})
        job_id = api.run(job_body(_upstream, **short | changes, search=search, llm=llm))["id"]
        _upstream.requests.clear()
        _upstream.peak = 0
        return job_id

    return run


@pytest.fixture(scope="package")
def job(run_job):
    return run_job(budget={"max_calls": 60})


@pytest.fixture
def upstream(_upstream):
    """The model behind `run_job`'s jobs, with no requests on record."""
    _upstream.behaviour = learner
    _upstream.requests.clear()
    _upstream.peak = 0
    return _upstream


@pytest.fixture(scope="package")
def client(shared_service):
    url = f"{shared_service.url}/v1"
    with openai.OpenAI(base_url=url, api_key="unused", max_retries=0, timeout=150) as opened:
        yield opened

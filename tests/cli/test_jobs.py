import pytest

from tests.support.mock_llm import MockLlm, error
from tests.support.service import ok
from tests.support.tickets import job_body, learner

pytestmark = pytest.mark.usefixtures("served")


def finished(api, dataset, generator):
    small = {"holdout": 5, "budget": {"max_calls": 80}, "search": {"generator": generator}}
    with MockLlm(learner) as llm:
        return api.run(job_body(llm, dataset=dataset, **small))["id"]


@pytest.fixture(scope="module")
def done(api, dataset):
    return finished(api, dataset, "knn")


@pytest.fixture(scope="module")
def fixed(api, dataset):
    return finished(api, dataset, "best")


def test_jobs_lists_the_newest_first(casebook, api, done):
    listed = [job["id"] for job in api.every("/v1/jobs")]

    assert [job["id"] for job in casebook("jobs", "--json").json] == listed
    assert [line.split()[0] for line in casebook("jobs").out.splitlines()] == ["ID", *listed]
    [line] = [line for line in casebook("jobs").out.splitlines() if line.startswith(done)]
    assert api.result(done)["holdout"]["advice"]["outcome"] in line.split()


def test_show_gives_the_advice_and_says_that_examples_are_routed(casebook, api, done):
    shown = casebook("show", done).out

    assert api.result(done)["holdout"]["summary"] in shown
    assert "Each input is shown the nearest of the top 5 subsets (recipe `knn-top-5`)" in shown
    assert casebook("show", done, "--json").json == api.job(done) | {"result": api.result(done)}


def test_resuming_a_job_that_has_succeeded_shows_it(casebook, api, done):
    resumed = casebook("resume", done)

    assert resumed.code == 0
    assert api.result(done)["holdout"]["summary"] in resumed.out


def test_prompt_is_the_served_one(casebook, api, done):
    body = {"inputs": [{"text": "Where is my {parcel}?"}]}
    [served] = ok(api.post(f"/v1/jobs/{done}/prompts", json=body))["prompts"]

    assert casebook("prompt", done, "Where is my {parcel}?", "--json").json == served


@pytest.mark.parametrize("format", ["json", "dspy", "langchain", "promptfoo"])
def test_an_export_is_alone_on_standard_output(casebook, api, fixed, format):
    exported = casebook("export", fixed, "--format", format)

    assert exported.json == ok(api.get(f"/v1/jobs/{fixed}/export", params={"format": format}))


def test_a_job_with_no_result_can_be_shown_and_cancelled(casebook, api, dataset, llm):
    llm.behaviour = lambda request: error(402, "Top up your account")
    job_id = api.run(job_body(llm, dataset=dataset), "paused")["id"]

    assert "Top up your account" in casebook("show", job_id).out
    assert "result" in casebook("prompt", job_id, "text").refusal
    assert "CASEBOOK_LLM_API_KEY" in casebook("resume", job_id, "--new-key").refusal
    assert casebook("cancel", job_id, "--json").json["status"] == "cancelled"
    assert "continue_from" in casebook("resume", job_id).refusal


@pytest.mark.parametrize("command", ["show", "cancel", "resume", "export"])
@pytest.mark.parametrize("job_id", ["job_0", "", "..", "a/b?c"])
def test_an_unknown_job_is_refused(casebook, command, job_id):
    assert "no job" in casebook(command, job_id).refusal

"""What each kind of job pays for, and what it leaves out."""

import io
import zipfile

import pytest

from tests.support.mock_llm import MockLlm, error
from tests.support.service import ok, refusal
from tests.support.tickets import ALL_ROWS, ROWS, label_of, least_job

INPUTS = {"inputs": [{"text": "Where is my parcel?"}]}


@pytest.mark.parametrize(
    "changes",
    [
        {"search": {"generator": "learned-pool"}},
        {"search": {"generator": "zero-shot"}},
        {
            "search": {"generator": "mmr-pool", "shots": 3},
            "task": {"samples": 3, "metric": "judge"},
        },
    ],
)
def test_a_job_with_nothing_to_choose_or_score_makes_one_call(api, llm, changes):
    body = least_job(llm, budget={"max_calls": 1000}, **changes)
    assert ok(api.post("/v1/jobs/estimate", json=body))["calls"] == 1

    job = api.run(body)

    result = api.result(job["id"])
    assert (job["kind"], job["stop_reason"]) == ("optimize", None)
    assert (job["usage"]["calls"], len(llm.requests)) == (1, 1)
    assert result["subsets"] == []
    assert result["recipe"]["generator"] == changes["search"]["generator"]
    assert (
        "searches nothing" in refusal(api.get(f"/v1/jobs/{job['id']}/checkpoint"), 409)["message"]
    )
    assert api.get(f"/v1/jobs/{job['id']}/report").is_success


def test_that_one_call_finds_a_wrong_key_for_the_model_that_will_serve(api, llm):
    with MockLlm(lambda request: error(401, "Wrong key")) as target:
        job = api.run(least_job(llm, target_llm={"base_url": target.url, "model": "m"}), "paused")

    assert (job["error"]["code"], llm.requests) == ("key_refused", [])


def test_a_job_without_a_search_gets_one_by_continuing(api, llm):
    llm.behaviour = label_of
    first = api.run(least_job(llm))["id"]
    fixed = INPUTS | {"generator": "best"}
    assert refusal(api.post(f"/v1/jobs/{first}/prompts", json=fixed), 422)["code"] == "no_subsets"

    job = api.run({"continue_from": first, "search": {"generator": "best"}})["id"]

    [prompt] = ok(api.post(f"/v1/jobs/{job}/prompts", json=fixed))["prompts"]
    assert prompt["rows"] == api.result(job)["subsets"][0]["rows"]


def test_an_evaluation_shows_its_kind_and_plans_no_search(api, llm):
    body = {"evaluate": api.run(least_job(llm))["id"], "holdout": ALL_ROWS[200:203], "llm": None}
    estimate = ok(api.post("/v1/jobs/estimate", json=body))

    job = api.run(body)

    assert list(estimate["phases"]) == ["holdout"]
    assert (job["kind"], job["usage"]["calls"], "search" in job["spec"]) == ("evaluate", 3, False)


def test_auto_races_one_routing_over_the_top_subsets(api, finished_job):
    recipes = api.result(finished_job["id"])["recipes"]

    assert sorted(each["id"] for each in recipes if each["subsets"]) == ["best", "knn-top-5"]


def test_the_default_export_is_the_bundle_and_others_refuse_what_they_cannot_hold(api, llm):
    search = {"generator": "knn-pool", "shots": [0, 2]}
    path = f"/v1/jobs/{api.run(least_job(llm, dataset=ROWS[:30], search=search))['id']}/export"

    assert "bundle.json" in zipfile.ZipFile(io.BytesIO(api.get(path).content)).namelist()
    for format in ("json", "dspy", "langchain", "promptfoo"):
        refused = refusal(api.get(path, params={"format": format, "recipe": "knn-pool-2"}), 422)
        assert "`bundle`" in refused["message"] and "zero-shot" in refused["message"]
        assert api.get(path, params={"format": format, "recipe": "zero-shot"}).is_success

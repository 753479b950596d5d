from tests.support.service import ok, refusal
from tests.support.tickets import ROWS


def test_the_sample_is_a_prompt_that_was_scored_and_never_shows_its_own_input(api, run_job):
    job = run_job(search={"generator": "knn-pool"}, holdout=4)

    sample = ok(api.get(f"/v1/jobs/{job}/sample-prompt"))

    asked = sample["messages"][-1]["content"]
    row = [each["text"] for each in ROWS].index(asked)
    scored = [(c["split"], c["row"], c["subset"]) for c in api.every(f"/v1/jobs/{job}/calls")]
    assert ("holdout", row, sample["rows"]) in scored
    [served] = ok(api.post(f"/v1/jobs/{job}/prompts", json={"inputs": [ROWS[row]]}))["prompts"]
    assert row in served["rows"] and row not in sample["rows"]


def test_a_job_with_no_holdout_has_no_sample(api, job):
    assert refusal(api.get(f"/v1/jobs/{job}/sample-prompt"), 409)["code"] == "no_holdout"

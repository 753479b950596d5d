import numpy as np

from tests.support.service import ok
from tests.support.tickets import ALL_ROWS, FILE, is_helpful, job_body, learner, repeats


def test_a_default_job_finds_helpful_examples_and_proves_it(service, llm):
    api = service.api
    # Steep enough that the outcome does not hang on the luck of one seed.
    llm.behaviour = lambda request: learner(request, base=-0.25, step=0.35)
    uploaded = ok(api.post("/v1/datasets", files={"file": ("tickets.csv", FILE.read_bytes())}))
    assert (uploaded["row_count"], uploaded["fields"]) == (len(ALL_ROWS), ["text", "label"])

    job = api.run({"dataset": uploaded["id"], "llm": {"base_url": llm.url, "model": "mock"}})

    assert (job["phase"], job["stop_reason"], job["warnings"]) == ("done", "budget", [])
    assert 900 < job["usage"]["calls"] == len(llm.requests) <= 1000
    assert repeats(llm) == 0
    assert llm.peak <= 8
    result = api.result(job["id"])
    best = result["subsets"][0]
    assert best["exemplars"] == [ALL_ROWS[row] for row in best["rows"]]
    assert sum(is_helpful(exemplar["text"]) for exemplar in best["exemplars"]) >= 3
    holdout = result["holdout"]
    assert (holdout["rows"], holdout["verdict"], holdout["against"]) == (100, "better", "random")
    assert set(holdout["baselines"]) == {"zero_shot", "random", "knn_pool"}
    assert result["generator"] in ("best", "knn") and holdout["advice"]["outcome"] == "ahead"
    assert len(result["generator_trials"]) == len(result["recipes"]) == 14

    calls = api.every(f"/v1/jobs/{job['id']}/calls", limit=300)
    assert len(calls) == job["usage"]["calls"]
    assert sum(call["prompt_tokens"] for call in calls) == job["usage"]["prompt_tokens"]
    rows = {s: {c["row"] for c in calls if c["split"] == s} for s in ("validation", "holdout")}
    exemplars = {row for call in calls for row in call["subset"]}
    assert not rows["validation"] & rows["holdout"]
    assert not exemplars & rows["holdout"]
    assert not any(call["row"] in call["subset"] for call in calls)


def test_validation_rows_that_the_caller_sets_aside_are_never_exemplars(api, dataset, llm):
    job = api.run(job_body(llm, dataset=dataset))

    calls = api.every(f"/v1/jobs/{job['id']}/calls")
    assert not {call["row"] for call in calls} & {row for call in calls for row in call["subset"]}


def test_the_checkpoint_shows_the_model_of_the_top_subsets(api, dataset, llm):
    job = api.run(job_body(llm, dataset=dataset))

    checkpoint = ok(api.get(f"/v1/jobs/{job['id']}/checkpoint"))

    size = len(checkpoint["features"])
    v_inv = np.array(checkpoint["v_inv"])
    assert checkpoint["round"] == job["progress"]["round"] > 0
    assert (len(checkpoint["alpha"]), v_inv.shape) == (size, (size, size))
    assert np.linalg.eigvalsh(v_inv).min() > -1e-9
    assert len(checkpoint["top"]) == len(checkpoint["challengers"]) == 5
    shown = {row for subset in checkpoint["top"] + checkpoint["challengers"] for row in subset}
    assert {f"row:{row}" for row in shown} <= set(checkpoint["features"])

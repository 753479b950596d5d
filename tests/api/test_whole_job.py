import numpy as np

from tests.support.service import ok, running
from tests.support.tickets import ALL_ROWS, FILE, is_helpful, job_body, repeats


def test_a_default_job_finds_helpful_examples_and_proves_it(api, llm):
    uploaded = ok(api.post("/v1/datasets", files={"file": ("tickets.csv", FILE.read_bytes())}))
    assert (uploaded["row_count"], uploaded["fields"]) == (len(ALL_ROWS), ["text", "label"])

    found = [default_job(api, llm, uploaded["id"], seed) for seed in range(5)]

    helpful, beats_random, outcomes = zip(*found, strict=True)
    # A random subset holds 1.5 helpful examples. A hundred rows cannot prove every true gain.
    assert np.mean(helpful) >= 3
    assert sum(beats_random) >= 4
    assert "behind" not in outcomes and outcomes.count("ahead") >= 3


def test_a_job_finds_the_same_on_postgres(postgres, tmp_path, llm):
    """Both services are new: a vector that was made in another batch differs in its last digits."""
    found = []
    for name, url in (("sqlite", None), ("postgres", postgres.new_database())):
        llm.requests.clear()
        with running(database_url=url, home=tmp_path / name) as service:
            api, job = service.api, service.api.run(job_body(llm))
            found.append((api.result(job["id"]), api.decisions(job["id"]), job["usage"]))
            calls = api.every(f"/v1/jobs/{job['id']}/calls", limit=70)

    assert found[0] == found[1]
    assert len(calls) == len(llm.requests) == job["usage"]["calls"]
    assert sum(call["prompt_tokens"] for call in calls) == job["usage"]["prompt_tokens"]


def default_job(api, llm, dataset, seed):
    """Checks what holds under every seed, and returns what is partly luck."""
    llm.requests.clear()
    body = {"dataset": dataset, "llm": {"base_url": llm.url, "model": "mock"}}
    job = api.run(body | {"search": {"seed": seed}})

    assert (job["phase"], job["stop_reason"], job["warnings"]) == ("done", "budget", [])
    # The race stops once its winner is clear, so it may leave its 150 calls unspent.
    assert 850 <= job["usage"]["calls"] == len(llm.requests) <= 1000
    assert repeats(llm) == 0
    assert llm.peak <= 8
    result = api.result(job["id"])
    best = result["subsets"][0]
    assert best["exemplars"] == [ALL_ROWS[row] for row in best["rows"]]
    holdout = result["holdout"]
    assert holdout["rows"] == 100
    assert set(holdout["baselines"]) == {"zero_shot", "random", "knn_pool"}
    assert sum(each["scored_on"] > 0 for each in result["recipes"]) == 11

    calls = api.every(f"/v1/jobs/{job['id']}/calls", limit=300)
    assert len(calls) == job["usage"]["calls"]
    assert sum(call["prompt_tokens"] for call in calls) == job["usage"]["prompt_tokens"]
    rows = {s: {c["row"] for c in calls if c["split"] == s} for s in ("validation", "holdout")}
    exemplars = {row for call in calls for row in call["subset"]}
    assert not rows["validation"] & rows["holdout"]
    assert not exemplars & rows["holdout"]
    assert not any(call["row"] in call["subset"] for call in calls)
    helpful = sum(is_helpful(exemplar["text"]) for exemplar in best["exemplars"])
    return helpful, holdout["baselines"]["random"]["interval"][0] > 0, holdout["advice"]["outcome"]


def test_validation_rows_that_the_caller_sets_aside_are_never_exemplars(api, finished_job):
    calls = api.every(f"/v1/jobs/{finished_job['id']}/calls")
    assert not {call["row"] for call in calls} & {row for call in calls for row in call["subset"]}


def test_the_checkpoint_shows_the_model_of_the_top_subsets(api, finished_job):
    checkpoint = ok(api.get(f"/v1/jobs/{finished_job['id']}/checkpoint"))

    size = len(checkpoint["features"])
    v_inv = np.array(checkpoint["v_inv"])
    assert checkpoint["round"] == finished_job["progress"]["round"] > 0
    assert (len(checkpoint["alpha"]), v_inv.shape) == (size, (size, size))
    assert np.linalg.eigvalsh(v_inv).min() > -1e-9
    assert len(checkpoint["top"]) == len(checkpoint["challengers"]) == 5
    shown = {row for subset in checkpoint["top"] + checkpoint["challengers"] for row in subset}
    assert {f"row:{row}" for row in shown} <= set(checkpoint["features"])

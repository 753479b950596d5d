"""The cascade through the service: fitting it, scoring it, and answering with it."""

from statistics import fmean

import pytest

from app.evaluation.holdout_scores import HeldOutRows, RowScores, judge_holdout
from casebook import Prompter
from tests.support.corrections import relabelled
from tests.support.mock_llm import MockLlm, error
from tests.support.service import ok, refusal
from tests.support.tickets import (
    ALL_ROWS,
    ROWS,
    cascade_body,
    least_job,
    mostly_right,
    repeats,
    short_job,
    shown,
)

NEW_ROWS = ALL_ROWS[120:200]
OTHER_TASK = [
    "The film drags in its second act, though the lead is superb.",
    "Simmer the lentils for twenty minutes, then add the spinach.",
    "Which river is the longest in South America?",
]


def ask(api, job, texts, **fields):
    body = {"inputs": [{"text": text} for text in texts], **fields}
    return api.post(f"/v1/jobs/{job['id']}/predictions", json=body)


def predict(api, job, rows, **fields):
    return ok(ask(api, job, [row["text"] for row in rows], **fields))["predictions"]


def score(predictions, rows):
    return fmean(e["answer"] == row["label"] for e, row in zip(predictions, rows, strict=True))


def test_only_unsure_inputs_cost_a_call(api, cascade_job, cascade_llm):
    before = len(cascade_llm.requests)

    found = ok(ask(api, cascade_job, [row["text"] for row in NEW_ROWS]))

    predictions, sent = found["predictions"], cascade_llm.requests[before:]
    by_source = {"classifier": [], "both": []}
    for each, row in zip(predictions, NEW_ROWS, strict=True):
        by_source[each["source"]].append(row["text"])
        assert (each["reply"] is None) == (each["source"] == "classifier")
    assert sorted(shown(request)[1] for request in sent) == sorted(by_source["both"])
    assert found["usage"]["calls"] == len(sent) < 0.7 * len(NEW_ROWS)
    assert found["usage"]["prompt_tokens"] > 0
    assert score(predictions, NEW_ROWS) >= 0.9
    confidence = fmean(each["confidence"] for each in predictions)
    assert confidence == pytest.approx(score(predictions, NEW_ROWS), abs=0.08)


def test_an_input_of_another_task_goes_to_the_model(api, cascade_job):
    predictions = ok(ask(api, cascade_job, OTHER_TASK))["predictions"]

    assert {each["source"] for each in predictions} == {"both"}


def test_a_continued_job_refits_it_with_no_calls_to_spare(api, cascade_job):
    before = api.result(cascade_job["id"])["cascade"]
    body = {"continue_from": cascade_job["id"], "search": {"max_loss": 0.2}}

    job = api.run(body | {"budget": {"max_calls": 21}})

    after = api.result(job["id"])["cascade"]
    assert after["recipe"] == before["recipe"] and after["call_share"] < before["call_share"]


def test_the_classifier_gives_only_labels_that_the_task_has(api, llm, tmp_path):
    *listed, unlisted = sorted({row["label"] for row in ROWS})
    job = api.run(least_job(llm, dataset=ROWS[:60], task={"labels": listed}))
    rows = [row for row in NEW_ROWS if row["label"] == unlisted][:3]

    predictions = predict(api, job, rows, recipe="classifier")

    assert all(each["answer"] in listed and each["confidence"] < 0.5 for each in predictions)
    (path := tmp_path / "bundle").write_bytes(api.get(f"/v1/jobs/{job['id']}/export").content)
    assert Prompter.load(path).messages(rows[0]["text"])


def test_its_cost_is_that_of_new_inputs_and_counts_every_sample():
    expected, prompt = ["common"] * 2 + ["rare"] * 2, RowScores([1.0] * 4)
    cascade = RowScores([1.0] * 4, calls=[0, 0, 3, 3], costs=[0, 0, 0.01, 0.01])
    rows = HeldOutRows(expected, cascade=cascade, frequencies=[0.45, 0.45, 0.05, 0.05])

    found = judge_holdout(prompt, {}, rows).cascade

    assert (found.call_share, found.calls_per_1000) == (pytest.approx(0.1), 300)
    assert found.cost_per_1000 == pytest.approx(1)


def test_the_holdout_scores_it_beside_the_prompt(api, cascade_job):
    result = api.result(cascade_job["id"])

    cascade, holdout = result["cascade"], result["holdout"]
    held = holdout["cascade"]
    assert held["gain"] == pytest.approx(held["score"] - holdout["selected"]["score"])
    assert f"for {held['call_share']:.0%} of the inputs. So 1,000 inputs cost" in holdout["summary"]
    assert cascade["recipe"] in [each["id"] for each in result["recipes"]]
    assert [cascade["call_share"], cascade["score"]] in cascade["curve"]
    assert "joins" not in result


def test_a_named_recipe_or_another_model_answers_without_it(api, cascade_job, cascade_llm):
    result, rows = api.result(cascade_job["id"]), NEW_ROWS[:8]
    other = {"base_url": cascade_llm.url, "model": "another"}

    for fields in ({"recipe": result["recipe"]["id"]}, {"generator": "auto"}, {"llm": other}):
        predictions = predict(api, cascade_job, rows, **fields)
        assert {each["source"] for each in predictions} == {"model"}
        assert all(each["answer"] == each["reply"] for each in predictions)
        assert all(0 < each["confidence"] <= 1 for each in predictions)
    alone = predict(api, cascade_job, rows, recipe="classifier")
    assert {each["source"] for each in alone} == {"classifier"}
    same_model = predict(api, cascade_job, rows, llm=other | {"model": "mock", "api_key": "new"})
    assert same_model == predict(api, cascade_job, rows)


def test_prompts_are_the_cascades_own_and_the_classifier_has_none(api, cascade_job):
    def prompts(recipe):
        body = {"inputs": NEW_ROWS[:2], "recipe": recipe}
        return api.post(f"/v1/jobs/{cascade_job['id']}/prompts", json=body)

    asks_with = api.result(cascade_job["id"])["cascade"]["recipe"]

    assert ok(prompts("cascade")) == ok(prompts(asks_with))
    assert refusal(prompts("classifier"), 422)["code"] == "no_prompt"


@pytest.mark.parametrize("recipe", ["cascade", "classifier"])
def test_an_alias_may_name_it_and_is_judged_by_its_held_out_score(api, cascade_job, recipe):
    path, body = f"/v1/aliases/by-{recipe}", {"job": cascade_job["id"], "recipe": recipe}

    refused = refusal(api.put(path, json=body | {"require": "ahead"}), 409)
    ok(api.put(path, json=body))
    by_alias = predict(api, {"id": f"by-{recipe}"}, NEW_ROWS[:8])

    assert refused["code"] == "advice_too_weak"
    assert by_alias == predict(api, cascade_job, NEW_ROWS[:8], recipe=recipe)
    ok(api.delete(path))


def test_with_the_model_down_only_the_inputs_that_needed_it_fail(
    api, cascade_job, cascade_llm, monkeypatch
):
    working = predict(api, cascade_job, NEW_ROWS[:30])
    monkeypatch.setattr(cascade_llm, "behaviour", lambda request: error(503, "Down"))

    down = predict(api, cascade_job, NEW_ROWS[:30])

    assert {each["source"] for each in working} == {"classifier", "both"}
    for before, after in zip(working, down, strict=True):
        if before["source"] == "classifier":
            assert after == before
        else:
            assert (after["answer"], after["confidence"]) == (None, None)
            assert after["error"]["code"] == "endpoint_unavailable"


def test_it_is_fitted_on_the_target_model_and_never_on_the_holdout(api, dataset):
    def wrong_on_holdout(request):
        return "no idea" if shown(request)[1] in held_out else mostly_right(request)

    holdout, results = ALL_ROWS[200:205], []
    held_out = {row["text"] for row in holdout}
    for behaviour in (mostly_right, wrong_on_holdout):
        with MockLlm(lambda request: ROWS[0]["label"]) as cheap, MockLlm(behaviour) as target:
            body = cascade_body(cheap, dataset=dataset, holdout=holdout, budget={"max_calls": 130})
            body["target_llm"] = {"base_url": target.url, "model": "target"}
            job = api.run(body)
            results.append(api.result(job["id"]))
            fitted_on = [each for each in target.requests if shown(each)[1] not in held_out]
            assert 16 <= len(fitted_on) <= 130 / 3 and not repeats(target)

    assert results[0]["cascade"] and results[0]["cascade"] == results[1]["cascade"]
    assert results[0]["cascade"]["score"] > 0.8


@pytest.mark.parametrize(
    ("body", "changes", "why"),
    [
        (least_job, {"task": {"labels": []}}, "two or more labels"),
        (least_job, {"dataset": [row | {"label": "one"} for row in ROWS[:30]]}, "two or more"),
        (least_job, {}, "only under the generator `auto`"),
        (short_job, {"dataset": ROWS[:10], "validation": None, "holdout": 0}, "30 validation rows"),
        (cascade_body, {"holdout": 0, "budget": {"max_calls": 16}}, "too few calls"),
    ],
)
def test_a_job_without_one_says_why(api, llm, body, changes, why):
    job = api.run(body(llm, **changes))

    assert api.result(job["id"])["cascade"] is None
    refused = refusal(ask(api, job, ["Hello"], recipe="cascade"), 422)
    assert refused["code"] == "no_cascade" and why in refused["message"]
    [prediction] = predict(api, job, NEW_ROWS[:1])
    assert prediction["source"] == "model"
    assert (prediction["confidence"] is None) == (not job["spec"]["task"]["labels"])


def test_a_pause_in_its_race_and_a_larger_budget_change_no_choice(api, dataset, llm):
    def pausing(request):
        if len(target.requests) == 10:
            api.post(f"/v1/jobs/{job_id}/pause")
        return mostly_right(request)

    with MockLlm(pausing) as target:
        body = cascade_body(llm, dataset=dataset, holdout=0, budget={"max_calls": 170})
        job_id = api.submit(body | {"target_llm": {"base_url": target.url, "model": "target"}})
        api.wait(job_id, "paused")
        searched = len(llm.requests)
        ok(api.post(f"/v1/jobs/{job_id}/resume", json={"budget": {"max_calls": 400}}))
        api.wait(job_id)

    assert api.result(job_id)["cascade"]
    assert len(llm.requests) == searched
    assert len(target.requests) <= 170 / 3 and not repeats(target)


def test_it_asks_with_more_neighbours_only_where_they_help(api, dataset, cascade_job):
    def needs_ten(request):
        return mostly_right(request) if len(shown(request)[0]) == 10 else ROWS[0]["label"]

    with MockLlm(needs_ten) as llm:
        job = api.run(cascade_body(llm, dataset=dataset, holdout=0, budget={"max_calls": 300}))

    assert api.result(job["id"])["cascade"]["recipe"] == "knn-pool-10"
    assert api.result(cascade_job["id"])["cascade"]["recipe"] != "knn-pool-10"


def test_a_cascade_that_is_behind_its_prompt_is_not_promoted_unasked(api, dataset, llm):
    # The model knows of a change in the held-out rows, and the classifier does not.
    changed = [relabelled(row) for row in ALL_ROWS[200:220]]
    known = {row["text"]: row["label"] for row in changed}
    llm.behaviour = lambda request: known.get(shown(request)[1]) or mostly_right(request)
    job = api.run(cascade_body(llm, dataset=dataset, holdout=changed))["id"]
    prompt = api.result(job)["recipe"]["id"]

    refused = refusal(api.put("/v1/aliases/unasked", json={"job": job}), 409)

    assert refused["code"] == "job_behind"
    assert refused["message"].startswith(f"The cascade of {job} is behind")
    assert "The cascade did worse" in api.get(f"/v1/jobs/{job}/report").text
    ok(api.put("/v1/aliases/unasked", json={"job": job, "recipe": prompt}))
    ok(api.delete("/v1/aliases/unasked"))

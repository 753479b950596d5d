"""An evaluation of a job that has a cascade, and of its classifier."""

import html
from statistics import fmean

import pytest

from tests.support.corrections import relabelled
from tests.support.service import ok, refusal
from tests.support.tickets import ALL_ROWS, ROWS, mostly_right, shown

NEW = ALL_ROWS[200:220]


@pytest.fixture(scope="module")
def body(api, cascade_job):
    return {"evaluate": cascade_job["id"], "holdout": api.upload(NEW)}


def predictions(api, job_id, **fields):
    return ok(api.post(f"/v1/jobs/{job_id}/predictions", json={"inputs": NEW, **fields}))[
        "predictions"
    ]


def score(found):
    return fmean(each["answer"] == row["label"] for each, row in zip(found, NEW, strict=True))


def other_prompt(result):
    return next(r["id"] for r in result["recipes"] if r["id"] != result["cascade"]["recipe"])


def test_the_cascade_is_scored_as_it_is_served(api, body):
    served, first = predictions(api, body["evaluate"]), api.result(body["evaluate"])
    prompts = len({first["recipe"]["id"], first["cascade"]["recipe"]})

    planned, done = ok(api.post("/v1/jobs/estimate", json=body)), api.run(body)

    cascade = api.result(done["id"])["holdout"]["cascade"]
    assert cascade["score"] == pytest.approx(score(served))
    assert cascade["call_share"] == pytest.approx(fmean(e["source"] == "both" for e in served))
    assert done["usage"]["calls"] <= planned["calls"] == prompts * len(NEW)
    assert predictions(api, done["id"]) == served


def test_the_report_shows_the_wrong_answers_that_the_cascade_serves(api, body):
    rows = [*NEW[:10], *map(relabelled, NEW[10:])]
    served = predictions(api, body["evaluate"])
    wrong = {n: each for n, each in enumerate(served) if each["answer"] != rows[n]["label"]}

    done = api.run(body | {"holdout": rows})

    cascade = api.result(done["id"])["holdout"]["cascade"]
    listed = cascade["mistakes"]
    assert cascade["wrong"] == len(wrong) >= 5
    assert [e["row"] for e in listed] == sorted(wrong, key=lambda n: -wrong[n]["confidence"])
    for each in listed:
        given = wrong[each["row"]]
        assert (each["answer"], each["asked_answer"]) == (given["answer"], given["reply"])
        assert each["was_asked"] == (given["source"] == "both")
    page = html.unescape(api.get(f"/v1/jobs/{done['id']}/report").text)
    shown = page.partition("What the cascade gets wrong")[2]
    assert {n for n, row in enumerate(rows) if row["text"] in shown} == set(wrong)


def test_a_cascade_that_falls_by_itself_is_the_headline(api, body, cascade_llm, monkeypatch):
    # The model follows a change in the labels, and the classifier cannot.
    changed = {row["text"]: relabelled(row)["label"] for row in NEW}
    monkeypatch.setattr(cascade_llm, "behaviour", lambda request: changed[shown(request)[1]])
    before = api.result(body["evaluate"])["holdout"]["cascade"]["score"]

    done = api.run(body | {"holdout": list(map(relabelled, NEW))})

    holdout = api.result(done["id"])["holdout"]
    now = holdout["cascade"]["score"]
    assert holdout["earlier"]["change"] >= 0
    assert holdout["earlier_cascade"]["change"] == pytest.approx(now - before)
    assert f"It fell from {before:.0%}" in holdout["summary"]
    page = api.get(f"/v1/jobs/{done['id']}/report").text
    assert f"<h1>The cascade fell from {before:.0%} to {now:.0%}</h1>" in page


def test_a_cascade_that_asks_with_the_scored_prompt_costs_nothing_more(api, body):
    done = api.run(body | {"recipe": "cascade", "budget": {"max_calls": len(NEW)}})

    result = api.result(done["id"])
    assert result["recipe"]["id"] == result["cascade"]["recipe"]
    assert (done["usage"]["calls"], bool(result["holdout"]["cascade"])) == (len(NEW), True)


def test_a_named_prompt_is_scored_and_served_alone(api, body):
    done = api.run(body | {"recipe": other_prompt(api.result(body["evaluate"]))})

    result = api.result(done["id"])
    assert (result["holdout"]["cascade"], result["cascade"]) == (None, None)
    assert {each["source"] for each in predictions(api, done["id"])} == {"model"}


@pytest.mark.parametrize("recipe", [None, "cascade"])
def test_nothing_fitted_for_one_model_is_served_on_another(api, body, llm, recipe):
    llm.behaviour, other = mostly_right, {"base_url": llm.url, "model": "other"}

    done = api.run(body | {"target_llm": other, "recipe": recipe})

    result = api.result(done["id"])
    assert (bool(result["holdout"]["cascade"]), result["cascade"]) == (bool(recipe), None)
    assert "another model" in result["why_no_cascade"]
    unfitted = predictions(api, body["evaluate"], llm=other, recipe=result["recipe"]["id"])
    assert predictions(api, done["id"]) == unfitted
    assert (
        ok(api.put("/v1/aliases/moved", json={"job": done["id"], "force": True}))["recipe"] is None
    )
    ok(api.delete("/v1/aliases/moved"))


def test_the_classifier_is_scored_with_no_call(api, body, cascade_llm):
    job, sent = body["evaluate"], len(cascade_llm.requests)
    ok(api.put("/v1/aliases/free", json={"job": job, "recipe": "classifier", "force": True}))
    body, right = body | {"evaluate": "free"}, score(predictions(api, "free"))

    planned, done = ok(api.post("/v1/jobs/estimate", json=body)), api.run(body)

    holdout = api.result(done["id"])["holdout"]
    assert (planned["calls"], done["usage"]["calls"], len(cascade_llm.requests)) == (0, 0, sent)
    assert (holdout["selected"]["score"], holdout["cascade"]) == (pytest.approx(right), None)
    assert holdout["earlier"]["score"] == api.result(job)["holdout"]["classifier"]["score"]
    assert holdout["summary"].startswith("The classifier scored")
    assert holdout["wrong"] == round(len(NEW) * (1 - right))
    for page in "report", "report/mistakes":
        assert api.get(f"/v1/jobs/{done['id']}/{page}").is_success
    compare = [{"base_url": cascade_llm.url, "model": "other"}]
    assert (
        refusal(api.post("/v1/jobs", json=body | {"compare": compare}), 422)["param"] == "compare"
    )

    ahead = api.run(body | {"evaluate": job, "against": "free", "recipe": "zero-shot"})
    behind = api.run(body | {"against": ahead["id"]})

    assert api.result(ahead["id"])["holdout"]["baselines"]["current"]["score"] == pytest.approx(
        right
    )
    assert ahead["advice"]["gain"] == pytest.approx(-behind["advice"]["gain"])
    assert ahead["usage"]["calls"] == behind["usage"]["calls"] == len(NEW)
    unscored = {"job": behind["id"], "recipe": api.result(job)["recipe"]["id"], "require": "level"}
    assert refusal(api.put("/v1/aliases/free", json=unscored), 409)["code"] == "no_advice"
    promoted = ok(api.put("/v1/aliases/free", json={"job": behind["id"], "force": True}))
    assert promoted["recipe"] == "classifier"
    ok(api.delete("/v1/aliases/free"))


def test_a_revised_job_has_advice_once_it_is_evaluated_against_the_old(api, body):
    revised = api.run({"revise": body["evaluate"], "dataset": [relabelled(ROWS[0]), *ROWS[1:]]})

    done = api.run(body | {"evaluate": revised["id"], "against": body["evaluate"]})

    assert (revised["advice"], done["advice"]["rival"]) == (None, "current")
    cascade = api.result(done["id"])["holdout"]["cascade"]
    assert cascade["score"] == pytest.approx(score(predictions(api, revised["id"])))


def test_a_revision_whose_cascade_is_worse_is_behind_whatever_its_prompt_scores(api, body):
    old = body["evaluate"]
    swapped = {"billing": "shipping", "shipping": "billing", "bug": "feature", "feature": "bug"}
    rows = [row | {"label": swapped.get(row["label"], row["label"])} for row in ROWS]
    revised = api.run({"revise": old, "dataset": rows})["id"]
    ours, theirs = score(predictions(api, revised)), score(predictions(api, old))
    body = body | {"evaluate": revised, "against": old}

    planned, done = ok(api.post("/v1/jobs/estimate", json=body)), api.run(body)

    holdout = api.result(done["id"])["holdout"]
    compared = holdout["predictions"]
    assert (compared["score"], compared["against"]) == pytest.approx((ours, theirs))
    assert holdout["baselines"]["current"]["interval"][1] > 0
    assert done["advice"]["outcome"] == compared["outcome"] == "behind"
    assert done["advice"]["gain"] == pytest.approx(ours - theirs)
    assert f"are behind that job's ({ours:.0%} against {theirs:.0%}" in holdout["summary"]
    assert done["usage"]["calls"] <= planned["calls"]
    for recipe in None, "cascade":
        moved = api.put("/v1/aliases/gate", json={"job": done["id"], "recipe": recipe})
        assert refusal(moved, 409)["code"] == "job_behind"
    assert f"No. Keep {old}" in api.get(f"/v1/jobs/{done['id']}/report").text


def test_equal_cascades_share_their_calls(api, body):
    same = api.run({"revise": body["evaluate"], "dataset": ROWS})["id"]

    alone, both = (
        api.run(body | {"evaluate": same} | more) for more in ({}, {"against": body["evaluate"]})
    )

    assert api.result(both["id"])["holdout"]["predictions"]["gain"] == 0
    assert both["usage"]["calls"] == alone["usage"]["calls"]


def test_the_other_jobs_cascade_counts_unless_a_prompt_is_named(api, body):
    job = body["evaluate"]
    plain = api.run(body | {"recipe": "zero-shot", "against": job})

    done = api.run(body | {"evaluate": plain["id"], "against": job})

    assert api.result(plain["id"])["holdout"]["predictions"] is None
    holdout = api.result(done["id"])["holdout"]
    assert holdout["predictions"]["score"] == holdout["selected"]["score"]
    assert holdout["predictions"]["against"] == pytest.approx(score(predictions(api, job)))


def test_a_revision_read_by_its_id_serves_the_recipe_that_it_kept(api, body):
    kept = {"job": body["evaluate"], "recipe": "classifier", "force": True}
    ok(api.put("/v1/aliases/kept", json=kept))
    revised = api.run({"revise": "kept", "dataset": ROWS[1:]})["id"]
    ok(api.delete("/v1/aliases/kept"))

    planned = ok(api.post("/v1/jobs/estimate", json={"predict": revised, "dataset": NEW}))

    assert (planned["spec"]["recipe"], planned["calls"]) == ("classifier", 0)
    assert {each["source"] for each in predictions(api, revised)} == {"classifier"}


def test_an_alias_for_the_cascade_gives_another_model_its_prompt_alone(api, body, llm):
    llm.behaviour, other = mostly_right, {"base_url": llm.url, "model": "other"}
    joined = {"job": body["evaluate"], "recipe": "cascade", "force": True}
    ok(api.put("/v1/aliases/joined", json=joined))
    prompt = api.result("joined")["cascade"]["recipe"]

    def planned(request):
        return ok(api.post("/v1/jobs/estimate", json=request))["spec"]["recipe"]

    for request in {"predict": "joined", "dataset": NEW}, body | {"evaluate": "joined"}:
        assert planned(request) == "cascade"
        assert planned(request | {"target_llm": other}) == prompt
        assert planned(request | {"target_llm": other, "recipe": "cascade"}) == "cascade"
    done = api.run(body | {"evaluate": "joined", "target_llm": other})
    assert api.result(done["id"])["holdout"]["cascade"] is None
    assert {each["source"] for each in predictions(api, "joined", llm=other)} == {"model"}
    named = predictions(api, "joined", llm=other, recipe="cascade")
    assert "model" not in {each["source"] for each in named}
    ok(api.delete("/v1/aliases/joined"))

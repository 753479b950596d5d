"""Evaluating a result on new rows, and promoting one."""

import threading

import pytest
from sqlalchemy import select, update

from app.store import tables
from tests.support.mock_llm import MockLlm, error
from tests.support.openai_calls import KEY
from tests.support.servers import wait_until
from tests.support.service import ok, refusal
from tests.support.tickets import (
    ALL_ROWS,
    ROWS,
    chance,
    job_body,
    label_of,
    learner,
    least_job,
    shown,
)

NEW = ALL_ROWS[200:230]
SHORT = {"validation": 20, "holdout": 0, "budget": {"max_calls": 20}}


def right(share):
    return lambda request: label_of(request) if chance(shown(request)[1]) < share else "no idea"


def share_right(share, rows=NEW):
    return sum(chance(row["text"]) < share for row in rows) / len(rows)


def at(llm, **more):
    return {"base_url": llm.url, "model": "mock", **more}


@pytest.fixture
def finished(api, dataset, llm):
    """Runs a short job, and forgets its requests."""

    def run(model=llm, generator="learned-pool", **changes):
        body = job_body(
            model, **{"dataset": dataset, **SHORT} | changes, search={"generator": generator}
        )
        job_id = api.run(body)["id"]
        model.requests.clear()
        return job_id

    return run


def test_an_evaluation_sends_the_served_prompt_once_for_each_row(service, llm):
    api = service.api
    job = api.run(least_job(llm, llm={"api_key": KEY}, search={"generator": "learned-pool"}))["id"]
    served = ok(api.post(f"/v1/jobs/{job}/prompts", json={"inputs": NEW}))["prompts"]
    llm.requests.clear()
    llm.behaviour = right(0.7)
    body = {"evaluate": job, "holdout": api.upload(NEW), "budget": {"max_calls": 30}}
    assert ok(api.post("/v1/jobs/estimate", json=body))["calls"] == 30

    evaluation = api.run(body)

    holdout = api.result(evaluation["id"])["holdout"]
    assert (holdout["rows"], holdout["selected"]["score"]) == (30, pytest.approx(share_right(0.7)))
    assert (holdout["baselines"], holdout["advice"], evaluation["advice"]) == ({}, None, None)
    assert sorted(str(r.body["messages"]) for r in llm.requests) == sorted(
        str(p["messages"]) for p in served
    )
    assert {request.headers["authorization"] for request in llm.requests} == {f"Bearer {KEY}"}
    # It stands by itself.
    ok(api.delete(f"/v1/jobs/{job}"))
    assert (
        ok(api.post(f"/v1/jobs/{evaluation['id']}/prompts", json={"inputs": NEW}))["prompts"]
        == served
    )


def test_another_model_gets_the_rows_and_not_the_old_key(api, llm, finished):
    job = finished(llm={"api_key": KEY})
    with MockLlm(right(0.3)) as other:
        evaluation = api.run({"evaluate": job, "holdout": NEW, "target_llm": at(other)})

    assert (len(llm.requests), len(other.requests)) == (0, 30)
    assert not any("authorization" in request.headers for request in other.requests)
    score = api.result(evaluation["id"])["holdout"]["selected"]["score"]
    assert score == pytest.approx(share_right(0.3))


def test_an_alias_is_scored_with_its_recipe_and_pool_rows_are_left_out(api, llm, finished):
    job = finished(generator="auto", validation=None)
    ok(api.put("/v1/aliases/bare", json={"job": job, "recipe": "zero-shot"}))
    known = [row | {"text": f" {row['text'].upper()}"} for row in ROWS[:7]]

    evaluation = api.run({"evaluate": "bare", "holdout": known + NEW[:10]})

    assert [shown(request)[0] for request in llm.requests] == [[]] * 10
    assert (
        "7 of the rows"
        in {w["code"]: w["message"] for w in evaluation["warnings"]}["holdout_rows_in_pool"]
    )
    only_known = api.post("/v1/jobs", json={"evaluate": job, "holdout": known})
    assert "in the pool" in refusal(only_known, 422)["message"]


def test_two_jobs_are_paired_each_with_its_own_pool_and_model(api, llm, finished):
    with MockLlm(learner) as other:
        theirs = finished(other, "knn-pool", dataset=ALL_ROWS[165:205], task={"format": "text"})
        ours = finished(generator="best")
        llm.behaviour, other.behaviour = right(0.4), right(0.9)
        served = ok(api.post(f"/v1/jobs/{theirs}/prompts", json={"inputs": NEW[5:]}))["prompts"]

        evaluation = api.run({"evaluate": ours, "against": theirs, "holdout": NEW[5:]})

    holdout = api.result(evaluation["id"])["holdout"]
    assert {request.text for request in other.requests} == {each["text"] for each in served}
    assert (len(llm.requests), len(other.requests), evaluation["usage"]["calls"]) == (25, 25, 50)
    assert holdout["baselines"]["current"]["score"] == pytest.approx(share_right(0.9, NEW[5:]))
    assert (evaluation["advice"]["outcome"], evaluation["advice"]["rival"]) == ("behind", "current")
    assert f"behind {theirs}" in holdout["summary"]


def test_a_job_against_itself_costs_nothing_more_or_compares_two_models(api, llm, finished):
    job = finished()
    body = {"evaluate": job, "against": job, "holdout": NEW}
    llm.behaviour = right(0.3)
    same = api.run(body)
    assert (same["advice"]["outcome"], same["advice"]["gain"], same["usage"]["calls"]) == (
        "level",
        0,
        30,
    )

    with MockLlm(label_of) as better:
        assert api.run(body | {"target_llm": at(better)})["advice"]["outcome"] == "ahead"


def test_a_paused_evaluation_keeps_its_replies_and_its_rival(api, llm, finished):
    ours, theirs = finished(), finished(generator="best")
    llm.behaviour = lambda r: (
        error(402, "Insufficient credits") if len(llm.requests) > 15 else learner(r)
    )
    evaluation = api.run({"evaluate": ours, "against": theirs, "holdout": NEW}, "paused")["id"]
    assert refusal(api.delete(f"/v1/jobs/{theirs}"), 409)["code"] == "job_in_use"
    llm.behaviour = learner
    llm.requests.clear()

    ok(api.post(f"/v1/jobs/{evaluation}/resume", json={}))

    assert api.wait(evaluation)["usage"]["calls"] == 60
    assert 0 < len(llm.requests) < 60
    ok(api.delete(f"/v1/jobs/{theirs}"))
    assert api.get(f"/v1/jobs/{evaluation}/report").is_success


def test_jobs_stored_without_has_units_are_evaluated_with_units(service, llm):
    api, inputs = service.api, tables.job_inputs
    doses = [{"text": row["text"], "dose": f"{n} mg"} for n, row in enumerate(ALL_ROWS[:60])]
    new = [{"text": row["text"], "dose": "11 mg"} for row in NEW[:4]]
    job = api.run(least_job(llm, dataset=doses))["id"]
    with service.context.db.writing() as connection:
        spec = connection.scalar(select(inputs.c.spec).where(inputs.c.job_id == job))
        del spec["task"]["has_units"]
        connection.execute(update(inputs).where(inputs.c.job_id == job).values(spec=spec))
    llm.behaviour = lambda request: "11 kg"
    body = {"evaluate": job, "against": job, "holdout": new}

    same = api.run(body)
    compared = api.run(body | {"against_llm": at(llm, model="other")})

    assert same["usage"]["calls"] == len(new)
    holdout = api.result(compared["id"])["holdout"]
    assert (holdout["selected"]["score"], holdout["baselines"]["current"]["score"]) == (0, 0)


def test_what_cannot_be_evaluated_is_refused_with_its_cause(api, llm, dataset, finished):
    job = finished(generator="best")
    renamed = finished(dataset=[{"body": row["text"], "label": row["label"]} for row in ROWS[:40]])
    relabelled = finished(dataset=[row | {"label": row["label"][:3]} for row in ROWS[:40]])
    evaluation = api.run({"evaluate": job, "holdout": NEW[:2]})["id"]
    held = threading.Event()
    llm.behaviour = lambda request: held.wait(120) and learner(request)
    running = api.submit(job_body(llm, dataset=dataset))
    wait_until(lambda: api.job(running)["status"] == "running")

    for changes, status, param, words in [
        ({"holdout": [{"text": "Hello"}]}, 422, "holdout", "no field 'label'"),
        ({"holdout": [{"label": "billing"}]}, 422, "holdout", "no field 'text'"),
        ({"holdout": None}, 422, "holdout", "the rows to score on"),
        ({"holdout": 20}, 422, "holdout", "the rows to score on"),
        ({"against": renamed}, 422, "against", "`task.input_fields` is 'text'"),
        ({"against": relabelled}, 422, "against", "`task.labels`"),
        ({"against": "nobody"}, 404, "against", "no alias nobody"),
        ({"evaluate": running}, 409, "evaluate", "is running"),
        ({"llm": at(llm)}, 422, "llm", "`target_llm`"),
        ({"search": {"shots": 2}}, 422, "search", "searches nothing"),
        ({"budget": {"max_calls": 29}}, 422, "budget.max_calls", "needs 30"),
        ({"evaluate": None, "against": job}, 422, "against", "goes with `evaluate`"),
        (
            {"evaluate": None, "holdout": None, "continue_from": evaluation},
            422,
            "continue_from",
            job,
        ),
    ]:
        said = refusal(
            api.post("/v1/jobs", json={"evaluate": job, "holdout": NEW} | changes), status
        )
        assert (said["param"], words in said["message"]) == (param, True), said
    ok(api.post(f"/v1/jobs/{running}/cancel"))
    held.set()


def test_promotion_goes_by_the_advice(api, llm, finished):
    job = finished(generator="auto")
    llm.behaviour = right(0.5)
    body = {"evaluate": job, "against": job, "holdout": NEW}
    jobs = {"none": job, "level": api.run(body)["id"]}
    for outcome, share in [("ahead", 1), ("behind", 0)]:
        with MockLlm(right(share)) as other:
            jobs[outcome] = api.run(body | {"target_llm": at(other)})["id"]
    allowed = {None: set(jobs), "level": {"level", "ahead"}, "ahead": {"ahead"}}

    for require, outcomes in allowed.items():
        for outcome, candidate in jobs.items():
            ok(api.put("/v1/aliases/guarded", json={"job": job}))
            reply = api.put(
                "/v1/aliases/guarded", json={"job": candidate, "require": require, "force": True}
            )
            alias = ok(api.get("/v1/aliases/guarded"))
            if outcome in outcomes:
                assert ok(reply) == alias in api.every("/v1/aliases")
                assert [each["code"] for each in alias["warnings"]] == ["job_behind"] * (
                    outcome == "behind"
                )
            else:
                assert refusal(reply, 409)["param"] == "require"
            assert alias["job"] == (candidate if outcome in outcomes else job)

    unforced = api.put("/v1/aliases/guarded", json={"job": jobs["behind"]})
    assert refusal(unforced, 409)["code"] == "job_behind"
    other_recipe = api.result(job)["recipes"][-1]["id"]
    unproven = {"job": jobs["ahead"], "recipe": other_recipe, "require": "level"}
    assert refusal(api.put("/v1/aliases/guarded", json=unproven), 409)["code"] == "no_advice"

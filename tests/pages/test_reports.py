"""What a report says is served, and whether what it offers works."""

import csv
import html
import json
import re
import threading
from contextlib import redirect_stdout
from io import StringIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.api.pages.charts import Axis
from tests.pages.reading import pasted, report, snippets, words
from tests.support.mock_llm import MockLlm
from tests.support.servers import wait_until
from tests.support.service import calls_of, ok
from tests.support.tickets import (
    ALL_ROWS,
    LABEL_OF,
    LABELS,
    ROWS,
    chance,
    job_body,
    label_of,
    least_job,
    shown,
)


def wrong(request):
    return LABELS[LABELS.index(label_of(request)) - 1]


def messages(section):
    texts = re.findall(r'<div class="text" dir="auto">(.*?)</div>', section, re.DOTALL)
    return [html.unescape(each) for each in texts]


def wrong_rows(section):
    return {int(row) for row in re.findall(r">Row (\d+)<", section)}


def run_offered(use):
    """Runs each snippet, and gives the prediction, the chat reply and what the Python printed."""
    answers, _, chat, python = snippets(use)
    with redirect_stdout(printed := StringIO()):
        exec(python, {})
    [prediction] = json.loads(pasted(answers))["predictions"]
    reply = pasted(chat)
    completion = json.loads(reply[reply.index("{") :])
    return prediction, completion["choices"][0]["message"]["content"], printed.getvalue()


@pytest.fixture(autouse=True)
def folder(api, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    api.delete("/v1/aliases/my-app")


@pytest.fixture(scope="module")
def model():
    with MockLlm(label_of) as mock:
        yield mock


@pytest.fixture(scope="module")
def retrieving(api, dataset, model):
    """A job that serves plain KNN, which is always right on its own model."""
    return api.run(least_job(model, dataset=dataset, holdout=20, budget={"max_calls": 80}))


def test_a_cascade_is_drawn_priced_and_offered(api, cascade_job):
    result, page = api.result(cascade_job["id"]), report(api, cascade_job["id"])
    fitted, held_out = result["cascade"], result["holdout"]["cascade"]

    order = [each for each in page if each in ("advice", "sent", "cost", "use", "search")]
    assert order == ["advice", "sent", "cost", "use", "search"]
    chart = page["cascade"]
    drawn = re.findall(r'<title>([^<]*)</title>.*?<circle cx="([\d.]+)%"', chart, re.DOTALL)
    assert {name: float(x) for name, x in drawn} == {
        "As chosen": round(100 * fitted["call_share"], 2),
        "On the held-out rows": round(100 * held_out["call_share"], 2),
    }
    assert len(re.search('points="(.*?)"', chart)[1].split()) >= len(fitted["curve"]) > 1
    calls = round(1000 * held_out["call_share"])
    assert f"The cascade {held_out['score']:.0%} {calls:,} " in words(page["cost"])
    assert "The model alone" in words(page["sent"])

    prediction, reply, printed = run_offered(page["use"])

    assert prediction["source"] in ("classifier", "both")
    assert reply == prediction["answer"]
    assert f"source={prediction['source']!r}" in printed
    assert ok(api.get("/v1/aliases/my-app"))["recipe"] == "cascade"


def test_the_offered_command_answers_a_file_and_that_job_has_a_report(api, cascade_job, folder):
    texts = [*(row["text"] for row in ALL_ROWS[200:220]), "<b>Wie backt man Brot?</b>", " "]
    (folder / "inputs.csv").write_text("text,n\n" + "".join(f'"{text}",1\n' for text in texts))

    pasted(snippets(report(api, cascade_job["id"])["use"])[1])

    job = ok(api.get("/v1/jobs", params={"q": "inputs.csv predict"}))["data"][0]
    page = report(api, job["id"])
    pasted(*snippets(page["output"]))
    written = (folder / f"{job['id']}.csv").read_text()
    assert written == (folder / "answers.csv").read_text()
    rows = list(csv.DictReader(written.splitlines()))
    alone = sum(row["source"] == "classifier" for row in rows)
    assert f"21 of 22 rows answered By the classifier {alone} " in words(page["advice"])
    least_sure = min(rows[:-1], key=lambda row: float(row["confidence"]))
    assert messages(page["unsure"])[:2] == [least_sure["text"], least_sure["prediction"]]
    assert wrong_rows(page["failed"]) == {21} and "<b>Wie" not in page["unsure"]


def test_the_prompt_shown_is_one_that_was_sent_for_a_held_out_input(api, retrieving, model):
    sent = messages(report(api, retrieving["id"])["sent"])

    assert sent in [request.turns for request in model.requests]
    assert sent[-1] not in sent[:-1] and len(sent) > 10
    assert sent[-1] in {ROWS[call["row"]]["text"] for call in calls_of(api, retrieving)}


def test_the_search_is_folded_away_unless_it_won(api, finished_job):
    has_won = bool(api.result(finished_job["id"])["recipe"]["subsets"])
    assert ('class="fold" open' in report(api, finished_job["id"])["search"]) == has_won


def test_snippets_keep_an_input_as_it_is(api, llm):
    hostile = "It's $HOME, `touch made` \\ \"\n"
    rows = [
        {"text": hostile + row["text"], "n": n, "label": row["label"]} for n, row in enumerate(ROWS)
    ]
    task = {"input_fields": ["text", "n"], "answer_field": "label"}
    job = api.run(least_job(llm, dataset=rows[:25], task=task, search={"generator": "zero-shot"}))
    llm.requests.clear()

    *_, printed = run_offered(report(api, job["id"])["use"])

    assert [hostile in request.turns[-1] for request in llm.requests] == [True, True]
    assert "touch made" in printed


@pytest.mark.parametrize(
    ("rival", "recipe"), [("zero_shot", "zero-shot"), ("random", "random"), ("current", "current")]
)
def test_a_job_that_is_behind_offers_its_rival_and_can_serve_it(api, dataset, llm, rival, recipe):
    own = [ROWS[n]["text"] for n in range(5)]

    def rival_in(examples, query):
        if examples in ([], own):
            return "current" if examples else "zero_shot"
        is_retrieved = sum(LABEL_OF[each] == LABEL_OF[query] for each in examples) > 1
        return None if is_retrieved else "random"

    llm.behaviour = lambda r: label_of(r) if rival_in(*shown(r)) == rival else wrong(r)
    # The job names its generator, so no rival is in a race.
    search = {"generator": "knn-pool", "current": [0, 1, 2, 3, 4]}
    body = least_job(llm, dataset=dataset, holdout=16, search=search, budget={"max_calls": 90})
    job = api.run(body)
    assert (job["advice"]["outcome"], job["advice"]["rival"]) == ("behind", rival)

    page = report(api, job["id"])
    llm.requests.clear()
    prediction, _, printed = run_offered(page["use"])

    assert "No. Ship " in words(page["advice"])
    assert ok(api.get("/v1/aliases/my-app"))["recipe"] == recipe
    asked, again = llm.requests
    assert asked.turns == again.turns and all(repr(turn) in printed for turn in asked.turns)
    assert len(prediction["rows"]) == (0 if rival == "zero_shot" else 5)
    assert (shown(asked)[0] == own) == (rival == "current")


def test_an_alias_with_its_own_recipe_is_shown_with_that_recipe(api, finished_job):
    job_id = finished_job["id"]
    ok(api.put("/v1/aliases/my-app", json={"job": job_id, "recipe": "zero-shot", "force": True}))
    score = api.result(job_id)["holdout"]["baselines"]["zero_shot"]["score"]

    page = report(api, "my-app")

    assert f"Each input is shown no examples. It scored {score:.0%} on 10" in words(page["advice"])
    assert len(messages(page["sent"])) == 2
    assert "/v1/jobs/my-app/predictions" in snippets(page["use"])[0]
    assert f"my-app : the recipe zero-shot, {score:.0%}" in words(report(api, job_id)["advice"])


def test_an_alias_for_the_classifier_is_offered_with_no_call(api, cascade_job, cascade_llm):
    body = {"job": cascade_job["id"], "recipe": "classifier", "force": True}
    ok(api.put("/v1/aliases/my-app", json=body))
    calls = len(cascade_llm.requests)

    prediction, reply, printed = run_offered(report(api, "my-app")["use"])

    assert (prediction["source"], prediction["answer"]) == ("classifier", reply)
    assert f"answer={reply!r}" in printed and len(cascade_llm.requests) == calls


def test_with_no_holdout_the_score_and_the_wrong_rows_are_the_served_prompts(api, dataset, llm):
    def by_retrieval(request):
        """Mostly right if most examples have the input's label, as only retrieved ones do."""
        examples, query = shown(request)
        alike = sum(LABEL_OF[each] == LABEL_OF[query] for each in examples)
        return label_of(request) if alike > 1 and chance(query) < 0.7 else wrong(request)

    llm.behaviour = by_retrieval
    job = api.run(job_body(llm, dataset=dataset, holdout=0, task={"labels": []}))
    recipe = api.result(job["id"])["recipe"]
    assert not recipe["subsets"]

    page = report(api, job["id"])

    assert f"{recipe['score']:.0%} on {recipe['scored_on']} validation" in words(page["advice"])
    assert len(wrong_rows(page["misses"])) == round(recipe["scored_on"] * (1 - recipe["score"])) > 0
    assert 'class="fold" open' not in page["search"]


def test_a_job_that_is_cancelled_on_its_holdout_shows_the_races_winner(api, dataset, llm):
    go_on, held_out = threading.Event(), ALL_ROWS[200:210]
    texts = {row["text"] for row in held_out}

    def stalling(request):
        examples, query = shown(request)
        if query in texts and len(examples) == 2:
            go_on.wait(120)
        return label_of(request) if len(examples) == 2 and chance(query) < 0.8 else wrong(request)

    llm.behaviour = stalling
    search = {"generator": "knn-pool", "shots": [2, 5]}
    job_id = api.submit(job_body(llm, dataset=dataset, holdout=held_out, search=search))
    wait_until(lambda: api.job(job_id)["phase"] == "holdout", 120)
    ok(api.post(f"/v1/jobs/{job_id}/cancel"))
    go_on.set()
    recipe, page = api.result(job_id)["recipe"], report(api, job_id)

    assert f"{recipe['score']:.0%} on {recipe['scored_on']} validation" in words(page["advice"])
    missed = {
        c["row"]
        for c in calls_of(api, {"id": job_id})
        if len(c["subset"]) == 2 and not c["score"] and c["split"] == "validation"
    }
    assert wrong_rows(page["misses"]) == missed != set()
    assert len(messages(page["sent"])) == 6


def test_an_evaluation_that_fell_says_so_with_its_file_and_its_models(api, retrieving, llm):
    def by_model(request):
        return label_of(request) if request.body["model"] == "dear" else wrong(request)

    llm.behaviour = by_model
    new = ok(api.post("/v1/datasets", json={"name": "june.csv", "rows": ALL_ROWS[200:212]}))["id"]
    cheap, dear = (
        {"base_url": llm.url, "model": name, "price": {"input": price, "output": price}}
        for name, price in [("cheap", 1), ("dear", 10)]
    )
    body = {"evaluate": retrieving["id"], "holdout": new, "target_llm": cheap, "compare": [dear]}
    job = api.run(body)

    page = report(api, job["id"])

    assert '<div class="advice worse">' in page["advice"]
    for said in ("Fell from 100% to 0%", "june.csv", "by mock", "by cheap"):
        assert said in words(page["advice"])
    places = re.findall(r'<circle cx="([\d.]+)%" cy="([\d.]+)%"', page["models"])
    (dear_x, dear_y), (cheap_x, cheap_y) = ([*map(float, each)] for each in places)
    assert (dear_x, dear_y, cheap_y) == (pytest.approx(10 * cheap_x, rel=0.05), 0, 100)
    listed = words(api.get("/", params={"q": job["id"]}).text)
    assert "june.csv cheap · dear" in listed and "Fell from 100% to 0%" in listed


def test_an_evaluation_that_is_behind_offers_the_other_job(api, retrieving, llm):
    llm.behaviour = wrong
    poor, ours = {"base_url": llm.url, "model": "poor"}, retrieving["id"]
    job = api.run(
        {"evaluate": ours, "against": ours, "holdout": ALL_ROWS[200:212], "target_llm": poor}
    )

    page = report(api, job["id"])

    assert f"No. Keep {ours}" in words(page["advice"])
    assert snippets(page["use"]) == [] and f"/v1/jobs/{ours}/report#use" in page["use"]


def test_a_revision_shows_its_changes_and_how_to_test_it(api, retrieving, folder):
    job = api.run({"revise": retrieving["id"], "dataset": ALL_ROWS[1:122]})
    page = report(api, job["id"])
    rows = [f'"{row["text"]}",{row["label"]}' for row in ALL_ROWS[200:204]]
    (folder / "new.csv").write_text("\n".join(["text,label", *rows]))

    [command] = snippets(page["advice"])

    assert "Rows added 2 Rows fixed 0 Rows removed 1" in words(page["advice"])
    assert len(messages(page["sent"])) == 12
    assert "scored 100% on 4 rows" in pasted(command)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=1))
def test_an_axis_of_scores_holds_them_and_stays_within_0_and_1(scores):
    axis = Axis.of_scores(scores)
    assert all(0 <= axis.at(score) <= 100 for score in scores)
    assert axis.ticks[0] >= 0 and axis.ticks[-1] <= 1 + 1e-9
    assert len({axis.label(tick) for tick in axis.ticks}) == len(axis.ticks) <= 7

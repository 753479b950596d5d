import json
import re
import threading
from urllib.parse import urljoin

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from app.api.pages.charts import Axis
from app.store import events
from tests.pages.reading import SHORT_TIMERS, pasted
from tests.support.mock_llm import MockLlm, Response, error
from tests.support.openai_calls import KEY
from tests.support.servers import wait_until
from tests.support.service import ok, refusal, running
from tests.support.tickets import (
    ALL_ROWS,
    LABELS,
    ROWS,
    chance,
    is_helpful,
    job_body,
    label_of,
    learner,
    short_job,
    shown,
)

MARKUP = '</style></details><script>alert(1)</script><img src=x onerror="alert(1)">{{ 7 * 7 }}'
SECTIONS = ["advice", "baselines", "sent", "cost", "use", "misses", "recipes", "search", "spend"]
SHORT = {"validation": 20, "holdout": 0, "budget": {"max_calls": 60}}
WIDTHS = (320, 390, 768, 1280)
expect.set_options(timeout=60_000)


def open_report(page, api, job_id):
    response = page.goto(urljoin(str(api.base_url), f"/v1/jobs/{job_id}/report"))
    assert response.ok
    return response


def go_to_the_prompts_mistakes(page):
    """From the report on a cascade."""
    page.get_by_role("link", name="The chosen prompt by itself gets").click()
    expect(page.locator("h1")).to_contain_text("answered wrongly")


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")


def sections(page):
    """Without those that only some data gives."""
    found = [section.get_attribute("id") for section in page.locator("section").all()]
    return [each for each in found if each not in ("warnings", "cascade", "suspects")]


def assert_fits(page):
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def refreshes(page):
    return page.locator("#top", has_text="Stop refreshing").count() == 1


def misses(page):
    """Each wrong row's number, with what stands beside it."""
    return {
        int(miss.locator(".quiet").first.text_content().removeprefix("Row ")): [
            each.strip() for each in miss.locator("dd").all_text_contents()
        ]
        for miss in page.locator(".miss").all()
    }


@pytest.fixture(scope="module")
def finished(api, dataset):
    with MockLlm(learner) as llm:
        priced = {"api_key": KEY, "price": {"input": 100, "output": 300}}
        body = job_body(llm, dataset=dataset, validation=60, holdout=20, llm=priced)
        return api.run(body | {"budget": {"max_calls": 300}})


@pytest.fixture(scope="module")
def often_wrong(api, dataset):
    with MockLlm(lambda request: learner(request, base=0.3, step=0)) as llm:
        return api.run(job_body(llm, dataset=dataset, holdout=20))


@pytest.fixture(scope="module")
def awkward(api):
    """77 labels, and markup and long text wherever a user or a model can put them."""
    texts = [f"{MARKUP} {n}" for n in range(240)]
    texts[::12] = [f"{n}{'W' * 400}\n" + "a line\n" * 500 for n in range(20)]
    rows = [{"<b>": text, "label": f"<i>{'_' * 40}{n % 77}"} for n, text in enumerate(texts)]
    dataset = ok(api.post("/v1/datasets", json={"name": MARKUP, "rows": rows + rows[1:2]}))["id"]
    labels = {row["<b>"]: row["label"] for row in rows}

    def sometimes_right(request):
        return labels[shown(request)[1]] if chance(request.text) < 0.3 else MARKUP * 60

    with MockLlm(sometimes_right) as llm:
        body = job_body(llm, dataset=dataset, holdout=80, llm={"model": MARKUP})
        task = {"instruction": MARKUP, "labels": sorted({*labels.values()})}
        return api.run(body | {"task": task, "budget": {"max_calls": 360}})


def test_the_report_opens_with_the_advice_and_gives_the_evidence(page, api, finished):
    result = api.result(finished["id"])
    holdout, best = result["holdout"], result["subsets"][0]

    response = open_report(page, api, finished["id"])

    assert sections(page) == SECTIONS
    heading = {"ahead": "Ahead of", "level": "Level with", "unclear": "Unclear", "behind": "Behind"}
    opening = heading[holdout["advice"]["outcome"]]
    if cascade := holdout["cascade"]:
        opening = f"Scored {cascade['score']:.0%}, with a call for {cascade['call_share']:.0%}"
    assert page.locator("h1").inner_text().startswith(opening)
    assert page.locator(".advice .summary").text_content() == holdout["summary"].replace("`", "")
    random, row = holdout["baselines"]["random"], page.locator("tr", has_text="Random examples")
    figures = [f"{100 * each:+z.1f}" for each in (random["gain"], *random["interval"])]
    assert row.inner_text().replace("−", "-").split()[2:] == (
        "{:.0f} tokens {:.0%} {} ({} to {})".format(
            random["prompt_tokens"], random["score"], *figures
        ).split()
    )
    page.evaluate("document.querySelectorAll('.fold').forEach(each => each.open = true)")
    assert page.get_by_role("img", name="by calls spent").count() == 2
    assert page.locator(".subset").count() == len(result["subsets"])
    assert page.locator(".subset[open] .text").all_inner_texts() == [
        value for exemplar in best["exemplars"] for value in exemplar.values()
    ]
    assert page.locator(".trials .chosen").count() == 1
    helped, hurt = page.locator("#effects .two-columns > div").all()
    assert ROWS[result["effects"][0]["row"]]["text"] in helped.locator("li").first.inner_text()
    assert ROWS[result["effects"][-1]["row"]]["text"] in hurt.locator("li").first.inner_text()
    for figure in (f"{finished['usage']['prompt_tokens']:,}", f"{finished['usage']['cost']:.2f}"):
        assert figure in page.locator("#spend").inner_text()
    assert not refreshes(page)
    assert KEY not in response.text()
    assert_fits(page)


def test_a_prompt_that_beats_only_random_examples_is_not_shown_as_a_success(
    page, api, dataset, llm
):
    llm.behaviour = lambda request: (
        learner(request, base=0, step=0.3) if shown(request)[0] else label_of(request)
    )
    search = {
        "generator": "best",
        "candidates": [[n for n, row in enumerate(ROWS) if is_helpful(row["text"])][:2]],
    }
    job = api.run(
        job_body(
            llm,
            dataset=dataset,
            validation=10,
            holdout=60,
            search=search,
            budget={"max_calls": 260},
        )
    )
    assert api.result(job["id"])["holdout"]["baselines"]["random"]["interval"][0] > 0

    open_report(page, api, job["id"])
    assert page.locator(".advice.behind h1").inner_text() == "Behind the prompt with no examples"
    page.goto(str(api.base_url))
    listed = page.locator(".jobs li", has_text=job["id"])
    assert listed.locator(".behind").inner_text() == "Behind the prompt with no examples"


def test_the_wrong_rows_are_the_holdouts_with_their_replies(page, api, often_wrong):
    calls = api.every(f"/v1/jobs/{often_wrong['id']}/calls")
    mistakes = api.result(often_wrong["id"])["holdout"]["mistakes"]
    wrong = {
        call["row"]: [ROWS[call["row"]]["label"], call["reply"]]
        for call in calls
        if {"row": call["row"], "subset": call["subset"]} in mistakes
    }
    open_report(page, api, often_wrong["id"])
    go_to_the_prompts_mistakes(page)
    assert misses(page) == wrong != {}


def test_a_report_on_a_cascade_shows_its_wrong_rows(page, api, often_wrong):
    holdout = api.result(often_wrong["id"])["holdout"]
    wrong = {
        each["row"]: [ROWS[each["row"]]["label"], each["answer"], f"{each['confidence']:.0%}"]
        for each in holdout["cascade"]["mistakes"]
    }

    open_report(page, api, often_wrong["id"])

    assert {row: said[:3] for row, said in misses(page).items()} == wrong != {}
    assert_fits(page)


def test_without_a_holdout_there_is_no_advice_and_votes_decide_what_is_wrong(
    page, api, dataset, llm
):
    seen = set()

    def wrong_at_first(request):
        """Outvoted by its later samples, except on half the tickets, where they are wrong too."""
        query = shown(request)[1]
        label = next(row["label"] for row in ROWS if row["text"] == query)
        if request.text not in seen:
            seen.add(request.text)
            return "first"
        return "later" if len(query) % 2 else label

    llm.behaviour = wrong_at_first
    search = {"candidates": [[0, 1, 2, 3, 4]], "generator": "best"}
    body = job_body(llm, dataset=dataset, **SHORT, search=search, llm={"concurrency": 1})
    job = api.run(body | {"task": {"samples": 3, "labels": []}})

    open_report(page, api, job["id"])

    scored = {call["row"] for call in api.every(f"/v1/jobs/{job['id']}/calls")}
    wrong = {n: [ROWS[n]["label"], "later"] for n in scored if len(ROWS[n]["text"]) % 2}
    assert misses(page) == wrong != {}
    assert page.locator("h1").inner_text() == "Not tested on held-out rows"
    assert "baselines" not in sections(page)


def test_a_judges_grade_decides_what_is_wrong(page, api, dataset, llm):
    search = {"candidates": [[0, 1, 2, 3, 4]], "generator": "best"}
    llm.behaviour = lambda request: "good" if len(shown(request)[1]) % 2 else "gibberish"
    with MockLlm(
        lambda r: "Grade: incorrect" if "gibberish" in r.text else "Grade: correct"
    ) as judge:
        body = job_body(llm, dataset=dataset, **SHORT, search=search)
        task = {"metric": "judge", "labels": []}
        job = api.run(body | {"task": task, "judge_llm": {"base_url": judge.url, "model": "j"}})

    open_report(page, api, job["id"])

    assert {reply for _, reply in misses(page).values()} == {"gibberish"}


@pytest.mark.parametrize("path", ["/", "/v1/jobs/{id}/report"])
def test_users_text_stays_text_and_fits_a_phone(page, api, awkward, path):
    asked = []
    page.on("request", lambda request: asked.append(request.url))

    response = page.goto(url := urljoin(str(api.base_url), path.format(**awkward)))

    assert MARKUP in page.locator("main").inner_text()
    assert page.locator("main script, img, i").count() == 0
    assert set(asked) == {url}
    assert response.headers["content-security-policy"].startswith("default-src 'none';")
    assert_fits(page)
    unfold(page)
    assert_fits(page)


def test_many_labels_long_rows_and_warnings_are_all_shown(page, api, awkward):
    holdout = api.result(awkward["id"])["holdout"]
    open_report(page, api, awkward["id"])
    unfold(page)

    assert set(page.locator(".labels dt").all_inner_texts()) == set(holdout["selected"]["recall"])
    assert page.locator(".miss").count() == len(holdout["mistakes"])
    assert MARKUP * 60 in page.locator("#misses").inner_text()
    warnings = page.locator(".warning .text").all_text_contents()
    assert warnings == [warning["message"] for warning in awkward["warnings"]] != []


def test_every_wrong_row_is_counted_and_can_be_reached(page, api, awkward):
    holdout = api.result(awkward["id"])["holdout"]
    wrong = round(holdout["rows"] * (1 - holdout["selected"]["score"]))
    assert holdout["wrong"] == wrong > len(holdout["mistakes"]) == 50
    open_report(page, api, awkward["id"])

    page.get_by_role("link", name=f"Show all {wrong}").click()

    expect(page.locator(".miss")).to_have_count(wrong)
    everything = misses(page)
    page.goto(f"{page.url}?limit=40")
    first = misses(page)
    page.get_by_role("link", name="The next").click()
    expect(page.locator(".miss")).to_have_count(wrong - 40)
    assert first | misses(page) == everything
    assert_fits(page)


def test_recipes_and_confusions_are_drawn(page, api, often_wrong):
    result = api.result(often_wrong["id"])

    open_report(page, api, often_wrong["id"])

    raced = [each for each in result["recipes"] if each["score"] is not None]
    titles = page.locator("#recipes .point title").all_text_contents()
    assert {title.partition(":")[0] for title in titles} == {each["id"] for each in raced}
    confusions = result["holdout"]["confusions"]
    assert sum(each["rows"] for each in confusions) == result["holdout"]["wrong"] > 0
    assert all(LABELS[LABELS.index(c["expected"]) - 1] == c["answer"] for c in confusions)
    go_to_the_prompts_mistakes(page)
    assert [row.split() for row in page.locator(".confusions tbody tr").all_inner_texts()] == [
        [each["expected"], each["answer"], str(each["rows"])] for each in confusions
    ]


def test_the_command_on_a_paused_report_goes_on_and_the_page_follows(page, api, dataset, llm):
    def needs_key(request):
        is_right = request.headers["authorization"] == f"Bearer {KEY}"
        return learner(request) if is_right else error(401, "Wrong key")

    llm.behaviour = needs_key
    job = api.run(
        job_body(
            llm,
            dataset=dataset,
            holdout=3,
            budget={"max_calls": 70},
            llm={"api_key": "sk-mistyped"},
        ),
        "paused",
    )
    page.goto(urljoin(str(api.base_url), f"/v1/jobs/{job['id']}/report#spend"))

    page.locator("#advice pre").click()
    pasted(page.evaluate("getSelection().toString()").replace("...", KEY))

    expect(page.locator("#baselines")).to_be_visible()
    assert sections(page) == SECTIONS


def test_a_cancelled_report_offers_to_continue(page, api, dataset, llm):
    go_on = threading.Event()
    llm.behaviour = lambda r: learner(r) if len(llm.requests) < 25 or go_on.wait(120) else ""
    job_id = api.submit(job_body(llm, dataset=dataset, holdout=3, budget={"max_calls": 70}))
    wait_until(lambda: api.job(job_id)["progress"]["round"], 120)
    ok(api.post(f"/v1/jobs/{job_id}/cancel"))
    go_on.set()
    open_report(page, api, job_id)
    command = page.locator("#advice pre").text_content()

    continued = wait_until(lambda: json.loads(pasted(command)).get("id"))

    assert api.wait(continued)["spec"]["continue_from"] == job_id
    assert llm.url in page.locator("#advice").inner_text()


def test_a_job_whose_endpoint_is_down_says_so_and_gives_no_time(page, tmp_path, llm):
    is_down = threading.Event()

    def goes_down(request):
        if len(llm.requests) == 30:
            is_down.set()
        return error(503, "Out for lunch") if is_down.is_set() else learner(request)

    llm.behaviour = goes_down
    with running(home=tmp_path, backoff_seconds=0.2) as service:
        api = service.api
        job_id = api.submit(job_body(llm))
        open_report(page, api, job_id)

        expect(page.locator("h1")).to_have_text("Waiting for the endpoint")
        assert "Out for lunch" in page.locator("#advice").inner_text()
        assert " left" not in page.locator("#advice").inner_text()
        job = api.job(job_id)
        assert ("503" in job["waiting"]["message"], job["progress"]["seconds_left"]) == (True, None)
        is_down.clear()
        assert api.wait(job_id)["waiting"] is None
        expect(page.locator("#baselines")).to_be_visible()


def test_a_page_says_when_the_service_is_down_and_keeps_what_is_selected(
    browser, api, dataset, llm
):
    llm.behaviour = lambda request: error(401, "Wrong key")
    job_id = api.run(short_job(llm, dataset=dataset), "paused")["id"]
    with browser.new_context() as context:
        context.add_init_script(SHORT_TIMERS)
        open_report(page := context.new_page(), api, job_id)
        page.locator("#advice dd").first.select_text()
        selected = page.evaluate("getSelection().toString()")

        context.set_offline(True)
        expect(page.get_by_role("alert")).to_contain_text("The service does not answer")
        ok(api.post(f"/v1/jobs/{job_id}/cancel"))
        context.set_offline(False)

        expect(page.locator("h1")).to_have_text("The job was cancelled")
        expect(page.get_by_role("alert")).to_be_hidden()
        assert page.evaluate("getSelection().toString()") == selected != ""


def test_embedding_shows_its_rows_and_its_time(page, api, llm):
    rows = [row | {"text": f"{n} {row['text'] * 3}"} for n, row in enumerate(ROWS * 50)]
    job_id = api.submit(job_body(llm, dataset=rows))
    open_report(page, api, job_id)

    said = re.compile(r"embedded [1-9][\d,]+ of 6,000 rows, with about \d+ (s|min) left")
    expect(page.locator("#advice")).to_contain_text(said)
    ok(api.post(f"/v1/jobs/{job_id}/cancel"))


def test_the_list_follows_and_finds_jobs_by_name_alias_and_status(page, service, llm):
    api = service.api
    page.goto(service.url)
    page.get_by_role("searchbox").fill("ÉTÉ 100%")
    body = short_job(llm, dataset=api.upload(ROWS[:20]), holdout=0, budget={"max_calls": 16})
    named = api.run(body | {"name": "Tickets, été (100%)"})["id"]
    aliased = api.run(body | {"name": "été 1000"})["id"]
    ok(api.put("/v1/aliases/Prod", json={"job": aliased}))
    llm.behaviour = lambda request: error(404, "No such model")
    failed = api.run(body, "failed")["id"]

    def assert_finds(job_id):
        page.get_by_role("button", name="Search").click()
        expect(page.locator(".jobs li code")).to_have_text([job_id])

    expect(page.locator(".jobs li")).to_have_count(3)
    assert_finds(named)
    page.get_by_role("searchbox").fill("prod")
    assert_finds(aliased)
    page.get_by_role("searchbox").fill("")
    page.get_by_role("combobox").select_option("failed")
    assert_finds(failed)
    page.close()


def test_an_unknown_report_is_a_page_with_a_way_back(browser, shared_service):
    with browser.new_context() as context:
        page = context.new_page()
        assert page.goto(f"{shared_service.url}/v1/jobs/job_0/report").status == 404
        assert "There is no job job_0" in page.locator("main").inner_text()
        page.get_by_role("link", name="Back to your jobs").click()
        expect(page.locator("h1")).to_have_text("Jobs")
    assert refusal(shared_service.api.get("/v1/jobs/job_0/report"), 404)["code"] == "job_not_found"


def test_the_docs_need_no_internet_and_their_job_runs(browser, tmp_path, llm):
    local = {"local": {"base_url": llm.url, "model": "mock"}}
    with running(home=tmp_path, endpoints=local) as service, browser.new_context() as context:
        page, asked = context.new_page(), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(f"{service.url}/docs#/Jobs/create_job")
        page.get_by_role("button", name="Try it out").click()

        with page.expect_response(f"{service.url}/v1/jobs") as submitted:
            page.get_by_role("button", name="Execute").click()

        service.api.wait(submitted.value.json()["id"])
        assert all(url.startswith((service.url, "data:")) for url in asked)


def test_an_evaluation_has_a_report(page, api, dataset, llm):
    one, other = (
        api.run(short_job(llm, dataset=dataset, search={"seed": n}))["id"] for n in (0, 1)
    )
    body = {"evaluate": one, "holdout": ALL_ROWS[200:230]}
    alone, paired = api.run(body)["id"], api.run(body | {"against": other})["id"]

    open_report(page, api, alone)
    score = api.result(alone)["holdout"]["selected"]["score"]
    assert f"{score:.0%}" in page.locator("h1").inner_text()
    assert sections(page) == ["advice", "baselines", "sent", "cost", "use", "misses", "spend"]
    open_report(page, api, paired)
    assert page.locator("h1").inner_text().endswith(other)
    assert_fits(page)
    page.goto(str(api.base_url))
    assert f"{score:.0%}" in page.locator(".jobs li", has_text=alone).inner_text()


def test_ten_thousand_rounds_make_a_small_chart(page, shared_service, api, dataset, llm):
    job, db = api.run(short_job(llm, dataset=dataset)), shared_service.context.db
    with db.writing() as connection:
        for n in range(10_000):
            data = {"calls": 100 + 9 * n, "best_score": n / 20_000, "gap_index": None}
            events.add(db, connection, job["id"], "round", **data)

    response = open_report(page, api, job["id"])

    assert len(response.body()) < 100_000
    unfold(page)
    expect(page.get_by_role("img", name="ending at 50% after 90,091 calls")).to_be_visible()


def test_the_report_follows_a_job_until_it_ends(page, api, dataset, llm):
    go_on = threading.Event()
    llm.behaviour = lambda r: learner(r) if len(llm.requests) < 50 or go_on.wait(120) else ""
    job_id = api.submit(job_body(llm, dataset=dataset))
    wait_until(lambda: api.job(job_id)["progress"]["round"], 120)

    open_report(page, api, job_id)
    page.get_by_role("link", name="Stop refreshing").click()

    expect(page.get_by_role("link", name="Start refreshing")).to_be_visible()
    assert not refreshes(page)
    assert "searching for examples" in page.locator("#advice").inner_text()
    page.get_by_role("link", name="Start refreshing").click()
    expect(page.get_by_role("link", name="Stop refreshing")).to_be_visible()

    def shows_leader():
        leader = api.job(job_id)["progress"]["best_score"]
        return f"leading prompt scores {leader:.0%}" in page.locator("#advice").inner_text()

    wait_until(shows_leader, 60)
    page.get_by_text("The search for fixed examples").click()
    page.locator(".subset > summary").first.click()
    go_on.set()
    expect(page.locator("#baselines")).to_be_visible()
    assert page.locator("#search > details[open]").count() == 1
    assert page.locator(".subset[open]").count() == 0
    expect(page.get_by_role("link", name="Stop refreshing")).to_have_count(0)


@pytest.mark.parametrize(
    ("response", "status", "heading"),
    [
        (error(401, f"{MARKUP} {KEY}"), "paused", "The job is paused"),
        (error(404, f"{MARKUP} {KEY}"), "failed", "The job failed"),
    ],
)
def test_a_stopped_job_says_why(page, api, dataset, llm, response, status, heading):
    llm.behaviour = lambda request: response
    job = api.run(job_body(llm, dataset=dataset, llm={"api_key": KEY}), status)

    open_report(page, api, job["id"])

    assert page.locator("h1").inner_text() == heading
    assert f"{MARKUP} [secret]" in page.locator("#advice").inner_text()
    assert llm.url in page.locator("#advice").inner_text()
    assert sections(page) == ["advice", "spend"]
    assert refreshes(page) == (status == "paused")
    assert_fits(page)


def test_a_browser_signs_in_with_a_key_and_sees_only_its_tenants_jobs(browser, tmp_path, llm):
    llm.behaviour = lambda request: Response(hang=True)
    named = {"slow": {"base_url": llm.url, "model": "mock", "max_jobs": 1}}
    body = job_body(llm, dataset=ROWS[:40], **SHORT) | {"llm": {"endpoint": "slow"}}
    with running(home=tmp_path, endpoints=named) as service:
        ours, theirs = service.tenant("ours"), service.tenant("theirs")
        other = theirs.submit(body)
        wait_until(lambda: llm.requests, 120)
        cancelled, queued = ours.submit(body), ours.submit(body)
        ok(ours.post(f"/v1/jobs/{cancelled}/cancel"))
        key = ours.headers["Authorization"].removeprefix("Bearer ")
        with browser.new_context(http_credentials={"username": "", "password": key}) as context:
            page = context.new_page()
            page.goto(f"{service.url}/?limit=1")
            page.locator(".jobs li", has_text=queued).get_by_role("link").click()
            expect(page.locator("#advice")).to_contain_text("waiting for a worker")
            assert refreshes(page)

            page.goto(f"{service.url}/?limit=1&refresh=false")
            page.get_by_role("link", name="Older jobs").click()
            page.locator(".jobs li", has_text=cancelled).get_by_role("link").click()
            expect(page.locator("h1")).to_have_text("The job was cancelled")

            assert other not in page.goto(service.url).text()
            assert page.goto(f"{service.url}/v1/jobs/{other}/report").status == 404
        assert service.api.get("/").status_code == 401
        assert "No jobs here" in service.tenant("new").get("/").text
        llm.stop()


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.floats(-1e6, 1e6)))
def test_an_axis_holds_every_value_with_few_ticks(values):
    axis = Axis.covering(values, least_span=0.05)
    assert all(0 <= axis.at(value) <= 100 for value in [0, *values])
    assert 0 in axis.ticks
    assert 2 <= len(axis.ticks) <= 7

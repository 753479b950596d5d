"""Which rows are scored, which are examples meanwhile, and which are served."""

from collections import Counter

import pytest

from app.evaluation.intervals import gain_interval, score_interval
from app.models.embeddings import Embedder
from app.store import jobs
from casebook import Prompter
from tests.support.service import ok, refusal
from tests.support.tickets import ALL_ROWS, LABELS, ROWS, chance, job_body, label_of, shown

FORMS = ("{}", "FW: {}", "{} Cheers")
COPIES = [row | {"text": form.format(row["text"])} for form in FORMS for row in ROWS[:40]]
ORIGINAL = {row["text"]: number % 40 for number, row in enumerate(COPIES)}
CUSTOMERS = [row | {"customer_id": f"c{number // 4}"} for number, row in enumerate(ROWS)]
CUSTOMER = {row["text"]: row["customer_id"] for row in CUSTOMERS}


def by_default(llm, rows, /, **changes):
    return job_body(llm, **{"dataset": rows, "validation": None, "holdout": None} | changes)


def knn_job(llm, rows, /, **changes):
    return by_default(llm, rows, **{"search": {"generator": "knn-pool"}, "holdout": 5} | changes)


def plan_of(service, body):
    job_id = service.api.submit(body)
    service.api.post(f"/v1/jobs/{job_id}/cancel")
    return jobs.inputs(service.context.db, job_id).plan


def warnings_of(job):
    return {each["code"]: each["message"] for each in job["warnings"]}


def examples_for(api, job_id, rows, **options):
    body = {"inputs": [{"text": row["text"]} for row in rows], **options}
    prompts = ok(api.post(f"/v1/jobs/{job_id}/prompts", json=body))["prompts"]
    return [each["rows"] for each in prompts]


@pytest.mark.parametrize(("rows", "group_of"), [(COPIES, ORIGINAL), (CUSTOMERS, CUSTOMER)])
def test_no_scored_row_is_shown_a_row_of_its_group(api, llm, rows, group_of):
    job = api.run(by_default(llm, rows, budget={"max_calls": 240}))

    for exemplars, query in map(shown, llm.requests):
        assert group_of[query] not in map(group_of.get, exemplars)
    assert sum(bool(each["scored_on"]) for each in api.result(job["id"])["recipes"]) > 3
    held = {
        each["row"]
        for each in api.every(f"/v1/jobs/{job['id']}/calls")
        if each["split"] == "holdout"
    }
    assert len({group_of[rows[row]["text"]] for row in held}) == len(held) >= 10


@pytest.mark.parametrize("name", ["validation", "holdout"])
def test_copies_of_given_rows_are_never_served(api, llm, name):
    given = [row | {"text": f"Fwd: {row['text']}"} for row in ROWS[:5]]

    job = api.run(knn_job(llm, COPIES, **{name: given}))

    assert warnings_of(job)[f"{name}_rows_in_pool"].startswith("15 of")
    served = {row % 40 for rows in examples_for(api, job["id"], given) for row in rows}
    assert min(served) >= 5


def test_the_search_and_the_race_share_no_group_of_given_rows(shared_service, llm):
    plan = plan_of(shared_service, job_body(llm, dataset=ALL_ROWS[120:160], validation=COPIES))

    parts = plan.validation.search_rows, plan.validation.unsearched_rows
    searched, raced = ({row % 40 for row in part} for part in parts)
    assert (len(searched), len(raced), len(searched | raced)) == (24, 16, 40)


def test_an_evaluation_leaves_out_the_served_pools_copies_and_groups(api, llm):
    job = api.run(knn_job(llm, CUSTOMERS))
    copies = [row | {"text": f"FW: {row['text']}"} for row in ROWS]
    known = [row | {"customer_id": "c7"} for row in ALL_ROWS[120:125]]

    scored = api.run({"evaluate": job["id"], "holdout": copies + known + ALL_ROWS[125:131]})

    assert api.result(scored["id"])["holdout"]["rows"] == 6
    assert warnings_of(scored)["holdout_rows_in_pool"].startswith("125 of")


def test_new_rows_of_known_groups_are_scored_with_the_setting_that_the_refusal_names(api, llm):
    job = api.run(knn_job(llm, CUSTOMERS))["id"]
    known = [row | {"customer_id": "c7"} for row in ALL_ROWS[120:125]]
    body = {"evaluate": job, "against": job, "holdout": known + CUSTOMERS[:3]}

    refused = refusal(api.post("/v1/jobs", json=body), 422)
    scored = api.run(body | {"task": {"group_field": ""}})

    assert 'set `task.group_field` to ""' in refused["message"]
    assert api.result(scored["id"])["holdout"]["rows"] == 5
    assert warnings_of(scored)["holdout_rows_in_pool"].startswith("3 of")


@pytest.mark.parametrize("kind", ["optimize", "evaluate"])
def test_given_rows_of_one_group_count_as_one_in_the_interval(api, llm, kind):
    llm.behaviour = label_of
    given = COPIES[:4] + COPIES[40:44] + COPIES[80:84]
    body = knn_job(llm, ALL_ROWS[120:140], holdout=given if kind == "optimize" else 0)

    job = api.run(body)
    if kind == "evaluate":
        job = api.run({"evaluate": job["id"], "holdout": given, "against": job["id"]})

    holdout = api.result(job["id"])["holdout"]
    assert holdout["rows"] == 12
    selected = holdout["selected"]
    assert selected["interval"] == pytest.approx(score_interval(selected["score"], 4))
    assert holdout["advice"]["interval"] == pytest.approx(gain_interval([1] * 4, [1] * 4))


def test_too_few_groups_name_the_setting_that_turns_them_off(api, llm):
    rows = [row | {"customer_id": number % 3} for number, row in enumerate(ROWS)]

    refused = refusal(api.post("/v1/jobs/estimate", json=by_default(llm, rows)), 422)
    body = by_default(llm, rows, task={"group_field": ""})
    estimate = ok(api.post("/v1/jobs/estimate", json=body))

    assert refused["param"] == "task.group_field" and "120 count as 3" in refused["message"]
    assert estimate["rows"]["validation"] == 40
    assert estimate["spec"]["task"]["group_field"] == ""


def test_a_rare_label_is_in_every_scored_part_and_in_the_pool(shared_service, llm):
    rows = [{"text": f"payment {n}", "label": "ok" if n >= 48 else "fraud"} for n in range(600)]

    plan = plan_of(shared_service, by_default(llm, rows, budget={"max_calls": 1000}))

    def fraud(numbers):
        return sum(number < 48 for number in numbers)

    assert fraud(plan.holdout.rows) == fraud(plan.pool.rows(600)) == 24
    for part in (plan.validation.search_rows, plan.validation.unsearched_rows):
        assert (fraud(part), len(part)) == (12, 48)


def test_every_label_keeps_a_row_among_those_that_subsets_are_drawn_from(shared_service, llm):
    labels = [f"kind {n % 10}" for n in range(200)] + [f"rare {n // 2}" for n in range(20)]
    labels += [f"single {n}" for n in range(30)]
    rows = [{"text": f"ticket {n}", "label": label} for n, label in enumerate(labels)]

    plan = plan_of(shared_service, by_default(llm, rows, budget={"max_calls": 1000}))

    drawn_from = set(plan.pool.rows(250)) - set(plan.validation.search_rows)
    assert {labels[row] for row in drawn_from} == set(labels)
    assert len(plan.holdout.rows) == 83


def test_rows_that_were_split_off_are_served_but_never_scored_with(api, llm, dataset, tmp_path):
    search = {"generator": "learned-pool", "exclude": [0]}
    job = api.run(job_body(llm, dataset=dataset, search=search))
    again = api.run({"continue_from": job["id"], "search": {"generator": "hybrid-pool"}})
    bundle = tmp_path / "job.casebook"
    bundle.write_bytes(api.get(f"/v1/jobs/{job['id']}/export", params={"format": "bundle"}).content)

    held = {query for _, query in map(shown, llm.requests)}
    assert held.isdisjoint(text for texts, _ in map(shown, llm.requests) for text in texts)
    for each in (job, again):
        nearest = examples_for(api, each["id"], ROWS, generator="knn-pool")
        assert {row for rows in nearest for row in rows} == set(range(1, 120))

    new = ALL_ROWS[120:140]
    served = [[ROWS[row]["text"] for row in rows] for rows in examples_for(api, job["id"], new)]
    assert held.intersection(text for texts in served for text in texts)
    messages = [Prompter.load(bundle).messages(row["text"]) for row in new[:5]]
    assert [[turn["content"] for turn in each[1:-1:2]] for each in messages] == served[:5]
    llm.requests.clear()
    api.run({"evaluate": job["id"], "holdout": new})
    evaluated = {query: texts for texts, query in map(shown, llm.requests)}
    assert [evaluated[row["text"]] for row in new] == served


def test_a_tiny_file_gets_its_labels_few_calls_and_a_plain_statement(api, llm, monkeypatch):
    embedded, embed = [], Embedder.embed
    monkeypatch.setattr(
        Embedder, "embed", lambda self, texts: embed(self, embedded.extend(texts) or texts)
    )
    labels = [LABELS[0]] * 6 + [LABELS[1]] * 6 + [f"other {letter}" for letter in "abcdefgh"]
    # No other test has these texts, so none has a stored vector.
    rows = [{"text": f"{row['text']} Bye", "label": "", "team": ""} for row in ALL_ROWS]
    for number, label in enumerate(labels):
        rows[16 * number]["label"] = label
        rows[16 * number + 1]["team"] = "ab"[chance(number) < 0.5]
    dataset = api.upload(rows)

    def task(answer):
        return {"input_fields": ["text"], "answer_field": answer}

    body = {"dataset": dataset, "llm": {"base_url": llm.url, "model": "m"}, "task": task("label")}
    job = api.run(body)

    assert Counter(embedded) == Counter(row["text"] for row in rows[::16])
    assert set(job["spec"]["task"]["labels"]) == set(labels)
    assert job["usage"]["calls"] <= 110
    assert "20 usable rows" in warnings_of(job)["few_rows"]

    other = api.run(knn_job(llm, dataset, task=task("team")))
    nearest = examples_for(api, other["id"], rows[1::16])
    assert [each[-1] for each in nearest] == list(range(1, 320, 16))

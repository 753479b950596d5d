import http.client
import json

import pytest

from casebook.schemas import limits
from tests.support.service import ok, refusal
from tests.support.tickets import ROWS, job_body

JSON = {"Content-Type": "application/json"}
BAD_VALUES = {
    "NUL": (r'"a\u0000b"', 422, "NUL"),
    "surrogate": (r'"\ud800"', 422, "surrogate"),
    "NaN": ("NaN", 422, "NaN"),
    "huge number": ("1e999", 422, "too large"),
    "endless digits": ("9" * 5000, 422, "digits"),
    "long": (json.dumps("x" * 100_001), 413, "100,000"),
    "deep": ("[" * 40 + "]" * 40, 413, "32"),
    "very deep": ("[" * 100_000 + "]" * 100_000, 413, "32"),
}


@pytest.mark.parametrize("name", BAD_VALUES)
def test_an_unstorable_value_is_refused_wherever_it_stands(api, llm, name):
    value, status, cause = BAD_VALUES[name]
    rows = [*ROWS, {"text": "HERE", "label": "bug"}]

    for path, body in [
        ("/v1/datasets", {"rows": rows}),
        ("/v1/datasets", {"name": "HERE", "rows": ROWS}),
        ("/v1/jobs", job_body(llm, dataset=rows)),
        ("/v1/jobs", job_body(llm, holdout=rows[-1:])),
        ("/v1/jobs", job_body(llm, task={"instruction": "HERE"})),
        ("/v1/jobs", job_body(llm, llm={"extra_body": {"x": "HERE"}})),
    ]:
        reply = api.post(path, content=json.dumps(body).replace('"HERE"', value), headers=JSON)
        assert cause in refusal(reply, status)["message"], body.keys()


def test_a_body_declared_too_large_is_refused_before_it_is_sent(api):
    connection = http.client.HTTPConnection(api.base_url.host, api.base_url.port, timeout=30)
    connection.request("POST", "/v1/datasets", headers={"Content-Length": str(300 * limits.MB)})

    reply = connection.getresponse()

    assert reply.status == 413
    assert "256 MB" in json.load(reply)["error"]["message"]


@pytest.mark.parametrize("path", ["/v1/datasets", "/v1/jobs"])
def test_a_body_of_undeclared_length_is_refused_once_it_passes_the_limit(api, monkeypatch, path):
    monkeypatch.setattr(limits, "DATASET_BYTES", limits.MB)

    reply = api.post(path, content=iter([b" " * limits.MB] * 2), headers=JSON)

    assert refusal(reply, 413)["code"] == "body_too_large"


@pytest.mark.parametrize(
    ("method", "path", "options", "status", "code"),
    [
        ("POST", "/v1/jobs", {"content": "{'a': 1}", "headers": JSON}, 422, "invalid_json"),
        ("POST", "/v1/jobs", {"data": {"a": "1"}}, 422, "invalid_body"),
        ("POST", "/v1/jobs", {"json": []}, 422, "invalid_body"),
        ("POST", "/v1/datasets", {"json": {}}, 422, "missing_field"),
        ("POST", "/v1/datasets", {"json": {"rows": []}}, 422, "empty_dataset"),
        ("POST", "/v1/datasets", {"files": {"other": b"a,b"}}, 422, "missing_field"),
        ("GET", "/v1/jobs/a%00b", {}, 422, "invalid_text"),
        ("GET", "/v1/jobs?cursor=%00", {}, 422, "invalid_text"),
        ("GET", "/v1/jobs?limit=0", {}, 422, "invalid_field"),
        ("GET", "/v1/nothing", {}, 404, "not_found"),
        ("PATCH", "/v1/jobs", {}, 405, "method_not_allowed"),
    ],
)
def test_every_refusal_has_the_one_shape(api, method, path, options, status, code):
    reply = api.request(method, path, **options)

    assert refusal(reply, status)["code"] == code
    assert reply.headers["X-Request-Id"]


def test_lists_page_through_everything_in_order(service):
    api = service.api
    rows = [{"z": n, "a": [n, {"é": None}], "text": f"00{n}"} for n in range(600)]
    ids = [api.upload(rows), api.upload(ROWS), api.upload(ROWS)]

    assert json.dumps(api.every(f"/v1/datasets/{ids[0]}/rows", limit=250)) == json.dumps(rows)
    assert [dataset["id"] for dataset in api.every("/v1/datasets", limit=2)] == ids[::-1]
    assert ok(api.get("/v1/datasets", params={"limit": 3}))["next"] is None
    bad = api.get(f"/v1/datasets/{ids[0]}/rows", params={"cursor": "x"})
    assert refusal(bad, 422)["param"] == "cursor"


def test_metrics_count_jobs_calls_and_requests(service, llm):
    body = job_body(llm, dataset=ROWS[:20], validation=10, holdout=0, budget={"max_calls": 20})
    service.api.run(body)

    lines = service.api.get("/metrics").text.splitlines()

    assert 'casebook_jobs{status="succeeded"} 1.0' in lines
    assert "casebook_model_calls 20.0" in lines
    labels = 'method="GET",route="/v1/jobs/{job_id}",status="200"'
    assert f"casebook_http_request_seconds_count{{{labels}}} 1.0" in lines


@pytest.mark.parametrize(
    ("value", "status"), [('"\\ud800"', 422), ("[" * 300 + "]" * 300, 413)], ids=["text", "depth"]
)
def test_bad_rows_are_refused_under_an_idempotency_key_too(api, value, status):
    body = f'{{"dataset": [{{"text": {value}, "label": "a"}}], "llm": {{"endpoint": "local"}}}}'
    headers = {"Content-Type": "application/json", "Idempotency-Key": "bad-rows"}

    assert api.post("/v1/jobs", content=body, headers=headers).status_code == status

import json
from pathlib import Path

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings

from tests.support.service import ok, running
from tests.support.tickets import ROWS, short_job

COMMITTED = Path(__file__).parents[2] / "docs" / "openapi.json"
SHORT = settings(
    max_examples=20,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)


def test_the_committed_document_is_the_apps_own(api):
    assert json.loads(COMMITTED.read_text()) == ok(api.get("/openapi.json")), "Run `make openapi`."


def test_no_generated_request_gets_a_server_error(postgres, tmp_path, llm):
    # With keys on, generated URLs are refused unseen. The name `local` leads to the mock as well.
    local = {"base_url": llm.url, "model": "mock"}
    with running(
        database_url=postgres.new_database(), home=tmp_path, endpoints={"local": local}
    ) as service:
        api = service.tenant("acme")
        dataset = api.upload(ROWS[:30])
        job = api.run(short_job(llm, dataset=dataset) | {"llm": {"endpoint": "local"}})["id"]
        ok(api.put("/v1/aliases/kept", json={"job": job}))
        schema = schemathesis.openapi.from_dict(ok(api.get("/openapi.json")))
        statuses = set()

        def send(case):
            reply = case.call(base_url=service.url, headers=dict(api.headers))
            statuses.add(reply.status_code)
            assert reply.status_code < 500, (case.as_curl_command(), reply.text)

        def send_twice(case):
            """As generated, and again with real ids, so that it gets past the 404."""
            send(case)
            real = {"job_id": job, "dataset_id": dataset}
            case.path_parameters = {k: real.get(k, v) for k, v in case.path_parameters.items()}
            if isinstance(case.body, dict) and case.path.startswith("/v1/jobs"):
                known = {"dataset": dataset, "llm": {"endpoint": "local"}, "continue_from": None}
                case.body |= known if "{" not in case.path else {}
            send(case)

        for found in schema.get_all_operations():
            operation = found.ok()
            cases = operation.as_strategy()
            if operation.body or operation.query:
                cases |= operation.as_strategy(generation_mode=schemathesis.GenerationMode.NEGATIVE)
            SHORT(given(cases)(send_twice))()

    assert {200, 201, 404, 409, 422} <= statuses

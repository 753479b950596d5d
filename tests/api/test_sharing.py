import logging
import re

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select

from app.api.app import create_app
from app.engine.scheduling.runner import InProcessRunner
from app.settings import Settings
from app.store import jobs, keys
from app.store.tables import metadata
from app.store.vault import Vault
from casebook.errors import Conflict
from tests.support.mock_llm import MockLlm, Response, error
from tests.support.service import Api, ok, refusal, running
from tests.support.tickets import ROWS, job_body

SECRET, HEADER = "sk-very-secret-0123456789", "header-secret-9876543210"
SMALL = {"dataset": ROWS[:20], "validation": 10, "holdout": 0, "budget": {"max_calls": 20}}
QUERY = {"inputs": [{"text": "Where is my parcel?"}]}


def operations(api):
    paths = ok(api.get("/openapi.json"))["paths"]
    return [(method.upper(), path) for path, methods in paths.items() for method in methods]


def everything_stored(service):
    with service.context.db.reading() as connection:
        return {
            name: connection.execute(select(table)).all() for name, table in metadata.tables.items()
        }


@pytest.fixture
def keyed(tmp_path, llm):
    with running(home=tmp_path, allowed_llm_hosts=[f"127.0.0.1:{llm.port}"]) as started:
        yield started


def test_every_route_but_health_needs_a_valid_key(keyed):
    routes = operations(keyed.tenant("acme"))
    revoked = keys.create(keyed.context.db, "acme")
    keys.revoke(keyed.context.db, revoked)

    for client in (keyed.api, Api(keyed.url, "cb_wrong"), Api(keyed.url, revoked)):
        for method, path in [*routes, ("GET", "/"), ("GET", "/docs"), ("GET", "/openapi.json")]:
            status = client.request(method, re.sub(r"{.*?}", "x", path)).status_code
            assert status == (200 if path in ("/healthz", "/readyz") else 401), (method, path)


def test_a_tenant_sees_nothing_of_anothers(keyed, llm):
    owner, other = keyed.tenant("acme"), keyed.tenant("globex")
    dataset = owner.upload(ROWS[:20])
    job = owner.run(job_body(llm, **SMALL | {"dataset": dataset}))["id"]
    ok(owner.put("/v1/aliases/live", json={"job": job}))
    ids = {"job_id": job, "dataset_id": dataset, "name": "live", "model": "live"}
    chat = {"messages": [{"role": "user", "content": "Hello"}]}
    stored = everything_stored(keyed)

    for method, path in operations(owner):
        if "{" in path:
            body = {"job": job} if method == "PUT" else QUERY if path.endswith("ts") else None
            body = QUERY if path.endswith("predictions") else body
            reply = other.request(method, path.format(**ids), json=body, params={"format": "json"})
            assert reply.status_code == 404, (method, path)
        elif method == "GET":
            assert not re.search(f"{job}|{dataset}|live", other.get(path).text), path
    for path, body in [
        ("/v1/jobs", job_body(llm, dataset=dataset)),
        ("/v1/jobs", job_body(llm, validation=dataset)),
        ("/v1/jobs/estimate", job_body(llm, holdout=dataset)),
        ("/v1/jobs", {"continue_from": job}),
        ("/v1/chat/completions", chat | {"model": job}),
        ("/v1/chat/completions", chat | {"model": "live"}),
    ]:
        assert other.post(path, json=body).status_code == 404, (path, body)
    assert everything_stored(keyed) == stored


def test_with_keys_only_allowed_hosts_are_called_and_redirects_are_not_followed(keyed, llm):
    api = keyed.tenant("acme")
    with MockLlm() as elsewhere:
        for role in ("llm", "target_llm", "judge_llm"):
            body = job_body(llm, **{role: {"base_url": elsewhere.url, "model": "m"}})
            refused = refusal(api.post("/v1/jobs", json=body), 403)
            assert (refused["code"], refused["param"]) == ("host_not_allowed", f"{role}.base_url")
        moved = {"Location": f"{elsewhere.url}/chat/completions"}
        llm.behaviour = lambda request: Response(status=307, headers=moved, body="")

        job = api.run(job_body(llm, **SMALL), "failed")

    assert "Redirects are not followed" in job["error"]["message"]
    assert not elsewhere.requests


def test_an_operators_key_goes_only_to_its_own_endpoint(tmp_path, llm):
    named = {"base_url": llm.url, "model": "house", "api_key": SECRET, "concurrency": 2}
    with running(home=tmp_path, endpoints={"house": named}) as service, MockLlm() as elsewhere:
        api = service.tenant("acme")
        for change in ({"base_url": elsewhere.url}, {"model": "costlier"}, {"headers": {"A": "b"}}):
            body = SMALL | {"llm": {"endpoint": "house"} | change}
            assert refusal(api.post("/v1/jobs", json=body), 422)["code"] == "set_by_operator"

        job = api.run(SMALL | {"llm": {"endpoint": "house", "concurrency": 50}})

        assert SECRET not in f"{job}{everything_stored(service)}"
    assert (job["spec"]["llm"]["model"], job["spec"]["llm"]["concurrency"]) == ("house", 2)
    assert {request.headers["authorization"] for request in llm.requests} == {f"Bearer {SECRET}"}


def test_a_callers_key_shows_nowhere_even_if_the_endpoint_echoes_it(service, llm, caplog):
    caplog.set_level(logging.DEBUG, "app")
    api, secrets = service.api, {"api_key": SECRET, "headers": {"X-Org": HEADER}}
    good = api.run(job_body(llm, llm=secrets, **SMALL))["id"]
    assert llm.requests[0].headers["x-org"] == HEADER
    llm.behaviour = lambda request: error(401, f"Bad key {SECRET} for {HEADER}")
    bad = api.run(job_body(llm, llm=secrets, **SMALL), "paused")["id"]

    replies = [
        api.get(path.format(job_id=job), params={"format": "json"})
        for job in (good, bad)
        for method, path in operations(api)
        if method == "GET" and "{" not in path.replace("{job_id}", "")
    ]
    replies.append(api.post(f"/v1/jobs/{good}/predictions", json=QUERY))
    replies.append(api.post("/v1/jobs/estimate", json=job_body(llm, llm=secrets)))
    replies.append(api.post("/v1/jobs", json={"llm": secrets | {"concurrency": 0}}))

    seen = f"{[reply.text for reply in replies]}{everything_stored(service)}{caplog.text}"
    assert "Bad key" in seen
    assert SECRET not in seen and HEADER not in seen


def test_the_secret_key_can_be_rotated(tmp_path, llm):
    with running(home=tmp_path, secret_key="old") as service:
        job = service.api.run(job_body(llm, llm={"api_key": SECRET}, **SMALL))["id"]
        db = service.context.db
        spec = jobs.get(db, "default", job).spec

        def key_under(secret_key):
            vault = Vault(Settings(secret_key=secret_key))
            return (
                vault.unseal(spec, jobs.inputs(db, job).secrets)
                .llms["llm"]
                .api_key.get_secret_value()
            )

        with pytest.raises(Conflict, match="CASEBOOK_SECRET_KEY"):
            key_under("new")
        jobs.reseal_all(db, Vault(Settings(secret_key="new, old")).reseal)
        assert key_under("new") == SECRET


def test_deleting_leaves_nothing_behind_and_spares_what_is_in_use(service, llm):
    api = service.api
    dataset = api.upload(ROWS[:20])
    body = job_body(llm, llm={"api_key": SECRET}, **SMALL) | {"dataset": dataset}
    job = api.run(body | {"validation": ROWS[20:30]})["id"]
    ok(api.put("/v1/aliases/live", json={"job": job}))

    assert job in refusal(api.delete(f"/v1/datasets/{dataset}"), 409)["message"]
    assert "live" in refusal(api.delete(f"/v1/jobs/{job}"), 409)["message"]
    for path in ("/v1/aliases/live", f"/v1/jobs/{job}", f"/v1/datasets/{dataset}"):
        assert api.delete(path).status_code == 204
        assert api.get(path).status_code == 404

    assert not any(everything_stored(service).values())


def test_open_mode_answers_only_this_machines_own_pages(api):
    assert (
        refusal(api.get("/v1/jobs", headers={"Host": "rebound.test"}), 403)["code"]
        == "host_not_local"
    )
    foreign = api.post("/v1/datasets", json={"rows": ROWS}, headers={"Origin": "http://site.test"})
    assert refusal(foreign, 403)["code"] == "cross_origin"
    assert api.get("/v1/jobs", headers={"Origin": str(api.base_url)}).status_code == 200


def test_a_service_that_others_can_reach_is_closed_until_it_has_a_key(keyed):
    app = create_app(keyed.context, InProcessRunner(keyed.context), loopback_bind=False)
    with TestClient(app, base_url="http://127.0.0.1") as client:
        assert "casebook keys create" in refusal(client.get("/v1/jobs"), 401)["message"]
        key = keys.create(keyed.context.db, "acme")

        assert client.get("/v1/jobs", auth=("anyone", key)).status_code == 200
        foreign = client.post(
            "/v1/datasets", auth=("", key), headers={"Origin": "http://site.test"}
        )
        assert foreign.status_code == 403
    assert key not in str(everything_stored(keyed))

"""One caller must not hurt the rest."""

import io
import json
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import event

from app.api import bodies
from app.datasets.files.bodies import parse_json
from app.models.embeddings import Embedder
from app.store import caches, datasets, keys
from casebook.errors import CasebookError
from casebook.schemas.limits import MB
from tests.support.mock_llm import Response, error
from tests.support.servers import wait_until
from tests.support.service import ok, refusal, running
from tests.support.tickets import ROWS, job_body, learner, least_job, short_job

JSON = {"Content-Type": "application/json"}
SHORT = {"dataset": ROWS[:40], "validation": 10, "holdout": 0, "budget": {"max_calls": 20}}
INPUTS = {"inputs": ROWS[:1]}
LARGE = [
    {"text": f"{n} {'long ' * 10_000}", "label": row["label"]} for n, row in enumerate(ROWS[:50])
]


def retrieval_job(api, llm, **changes):
    return api.run(least_job(llm, **changes))["id"]


def many(item, megabytes=3):
    return ",".join([item] * (megabytes * MB // (len(item) + 1)))


@pytest.mark.parametrize(("path", "name"), [("/v1/datasets", "rows"), ("/v1/jobs", "holdout")])
def test_a_body_is_refused_at_its_first_bad_row(api, path, name):
    for rest in ("0", many("0")):
        reply = api.post(path, content=f'{{"{name}": [{{"a": 1}}, {rest}]}}', headers=JSON)
        assert refusal(reply, 422)["param"] == f"{name}.1"


@pytest.mark.parametrize("shape", ['{"other":[%s]}', '{"other":{"a":[%s]}}', "[%s]"])
def test_no_body_takes_ten_times_its_size_in_the_api(shape):
    body = (shape % many('{"a":[[[[[[[[]]]]]]]]}')).encode()
    tracemalloc.start()
    with pytest.raises(CasebookError, match="tiny values"):
        parse_json(io.BytesIO(body))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * len(body) + 50 * MB


def test_a_child_does_not_hand_the_api_a_body_of_tiny_values(api):
    reply = api.post("/v1/jobs", content=f'{{"other":[{many("{}")}]}}', headers=JSON)
    assert refusal(reply, 413)["code"] == "too_many_values"


def test_marks_in_strings_and_the_longest_lists_are_not_too_many_values():
    body = {"text": ['{[,\\"' * 10_000] * 50, "exclude": list(range(500_000))}
    assert parse_json(io.BytesIO(json.dumps(body).encode()), "rows") == (body, {})


def test_large_uploads_take_turns_and_read_the_same(api, monkeypatch):
    inside, most, parse = [], [], bodies.parse_in_child

    def counted(*arguments):
        inside.append(1)
        most.append(len(inside))
        try:
            return parse(*arguments)
        finally:
            inside.pop()

    monkeypatch.setattr(bodies, "parse_in_child", counted)
    file = ("a.jsonl", "\n".join(map(json.dumps, LARGE)))
    forms = [{"json": {"rows": LARGE}}, {"files": {"file": file}}, {"files": {"file": file}}]
    with ThreadPoolExecutor() as threads:
        stored = list(threads.map(lambda form: ok(api.post("/v1/datasets", **form)), forms))

    assert most == [1, 1, 1]
    assert all(api.every(f"/v1/datasets/{each['id']}/rows") == LARGE for each in stored)


def test_serving_does_not_wait_for_a_job_that_is_embedding(shared_service, api, llm):
    job, is_busy, done = retrieval_job(api, llm), threading.Event(), threading.Event()
    for_jobs = Embedder(shared_service.context.settings.embedding_model)
    with ThreadPoolExecutor() as threads:
        busy = threads.submit(for_jobs._run, lambda model: is_busy.set() or done.wait(120))
        is_busy.wait()
        ok(api.post(f"/v1/jobs/{job}/prompts", json=INPUTS))
        done.set()
        assert busy.result()


def test_only_the_requests_for_a_cold_job_wait_for_it(tmp_path, llm, monkeypatch):
    with running(home=tmp_path, allowed_llm_hosts=["127.0.0.1"]) as service:
        ours, theirs = service.tenant("ours"), service.tenant("theirs")
        cold, warm, other = (retrieval_job(api, llm) for api in (ours, ours, theirs))
        datasets._rows.forget({ours.job(cold)["spec"]["dataset"]})
        loads, loaded, read = [], threading.Event(), datasets.stored_rows
        monkeypatch.setattr(
            datasets, "stored_rows", lambda *a: loads.append(a) or (loaded.wait(120) and read(*a))
        )
        with ThreadPoolExecutor(45) as threads:
            waiting = [
                threads.submit(ours.post, f"/v1/jobs/{cold}/prompts", json=INPUTS)
                for _ in range(45)
            ]
            wait_until(lambda: loads)
            for _ in range(5):
                ok(service.api.get("/readyz"))
                ok(ours.post(f"/v1/jobs/{warm}/prompts", json=INPUTS))
                ok(theirs.post(f"/v1/jobs/{other}/prompts", json=INPUTS))
            assert not any(each.done() for each in waiting)
            loaded.set()
        assert ({each.result().status_code for each in waiting}, len(loads)) == ({200}, 1)


def test_long_prompts_are_streamed(api, llm):
    llm.behaviour = lambda request: "billing"
    job = api.run(job_body(llm, **SHORT | {"dataset": LARGE[:16]}, search={"generator": "best"}))[
        "id"
    ]
    each_alone = [
        ok(api.post(f"/v1/jobs/{job}/prompts", json={"inputs": [row]})) for row in ROWS[:5]
    ]

    reply = api.post(f"/v1/jobs/{job}/prompts", json={"inputs": ROWS[:5]})

    assert reply.headers["transfer-encoding"] == "chunked"
    assert ok(reply) == {"prompts": [each["prompts"][0] for each in each_alone]}


def test_what_is_deleted_leaves_the_memory_of_every_process(database_url, tmp_path, llm):
    settings = {"database_url": database_url, "home": tmp_path}
    with running(**settings) as one, running(**settings) as other:

        def held():
            return [
                {o for cache in caches._caches for o in cache.owners(s.context.db)}
                for s in (one, other)
            ]

        job = retrieval_job(one.api, llm, dataset=(dataset := one.api.upload(ROWS[:20])))
        for service in (one, other):
            ok(service.api.post(f"/v1/jobs/{job}/prompts", json=INPUTS))
        assert held() == [{job, dataset}] * 2

        ok(one.api.delete(f"/v1/jobs/{job}"))
        ok(one.api.delete(f"/v1/datasets/{dataset}"))

        wait_until(lambda: held() == [set(), set()])


def test_a_full_disk_is_named_and_loses_no_reply(tmp_path, llm, caplog):
    with running(home=tmp_path) as service:
        api, pages = service.api, [2**30]

        @event.listens_for(service.context.db.engine, "checkout")
        def limit(connection, *_):
            connection.execute(f"PRAGMA max_page_count = {pages[0]}")

        def fills_it(request):
            if len(llm.requests) == 20:
                pages[0] = 1
            return learner(request) + " " * 5000 + "."

        llm.behaviour = fills_it
        job_id = api.submit(short_job(llm))
        waiting = wait_until(lambda: api.job(job_id)["waiting"], 120)

        assert "disk is full" in waiting["message"]
        assert refusal(api.get("/readyz"), 503)["code"] == "disk_full"
        assert (
            refusal(api.post("/v1/datasets", json={"rows": LARGE[:2]}), 503)["code"] == "disk_full"
        )
        assert "disk is full" in caplog.text
        pages[0] = 2**30
        assert api.wait(job_id)["usage"]["calls"] == len(api.every(f"/v1/jobs/{job_id}/calls"))
        wait_until(lambda: api.get("/readyz").is_success)


def test_long_polls_share_one_query(tmp_path, llm):
    llm.behaviour = lambda request: Response(hang=True)
    with running(home=tmp_path) as service, ThreadPoolExecutor(60) as threads:
        api, queries = service.api, []
        job_id = api.submit(job_body(llm, **SHORT))
        event.listen(
            service.context.db.engine, "before_cursor_execute", lambda *a: queries.append(a[2])
        )
        polls = [threads.submit(api.get, f"/v1/jobs/{job_id}?wait=100") for _ in range(60)]

        def counted(start):
            return sum(query.startswith(start) and "lease" not in query for query in queries)

        wait_until(lambda: counted("SELECT jobs.id \nFROM jobs") > 20)
        assert counted("SELECT jobs.status \nFROM jobs \nWHERE jobs.tenant") == 60
        ok(api.post(f"/v1/jobs/{job_id}/cancel"))
        assert {ok(each.result())["status"] for each in polls} == {"cancelled"}
        llm.stop()


def test_the_operators_limits_hold_over_all_serving_requests(database_url, tmp_path, llm):
    named = {"base_url": llm.url, "model": "mock", "requests_per_minute": 1200, "concurrency": 1}
    settings = {"database_url": database_url, "home": tmp_path, "endpoints": {"shared": named}}
    with running(**settings) as one, running(**settings) as other:
        body = job_body(llm, **SHORT, search={"generator": "best"}) | {
            "llm": {"endpoint": "shared"}
        }
        job = one.api.run(body)["id"]
        chat = {"model": job, "messages": [{"role": "user", "content": "Hello"}]}
        asked = [
            (f"/v1/jobs/{job}/predictions", {"inputs": ROWS[:3]}),
            ("/v1/chat/completions", chat),
        ]

        def ask_all(services):
            llm.requests.clear()
            llm.peak = 0
            with ThreadPoolExecutor(20) as threads:
                sent = [threads.submit(s.api.post, p, json=b) for s in services for p, b in asked]
            assert all(each.result().is_success for each in sent)

        started = time.monotonic()
        ask_all([one, other] * 5)
        assert len(llm.requests) == 40 <= 1 + 20 * (time.monotonic() - started)
        llm.behaviour = lambda request: Response("billing", delay=0.12)
        ask_all([one] * 2)
        assert llm.peak == 1


def test_quotas_refuse_by_name_and_spare_other_tenants(database_url, tmp_path, llm):
    quotas = {
        "*": {"active_jobs": 1, "stored_bytes": 9000},
        "small": {"open_requests": 1},
        "big": {"active_jobs": 2},
    }
    settings = {"database_url": database_url, "home": tmp_path, "allowed_llm_hosts": ["127.0.0.1"]}
    refuse = threading.Event()
    llm.behaviour = lambda request: refuse.wait(120) and error(401, "Wrong key")
    with running(**settings, quotas=quotas) as service, ThreadPoolExecutor() as threads:
        small, big = service.tenant("small"), service.tenant("big")
        body = job_body(llm, **SHORT | {"dataset": big.upload(ROWS[:40])})
        replies = list(threads.map(lambda _: big.post("/v1/jobs", json=body), range(5)))
        assert sorted(each.status_code for each in replies) == [202, 202, 429, 429, 429]
        first = next(ok(each)["id"] for each in replies if each.is_success)
        ok(big.post(f"/v1/jobs/{first}/pause"))
        big.submit(body)
        assert "`active_jobs`" in refusal(big.post(f"/v1/jobs/{first}/resume"), 429)["message"]

        kept = small.upload(ROWS[:70])
        for path, sent in [
            ("/v1/datasets", {"rows": ROWS[:70]}),
            ("/v1/jobs", body | {"dataset": ROWS[:70]}),
        ]:
            assert "`stored_bytes`" in refusal(small.post(path, json=sent), 413)["message"]
        ok(small.delete(f"/v1/datasets/{kept}"))
        job_id = small.submit(body | {"dataset": ROWS[:70]})

        poll = threads.submit(
            wait_until, lambda: small.get(f"/v1/jobs/{job_id}?wait=99").is_success
        )
        refused = wait_until(lambda: (reply := small.get("/v1/jobs")).is_error and reply)
        assert "`open_requests`" in refusal(refused, 429)["message"]
        ok(big.get("/v1/jobs"))
        refuse.set()
        poll.result()
        ok(small.get("/v1/jobs"))


def test_a_burst_from_one_key_does_not_queue_ahead_of_another_keys_check(service, monkeypatch):
    noisy, quiet, look_up = service.tenant("noisy"), service.tenant("quiet"), keys.look_up
    checking, released = [], threading.Event()

    def slow_for_noisy(db, key):
        if key in noisy.headers["Authorization"]:
            checking.append(key)
            released.wait(60)
        return look_up(db, key)

    monkeypatch.setattr(keys, "look_up", slow_for_noisy)
    with ThreadPoolExecutor(60) as callers:
        burst = [callers.submit(noisy.get, "/v1/jobs") for _ in range(60)]
        try:
            wait_until(lambda: len(checking) >= 4 and all(each.running() for each in burst))
            ok(quiet.get("/v1/jobs", timeout=20))
            assert len(checking) == 4
        finally:
            released.set()

    assert all(each.result().is_success for each in burst)

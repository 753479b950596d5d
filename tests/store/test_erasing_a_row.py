"""Vectors are shared by their text within a tenant, and a row can be erased with all its traces."""

import logging
import subprocess

import numpy as np
import pytest
from sqlalchemy import select

from app.pools.loading import load_rows
from app.store import embeddings, jobs, tables
from casebook import Client
from casebook.errors import Conflict, NotFound
from tests.support.corrections import prompt_of, relabelled, watch_embedding
from tests.support.servers import wait_until
from tests.support.service import ok, refusal, running
from tests.support.tickets import ALL_ROWS, ROWS, label_of, least_job, shown

NAME = "Zoë Quillfeather"
PRIVATE = {"text": f'I am {NAME}, and "my card" was charged twice.', "label": "billing"}
OLD = [PRIVATE, *ROWS[:24]]
NEW = [*ROWS[:23], relabelled(ROWS[23]), ALL_ROWS[150]]


def vectors_of(db, job):
    task = jobs.get(db, "default", job["id"]).spec.task
    plan = jobs.inputs(db, job["id"]).plan.pool
    return load_rows(db, task, plan, plan.dataset).vectors


def tables_holding(db, piece: bytes):
    with db.reading() as connection:
        return {
            table.name
            for table in tables.metadata.sorted_tables
            for row in connection.execute(select(table))
            for value in row
            if piece in (value if isinstance(value, bytes) else str(value).encode())
        }


def files_hold(home, piece: bytes):
    """Read by another process: closing the file in this one would drop SQLite's locks."""
    files = [*home.glob("casebook.db*")]
    return bool(files) and piece in subprocess.run(["cat", *files], capture_output=True).stdout


def test_after_revising_promoting_and_deleting_a_row_is_nowhere(service, llm, monkeypatch, caplog):
    api, db, client = service.api, service.context.db, Client(service.url)
    llm.behaviour = lambda request: f"Like {shown(request)[0]}.\nAnswer: {label_of(request)}"
    search = {"generator": "best", "candidates": [[0, 1, 2]]}
    first = api.run(least_job(llm, dataset=api.upload(OLD), search=search, validation=3))
    inline = api.run(least_job(llm, dataset=OLD, search={"generator": "learned-pool"}))
    client.promote("tickets", first["id"])
    backlog = client.predict("tickets", [{"text": ROWS[9]["text"]}], progress=False)
    with db.reading() as connection:
        digest = connection.scalar(select(tables.embedding_digests.c.digests))[:16]
    traces = [NAME.split()[1].encode(), vectors_of(db, first)[0].tobytes()[:64], digest]
    assert [tables_holding(db, each) for each in traces] == [
        {"row_blocks", "calls"},
        {"embedding_blocks"},
        {"embedding_digests"},
    ]
    home = service.context.settings.home
    assert all(files_hold(home, each) == db.is_sqlite for each in traces)

    embedded = watch_embedding(monkeypatch)
    revision = client.revise("tickets", NEW, progress=False)
    assert embedded == [ALL_ROWS[150]["text"]]
    evaluation = client.evaluate(revision, ALL_ROWS[200:202], against="tickets", progress=False)
    with caplog.at_level(logging.DEBUG):
        found = client.search_datasets(NAME.upper())
    assert [(each.jobs, each.rows) for each in found] == [
        ([inline["id"]], [0]),
        ([first["id"], backlog.id], [0]),
    ]
    assert "/v1/datasets/search" in caplog.text
    assert "quillfeather" not in str([vars(record) for record in caplog.records]).lower()
    before = prompt_of(api, revision.id, "Charged twice", generator="learned-pool")

    client.promote("tickets", revision)
    for dataset in found:
        client.delete_dataset(dataset, jobs=True)

    assert [job.id for job in client.jobs()] == [evaluation.id, revision.id]
    assert client.search_datasets(NAME) == []
    assert [tables_holding(db, each) for each in traces] == [set()] * 3
    wait_until(lambda: not any(files_hold(home, each) for each in traces), what="the row to go")
    assert prompt_of(api, revision.id, "Charged twice", generator="learned-pool") == before
    assert client.revise("tickets", NEW[:-1], progress=False).spec.changes.removed == 1
    assert api.get(f"/v1/jobs/{evaluation.id}/report").is_success


def test_a_job_that_is_deleted_before_its_dataset_takes_the_replies_to_its_prompts(service, llm):
    api, db, trace = service.api, service.context.db, NAME.split()[1].encode()
    llm.behaviour = lambda request: f"Like {shown(request)[0]}.\nAnswer: {label_of(request)}"
    search, dataset = {"generator": "best", "candidates": [[0, 1, 2]]}, api.upload(OLD[:10])
    first = api.run(least_job(llm, dataset=dataset, search=search, validation=3))["id"]
    revision = api.run({"revise": first, "dataset": OLD[1:10]})["id"]
    evaluation = api.run({"evaluate": revision, "holdout": ALL_ROWS[200:202], "against": first})
    scores = api.result(evaluation["id"])

    ok(api.delete(f"/v1/jobs/{first}"))
    ok(api.delete(f"/v1/datasets/{dataset}"))

    assert tables_holding(db, trace) == set()
    assert api.result(evaluation["id"]) == scores


def test_an_alias_keeps_the_dataset_and_every_job_on_it(service, llm):
    api, client = service.api, Client(service.url)
    dataset = api.upload(ROWS[:12])
    made = [api.run(least_job(llm, dataset=dataset, validation=2))["id"] for _ in range(2)]
    client.promote("tickets", made[1])

    assert "jobs=true" in refusal(api.delete(f"/v1/datasets/{dataset}"), 409)["message"]
    with pytest.raises(Conflict, match="served as tickets, so nothing was deleted"):
        client.delete_dataset(dataset, jobs=True)

    assert [job.id for job in client.jobs()] == made[::-1]
    assert len(list(client.rows(dataset))) == 12


def test_tenants_share_no_vector_and_no_row(database_url, tmp_path, llm, monkeypatch):
    embedded, body = watch_embedding(monkeypatch), least_job(llm, dataset=OLD[:10], validation=2)
    search = {"text": NAME}
    with running(
        database_url=database_url, home=tmp_path, allowed_llm_hosts=["127.0.0.1"]
    ) as service:
        ours, theirs = service.tenant("ours"), service.tenant("theirs")

        job = ours.run(body)
        ours.run(body)
        assert len(embedded) == 10
        assert ok(theirs.post("/v1/datasets/search", json=search))["data"] == []
        refusal(theirs.post("/v1/jobs", json={"revise": job["id"], "dataset": NEW}), 404)
        refusal(theirs.delete(f"/v1/datasets/{job['spec']['dataset']}?jobs=true"), 404)
        theirs.run(body)

        assert len(embedded) == 20
        assert len(ok(ours.post("/v1/datasets/search", json=search))["data"]) == 2


@pytest.mark.parametrize("step", ["read_block", "add_block"])
def test_the_old_rows_may_go_while_a_revision_takes_their_vectors(service, llm, monkeypatch, step):
    api, db = service.api, service.context.db
    first = api.run(least_job(llm, dataset=ROWS[:10], validation=2))
    before, go_on = vectors_of(db, first), getattr(embeddings, step)

    def after_deleting(*arguments):
        api.delete(f"/v1/datasets/{first['spec']['dataset']}?jobs=true")
        return go_on(*arguments)

    monkeypatch.setattr(embeddings, step, after_deleting)
    revision = api.run({"revise": first["id"], "dataset": ROWS[:10][::-1]})

    refusal(api.get(f"/v1/jobs/{first['id']}"), 404)
    assert np.allclose(vectors_of(db, revision), before[::-1], atol=1e-5)


def test_a_dataset_that_goes_while_it_is_embedded_leaves_no_vector(service, llm, monkeypatch):
    api, db, add, ended = service.api, service.context.db, embeddings.add_block, []
    dataset = api.upload(OLD[:10])

    def after_deleting(*arguments):
        ok(api.delete(f"/v1/datasets/{dataset}?jobs=true"))
        with pytest.raises(NotFound) as raised:
            add(*arguments)
        ended.append(raised.value)
        raise raised.value

    monkeypatch.setattr(embeddings, "add_block", after_deleting)
    api.post("/v1/jobs", json=least_job(llm, dataset=dataset, validation=2))

    wait_until(lambda: ended, what="the job to find its dataset gone")
    assert tables_holding(db, dataset.encode()) == set()


@pytest.mark.parametrize(
    ("value", "text", "is_found"),
    [
        ("Ich heiße Jörg Straße", "JÖRG STRASSE", True),
        ("我叫王小明。", "王小明", True),
        ("Jose\u0301 Quill", "José quill", True),
        ('a "quoted"\n\tC:\\name', 'a "quoted" C:\\name', True),
        ([{"role": "user", "content": "Привет, Оля"}], "привет, оля", True),
        ('[{"content": "\\u041e\\u043b\\u044f \\ud83d\\ude00 \\"q\\""}]', 'оля 😀 "q"', True),
        ('{"arguments": "{\\"to\\": \\"Zo\\\\u00eb Q\\"}"}', "Zoë Q", True),
        ({"zoe@example.com": 1}, "zoe@example.com", True),
        (4915112345678, "151123", True),
        ("a fifty off coupon", "fifty%coupon", False),
        ("a fifty off coupon", "fifty.off", False),
        ("a fifty off coupon", '"cell":', False),
    ],
)
def test_a_text_is_matched_as_text(api, value, text, is_found):
    dataset = api.upload([{"cell": "plain"}] * 256 + [{"cell": value}])

    found = ok(api.post("/v1/datasets/search", json={"text": text}))["data"]

    assert [each["rows"] for each in found if each["id"] == dataset] == [[256]] * is_found


def test_a_blank_text_is_refused(api):
    assert refusal(api.post("/v1/datasets/search", json={"text": " \n"}), 422)["param"] == "text"

import pytest

from casebook import Client, Prompter
from casebook.errors import Conflict
from tests.support.service import ok, refusal

INPUTS = {"inputs": [{"text": "Where is my card?"}]}


def test_moving_an_alias_releases_and_rolls_back(api, client, job, run_job, upstream):
    newer = run_job(task={"instruction": "The newer instruction."})

    def release(job_id):
        assert ok(api.put("/v1/aliases/router", json={"job": job_id}))["job"] == job_id
        client.chat.completions.create(model="router", messages=[{"role": "user", "content": "a"}])
        return "The newer instruction." in upstream.requests[-1].text

    assert [release(job), release(newer), release(job)] == [False, True, False]


def test_an_alias_keeps_its_job_until_it_is_deleted(api, run_job):
    job = run_job()
    alias = ok(api.put("/v1/aliases/kept", json={"job": job}))
    assert alias == ok(api.get("/v1/aliases/kept"))
    assert alias in api.every("/v1/aliases", limit=1)
    assert "kept" in refusal(api.delete(f"/v1/jobs/{job}"), 409)["message"]

    ok(api.delete("/v1/aliases/kept"))

    refusal(api.get("/v1/aliases/kept"), 404)
    refusal(api.delete("/v1/aliases/kept"), 404)
    ok(api.delete(f"/v1/jobs/{job}"))
    assert refusal(api.put("/v1/aliases/kept", json={"job": job}), 404)["param"] == "job"


@pytest.mark.parametrize("name", ["job_1", "two words", "-dash", "x" * 101])
def test_a_bad_name_is_refused(api, job, name):
    assert refusal(api.put(f"/v1/aliases/{name}", json={"job": job}), 422)["param"] == "name"


@pytest.fixture(scope="module")
def bare(api, finished_job):
    """An alias for `finished_job`, with a recipe that it did not choose."""
    assert api.result(finished_job["id"])["recipe"]["id"] != "zero-shot"
    body = {"job": finished_job["id"], "recipe": "zero-shot", "force": True}
    ok(api.put("/v1/aliases/bare@1", json=body))
    yield "bare@1"
    ok(api.delete("/v1/aliases/bare@1"))


@pytest.mark.parametrize(
    "route", ["", "/result", "/events", "/calls", "/checkpoint", "/report/mistakes"]
)
def test_an_alias_reads_as_its_job(api, bare, finished_job, route):
    by_id = api.get(f"/v1/jobs/{finished_job['id']}{route}")
    assert by_id.is_success
    assert api.get(f"/v1/jobs/{bare}{route}").text == by_id.text
    assert refusal(api.get(f"/v1/jobs/absent{route}"), 404)["code"] == "job_not_found"


def test_an_alias_brings_its_recipe_unless_the_request_names_one(api, bare, finished_job, llm):
    def rows(name, **fields):
        return ok(api.post(f"/v1/jobs/{name}/prompts", json=INPUTS | fields))["prompts"][0]["rows"]

    job, chosen = finished_job["id"], api.result(bare)["recipe"]["id"]
    assert rows(bare) == []
    assert rows(bare, recipe=chosen) == rows(bare, generator="auto") == rows(job) != []
    asked = INPUTS | {"llm": {"base_url": llm.url, "model": "mock"}}
    assert ok(api.post(f"/v1/jobs/{bare}/predictions", json=asked))["predictions"][0]["rows"] == []
    exported = ok(api.get(f"/v1/jobs/{bare}/export?format=json"))
    assert exported == ok(api.get(f"/v1/jobs/{job}/export?format=json&recipe=zero-shot"))
    assert job in api.get(f"/v1/jobs/{bare}/report").text
    continued = ok(api.post("/v1/jobs/estimate", json={"continue_from": bare}))
    assert continued["spec"]["continue_from"] == job


@pytest.mark.parametrize(
    ("method", "route"),
    [("DELETE", ""), ("POST", "/cancel"), ("POST", "/pause"), ("POST", "/resume")],
)
def test_no_job_is_changed_through_an_alias(api, bare, finished_job, method, route):
    refused = refusal(api.request(method, f"/v1/jobs/{bare}{route}"), 409)
    assert refused["code"] == "job_id_needed"
    assert finished_job["id"] in refused["message"]


def test_a_client_follows_a_release(shared_service, bare, job, tmp_path):
    with Client(shared_service.url) as client:
        assert client.promote("live", client.job(bare), force=True).recipe == "zero-shot"
        live = client.job("live")
        assert live.prompts(INPUTS["inputs"])[0].rows == []
        assert len(Prompter.load(live.export(tmp_path / "a")).messages("Where is my card?")) <= 2
        with pytest.raises(Conflict, match="is an alias"):
            live.delete()

        client.promote("live", job)

        assert live.prompts(INPUTS["inputs"]) == client.job(job).prompts(INPUTS["inputs"])
        assert live.refresh().id == job != live.id
        client.delete_alias("live")

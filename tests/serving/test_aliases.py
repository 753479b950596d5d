import pytest

from tests.support.service import ok, refusal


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

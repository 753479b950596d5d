import pytest

from tests.support.service import ok

pytestmark = pytest.mark.usefixtures("served")


def test_promote_names_a_job_for_the_other_commands(casebook, api, finished_job):
    job = finished_job["id"]
    bare = ["promote", "desk", job, "--recipe", "zero-shot"]
    assert "`force`" in casebook(*bare).refusal
    assert "`require` is ahead" in casebook(*bare, "--require", "ahead", "--force").refusal
    assert casebook(*bare, "--force", "--json").json["recipe"] == "zero-shot"
    assert casebook("prompt", "desk", "Where is my card?", "--json").json["rows"] == []
    assert casebook("show", "desk", "--json").json["id"] == job
    assert "is an alias" in casebook("cancel", "desk").refusal

    moved = casebook("promote", "desk", job)

    assert f"To roll back: casebook promote desk {job} --recipe zero-shot" in moved.out
    assert casebook("prompt", "desk", "Where is my card?", "--json").json["rows"]
    ok(api.delete("/v1/aliases/desk"))

"""A job with models at two providers, one of which refuses its key."""

import html
import shlex

import pytest

from tests.support.mock_llm import MockLlm, error
from tests.support.service import ok
from tests.support.tickets import ROWS, label_of, least_job

pytestmark = pytest.mark.usefixtures("served")

TASKS = {"judge_llm": {"metric": "judge"}, "teacher_llm": {"rationales": "generate"}}


def taking(key, reply):
    def behaviour(request):
        is_right = request.headers.get("authorization") == f"Bearer {key}"
        return reply(request) if is_right else error(401, "Wrong key")

    return behaviour


def keys_seen(llm):
    return {request.headers["authorization"].removeprefix("Bearer ") for request in llm.requests}


def worked(request):
    return f"It reads like that.\nAnswer: {label_of(request)}"


@pytest.mark.parametrize("role", ["target_llm", "judge_llm", "teacher_llm", "against_llm"])
def test_the_suggested_command_mends_the_model_at_fault(casebook, api, monkeypatch, role):
    reply = (lambda request: "correct") if role == "judge_llm" else worked
    with MockLlm(taking("sk-first", worked)) as first, MockLlm(reply) as second:
        other = {"base_url": second.url, "model": "other", "api_key": "sk-wrong"}
        body = least_job(
            first,
            llm={"api_key": "sk-first"},
            task=TASKS.get(role, {}),
            search={"generator": "best"},
            holdout=3,
            budget={"max_calls": 80},
        )
        if role == "against_llm":
            ours = api.run(body)["id"]
            theirs = api.run(body | {"llm": other, "holdout": 0})["id"]
            body = {"evaluate": ours, "against": theirs, "holdout": ROWS[100:104]}
        else:
            body[role] = other
        second.behaviour = taking("sk-second", reply)
        job = api.run(body, "paused")
        assert f"Check `{role}.api_key`" in job["error"]["message"]
        assert job["error"]["role"] == role and f"`{role}` (other)" in job["error"]["message"]

        command = casebook("show", job["id"]).out.partition("the dots:\n")[2].splitlines()[0]
        command = command.strip()
        assert command in html.unescape(api.get(f"/v1/jobs/{job['id']}/report").text)
        variable, _, *arguments = shlex.split(command)
        monkeypatch.setenv(variable.partition("=")[0], "sk-second")
        done = casebook(*arguments, "--json")

    assert done.json["status"] == "succeeded", done.err
    assert (keys_seen(first), keys_seen(second)) == ({"sk-first"}, {"sk-wrong", "sk-second"})


def test_with_no_model_at_fault_the_command_asks_whose_key_it_is(casebook, api, monkeypatch):
    with MockLlm(lambda request: error(429, "Slow down", {"Retry-After": "600"})) as llm:
        target = {"base_url": llm.url, "model": "other"}
        job_id = api.submit(least_job(llm, target_llm=target, holdout=3))
        ok(api.post(f"/v1/jobs/{job_id}/pause"))
    monkeypatch.setenv("CASEBOOK_LLM_API_KEY", "sk-new")

    assert "--role one of llm (at" in casebook("resume", job_id, "--new-key").refusal
    assert "target_llm" in casebook("resume", job_id, "--new-key", "--role", "judge_llm").refusal

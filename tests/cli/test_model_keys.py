import json

import pytest

from app.cli.model_keys import keys_for
from tests.support.mock_llm import MockLlm
from tests.support.tickets import learner

pytestmark = pytest.mark.usefixtures("served")


def keys_seen(llm):
    return {request.headers.get("authorization") for request in llm.requests}


@pytest.mark.parametrize(
    ("variables", "sent", "told"),
    [
        ({"CASEBOOK_LLM_API_KEY": "sk-own\n"}, "Bearer sk-own", "key in CASEBOOK_LLM_API_KEY"),
        ({"OPENAI_BASE_URL": "{url}"}, "Bearer sk-openai", "key in OPENAI_API_KEY"),
        ({}, None, "OPENAI_API_KEY is not sent"),
    ],
)
def test_the_key_comes_from_the_environment(
    casebook, llm, tickets, tiny, monkeypatch, variables, sent, told
):
    for name, value in {"OPENAI_API_KEY": "sk-openai", **variables}.items():
        monkeypatch.setenv(name, value.format(url=llm.url))

    done = casebook("run", tickets, *tiny, "--json")

    assert keys_seen(llm) == {sent}
    assert told in done.err
    assert "sk-" not in done.out + done.err


def test_openais_key_is_chosen_for_openai(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-openai")

    assert keys_for({"llm": {"base_url": "https://api.openai.com/v1"}}) == {"llm": "sk-openai"}
    assert keys_for({"llm": {"base_url": "http://api.openai.com/v1"}}) == {}
    assert keys_for({"llm": {"endpoint": "local"}}) == {}


def test_a_key_goes_to_one_server_only(casebook, llm, tickets, tiny, monkeypatch, tmp_path):
    monkeypatch.setenv("CASEBOOK_LLM_API_KEY", "sk-own")
    with MockLlm(learner) as other:
        elsewhere = {"base_url": other.url, "model": "large"}
        job = {"llm": elsewhere | {"api_key": "sk-file"}, "target_llm": elsewhere}
        (tmp_path / "job.json").write_text(json.dumps(job))

        casebook("run", tickets, "--job", tmp_path / "job.json", *tiny)

    assert (keys_seen(llm), keys_seen(other)) == ({"Bearer sk-own"}, {None})

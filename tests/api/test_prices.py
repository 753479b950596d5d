"""Where a model's price comes from, and what a job shows when it has none."""

import pytest

from app.models.prices import list_price
from tests.support.mock_llm import Response, completion
from tests.support.service import ok, refusal, running
from tests.support.tickets import learner, short_job

MINI = {"input": 0.15, "output": 0.6, "cached_input": 0.075, "cache_write": None}
OWN = {"input": 10, "output": 30, "cached_input": 1, "cache_write": 20}


def estimate(api, body):
    return ok(api.post("/v1/jobs/estimate", json=body))


@pytest.mark.parametrize(
    ("model", "price"),
    [
        ({"model": "gpt-4o-mini"}, MINI),
        ({"model": "openai/GPT-4o-mini"}, MINI),
        ({"model": "gpt-4o-mini", "price": OWN}, OWN),
        ({"model": "gpt-oss-20b"}, None),
        ({"model": "deepseek-r1:8b"}, None),
        ({"model": "gpt-of-our-own"}, None),
    ],
)
def test_a_name_alone_prices_only_a_model_that_nobody_hosts_themselves(api, llm, model, price):
    found = estimate(api, short_job(llm, llm=model))

    assert found["spec"]["llm"]["price"] == price
    assert (found["cost"] is None) == (price is None)


def test_a_providers_url_decides_the_price():
    # The URLs are only matched against the table.
    at_groq = list_price("https://api.groq.com/openai/v1", "openai/gpt-oss-20b")
    tiered = list_price("https://api.openai.com/v1", "gpt-6-luna")

    assert 0 < at_groq.input < at_groq.output
    assert tiered.cached_input < tiered.input < tiered.cache_write
    assert list_price("https://api.groq.com/openai/v1", "gpt-4o-mini") is None


def test_a_list_price_is_stored_and_is_enough_for_a_cost_cap(api, llm):
    job = api.run(short_job(llm, llm={"model": "gpt-4o-mini"}, budget={"max_cost": 1}))

    usage = job["usage"]
    assert job["spec"]["llm"]["price"] == MINI
    assert usage["cost"] == pytest.approx(
        (0.15 * usage["prompt_tokens"] + 0.6 * usage["completion_tokens"]) / 1e6
    )


def test_a_model_with_no_price_makes_the_cost_unknown(api, llm):
    body = short_job(llm, llm={"price": OWN}, target_llm={"base_url": llm.url, "model": "big"})

    found, job = estimate(api, body), api.run(body)

    assert found["cost"] is found["phases"]["holdout"]["cost"] is job["usage"]["cost"] is None
    assert found["phases"]["search"]["cost"] > 0
    assert "Unknown: a model has no price" in api.get(f"/v1/jobs/{job['id']}/report").text
    capped = api.post("/v1/jobs", json=body | {"budget": {"max_cost": 1}})
    assert refusal(capped, 422)["param"] == "target_llm.price"


def test_local_is_free_and_an_operators_endpoint_is_looked_up(tmp_path, llm):
    team = {"base_url": llm.url, "model": "gpt-4o-mini"}

    with running(home=tmp_path, endpoints={"team": team}) as service:
        local, named = (
            estimate(service.api, short_job(llm) | {"llm": {"endpoint": name}})
            for name in ("local", "team")
        )

    assert local["cost"] == 0
    assert named["spec"]["llm"]["price"] == MINI


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}}, 760),
        ({"prompt_cache_hit_tokens": 60}, 460),
        (
            {"prompt_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30},
            760,
        ),
    ],
    ids=["OpenAI", "DeepSeek", "left out of the prompt"],
)
def test_cached_tokens_have_their_own_price(api, llm, usage, cost):
    counts = {"prompt_tokens": 100, "completion_tokens": 2} | usage
    llm.behaviour = lambda r: Response(body=completion(r, learner(r)) | {"usage": counts})

    used = api.run(short_job(llm, llm={"price": OWN}))["usage"]

    assert used["prompt_tokens"] == 100 * used["calls"]
    assert used["cost"] == pytest.approx(used["calls"] * (cost + 2 * 30) / 1e6)

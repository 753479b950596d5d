"""Prompts with as many examples as a job may have."""

import random
import re

from casebook import Prompter
from casebook.prompting.compose import compose
from casebook.prompting.pool import Pool
from casebook.prompting.query import Query
from casebook.prompting.recipe import Recipe
from casebook.prompting.render import render
from casebook.prompting.turns import calling
from casebook.schemas.limits import SHOTS
from casebook.schemas.llm import LlmSpec
from casebook.schemas.task import Task
from tests.support.service import ok, refusal
from tests.support.tickets import job_body

WORDS = [f"{one}{other}" for one in "bcdfghjklm" for other in ("ane", "ilt", "ord", "ush", "ex")]
ROWS = [
    {"text": " ".join(random.Random(number).sample(WORDS, 4)), "label": "ab"[number % 2]}
    for number in range(SHOTS + 30)
]


def test_a_job_searches_serves_and_bundles_the_most_shots(api, client, run_job, upstream, tmp_path):
    changes = {"dataset": ROWS, "validation": 4, "budget": {"max_calls": 12}}
    job = run_job(**changes, search={"shots": SHOTS}, llm={"model": "gpt-5.6"})
    upstream.behaviour = lambda request: "a"

    client.chat.completions.create(model=job, messages=[{"role": "user", "content": "New"}])
    bundle = api.get(f"/v1/jobs/{job}/export", params={"format": "bundle"})
    (path := tmp_path / "job.zip").write_bytes(bundle.content)

    sent = upstream.requests[0].body["messages"]
    assert len(sent) == 1 + 2 * SHOTS + 1
    assert "prompt_cache_breakpoint" in sent[-3]["content"][0]
    assert Prompter.load(path).request("New")["messages"] == sent
    assert len(set(ok(api.get(f"/v1/jobs/{job}/result"))["subsets"][0]["rows"])) == SHOTS
    one_more = job_body(upstream, **changes, search={"shots": SHOTS + 1})
    assert str(SHOTS) in refusal(api.post("/v1/jobs/estimate", json=one_more), 422)["message"]


def test_as_many_examples_stay_as_fit_the_context():
    task = Task(instruction="Sort.", input_fields=["text"], answer_field="label")
    pool, recipe = Pool(task, ROWS), Recipe.fixed(range(SHOTS))
    lengths = [render(task, ROWS[SHOTS - n : SHOTS], ROWS[-1]).tokens for n in range(1, SHOTS + 1)]

    for room in [1, lengths[0], lengths[-1] - 1, lengths[-1], *range(50, 2500, 400)]:
        llm = LlmSpec(endpoint="local", context_tokens=room + 5, max_output_tokens=5)
        kept = sum(length <= room for length in lengths)
        assert compose(recipe, pool, Query(ROWS[-1]), llm).rows == tuple(range(SHOTS - kept, SHOTS))


def test_each_examples_tool_call_has_its_own_id_of_nine_characters():
    ids = {calling("", [("f", "{}")], n)[1]["tool_call_id"] for n in range(1, SHOTS + 1)}
    assert len(ids) == SHOTS
    assert all(re.fullmatch("[A-Za-z0-9]{9}", each) for each in ids)

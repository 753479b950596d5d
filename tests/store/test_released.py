"""What each release stored still opens, whole."""

import gzip
import json
import sqlite3
from collections import Counter
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from statistics import fmean

import psycopg
import pytest
from sqlalchemy import select

from app.store import tables
from tests.store.release import (
    FOLDER,
    MODEL_URL,
    OTHER_TEXTS,
    SCORER_URL,
    SETTINGS,
    TEXT,
    WEBHOOK_URL,
    read,
)
from tests.store.released_jobs import MODEL_KEY, SCORER_KEY, model, score
from tests.support.corrections import prompt_of, watch_embedding
from tests.support.mock_llm import MockLlm
from tests.support.receiver import Receiver
from tests.support.servers import wait_until
from tests.support.service import Api, Service, ok, running
from tests.support.tickets import ALL_ROWS, LABELS

PAUSED_JOBS = {"1": 1, "1-phases": 4, "2": 11}
"""By fixture. `1-phases` is format 1 too, with other generators, models and pauses."""
CONTINUED_TOO = {"generated working", "own prompt", "remote scorer", "odd labels raced"}
LATER_REPLIES = ("1-checkpoints", "1-recipes")
"""By job, what later commits answer about format 1, where its own fixtures hold no such reply.

Commit 3dde239 gave the checkpoints of `1`, and 8b1e9ad each recipe's prompts and exports.
"""

# The only ways in which a reply may differ from the one that its release gave.
RETIRED = {
    "result": ("generator", "routed_subsets", "generator_trials"),
    "holdout": ("verdict", "against", "rows_needed"),
    "task": ("version",),
}
"""Fields that 0.2.0 retired or redefined."""
OF_THE_OTHER_KIND = {
    "evaluate": ("search", "validation", "teacher_llm", "continue_from"),
    "optimize": ("evaluate", "against", "against_llm"),
}
"""Each kind of job has a `spec` of its own, without these."""
RECOMPUTED = ("alpha", "v_inv", "features", "top", "challengers")
"""A checkpoint's estimates follow today's priors, and so does the order that they give."""


def _drop(reply, names):
    for name in names:
        (reply or {}).pop(name, None)


def _drop_retired(result):
    """Also for a `json` export, which is a result with its task."""
    _drop(result, RETIRED["result"])
    _drop(result.get("holdout"), RETIRED["holdout"])
    _drop(result.get("task"), RETIRED["task"])


def _judge_again(result, job):
    """`level` must now rule out a loss of 5 points, and no advice favours a one-label prompt."""
    holdout = result.get("holdout")
    if not (holdout and holdout.get("advice")) or holdout["advice"]["outcome"] == "behind":
        return
    shots = job["spec"]["search"]["shots"]
    alike = {"zero-shot": "zero_shot", f"knn-pool-{shots}": "knn_pool"}
    served = alike.get(result["recipe"]["id"], result["recipe"]["id"])
    lows = [each["interval"][0] for name, each in holdout["baselines"].items() if name != served]
    recall = holdout["selected"]["recall"].values()
    if min(lows) <= -0.05 or sum(map(bool, recall)) == 1:
        holdout["advice"] = job["advice"] = {"outcome": "unclear"}
        del holdout["summary"]


def expected_calls(before, jobs):
    """A call for the job that an evaluation is against says so, and has that recipe's wording."""
    by_id = {each["job"]["id"]: each for each in jobs.values()}
    rival = by_id.get(before["job"]["spec"].get("against"))
    return [
        call | {"against": True, "wording": rival["result"]["recipe"]["wording"]}
        if call.get("wording") == "against"
        else call
        for call in before["calls"]
    ]


def expected_replies(before, jobs):
    """What `read` must still give for a job."""
    replies = deepcopy(before) | {"calls": expected_calls(before, jobs)}
    spec = replies["job"]["spec"]
    every_export = [replies.get("exports"), *replies.get("exports_by_recipe", {}).values()]
    for result in [replies.get("result", {}), *(each["json"] for each in every_export if each)]:
        _judge_again(result, replies["job"])
        _drop_retired(result)
    _drop(spec, OF_THE_OTHER_KIND["evaluate" if spec.get("evaluate") else "optimize"])
    _drop(spec["task"], RETIRED["task"])
    _drop(replies.get("checkpoint"), RECOMPUTED)
    # Format 1 has it beside the checkpoint, which holds it too.
    _drop(replies, ["round"])
    # A recipe that picks for each input was exported as its top subset, and is now refused.
    if "exports" in replies and replies["exports"]["json"].get("omission"):
        del replies["exports"]
    return replies


def assert_holds(new, old, where="the reply"):
    """A later release may add fields, and another processor may round otherwise."""
    if isinstance(old, dict):
        for name, value in old.items():
            assert name in (new or {}), f"{where} has no {name}: {str(new)[:300]}"
            assert_holds(new[name], value, f"{where}.{name}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for number, items in enumerate(zip(new, old, strict=True)):
            assert_holds(*items, f"{where}[{number}]")
    else:
        assert new == (pytest.approx(old, abs=1e-4) if isinstance(old, float) else old), where


def assert_none_repeats(calls):
    fields = ("split", "row", "sample", "judge", "wording", "against")
    keys = Counter((*map(call.get, fields), *call["subset"]) for call in calls)
    assert [key for key, count in keys.items() if count > 1] == []


@dataclass
class Released:
    """Today's service on an old database, and the replies that its release gave."""

    name: str
    service: Service
    api: Api
    llm: MockLlm
    scorer: MockLlm
    receiver: Receiver
    jobs: dict[str, dict]
    aliases: list[dict]
    webhook: list | None
    """The id and the message of the attempt that its release made."""

    def calls(self, job_id):
        return self.api.every(f"/v1/jobs/{job_id}/calls")


def _text_of(name):
    return gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes()).decode()


def _restore(sql, database_url, home):
    if database_url:
        with psycopg.connect(database_url) as connection:
            connection.execute(sql)
    else:
        with closing(sqlite3.connect(home / "casebook.db")) as connection:
            connection.executescript(sql)


def _add_later_replies(jobs):
    checkpoints, recipes = (json.loads(_text_of(name)) for name in LATER_REPLIES)
    for replies in jobs.values():
        job_id = replies["job"]["id"]
        replies |= recipes.get(job_id, {})
        if job_id in checkpoints:
            replies["checkpoint"] = checkpoints[job_id]


@pytest.fixture(
    scope="class",
    params=[f"{name}-{kind}" for name in PAUSED_JOBS for kind in ("sqlite", "postgres")],
)
def released(request, tmp_path_factory):
    """One for each class, so the tests that change jobs stand apart from those that read them."""
    name, kind = request.param.rsplit("-", 1)
    url = request.getfixturevalue("postgres").new_database() if kind == "postgres" else None
    home = tmp_path_factory.mktemp("released")
    with MockLlm(model) as llm, MockLlm(score) as scorer, Receiver() as receiver:
        text = _text_of(request.param).replace(MODEL_URL, llm.url).replace(SCORER_URL, scorer.url)
        jobs = json.loads(text.replace(WEBHOOK_URL, receiver.spec["url"]))
        _restore(jobs.pop("sql"), url, home)
        key, webhook = jobs.pop("key"), jobs.pop("webhook", None)
        aliases = jobs.pop("aliases", [{"name": "tickets", "job": jobs["finished"]["job"]["id"]}])
        _add_later_replies(jobs)
        with (
            running(home=home, database_url=url, **SETTINGS) as service,
            Api(service.url, key) as api,
        ):
            yield Released(name, service, api, llm, scorer, receiver, jobs, aliases, webhook)


class TestReading:
    def test_jobs_read_and_render_as_they_did(self, released, subtests):
        for name, before in released.jobs.items():
            with subtests.test(name):
                replies = read(released.api, before["job"]["id"])
                if top := (before.get("checkpoint") or {}).get("top"):
                    assert len(replies["checkpoint"]["top"]) == len(top)
                    assert top[0] in replies["checkpoint"]["top"]
                assert_holds(replies, expected_replies(before, released.jobs), name)

    def test_jobs_have_reports_and_are_listed(self, released):
        listed = released.api.get("/").text
        for name, before in released.jobs.items():
            job_id = before["job"]["id"]
            assert job_id in listed, name
            assert released.api.get(f"/v1/jobs/{job_id}/report").is_success, name

    def test_a_label_job_has_a_calibrated_classifier(self, released):
        rows = ALL_ROWS[200:240]
        body = {"inputs": [{"text": row["text"]} for row in rows], "recipe": "classifier"}
        path = f"/v1/jobs/{released.jobs['finished']['job']['id']}/predictions"

        found = ok(released.api.post(path, json=body))["predictions"]

        score = fmean(each["answer"] == row["label"] for each, row in zip(found, rows, strict=True))
        assert score > 0.6
        assert fmean(each["confidence"] for each in found) == pytest.approx(score, abs=0.2)

    def test_datasets_count_their_bytes(self, released):
        with released.service.context.db.reading() as connection:
            blocks = connection.scalars(select(tables.row_blocks.c.rows))
            counted = connection.scalars(select(tables.datasets.c.bytes))
            assert sum(counted) == sum(len(block.encode()) for block in blocks) > 0

    def test_aliases_serve_their_recipes_with_the_stored_key(self, released):
        by_id = {each["job"]["id"]: each for each in released.jobs.values()}
        # An alias with a recipe is now judged by that recipe's own score, so it may gain a warning.
        for alias in released.aliases:
            _drop(alias, ["warnings"] if alias.get("recipe") else [])
        assert_holds(released.api.every("/v1/aliases"), released.aliases)

        for alias in released.aliases:
            before, recipe = by_id[alias["job"]], alias.get("recipe")
            text = OTHER_TEXTS[0] if recipe else TEXT
            prompts = before["prompts_by_recipe"][recipe] if recipe else before["prompts"]
            body = {"model": alias["name"], "messages": [{"role": "user", "content": text}]}

            reply = ok(released.api.post("/v1/chat/completions", json=body))

            sent = released.llm.requests[-1]
            assert reply["choices"][0]["message"]["content"] in LABELS
            assert sent.body["messages"] == prompts["prompts"][0]["messages"], alias["name"]
            assert sent.headers["authorization"] == f"Bearer {MODEL_KEY}"

    def test_a_due_webhook_is_delivered_and_no_other(self, released):
        due = [released.webhook] if released.webhook else []
        received = released.receiver.received
        for _, message in due:
            judged = expected_replies(released.jobs["webhook due"], released.jobs)["job"]["advice"]
            message["data"]["advice"] = judged

        wait_until(lambda: len(received) >= len(due), what="the webhook")

        assert_holds(received, due)


class TestRunning:
    def test_paused_jobs_go_on_without_paying_again(self, released, subtests):
        jobs = released.jobs
        paused = [name for name, each in jobs.items() if each["job"]["status"] == "paused"]
        assert len(paused) == PAUSED_JOBS[released.name]

        for name in paused:
            with subtests.test(name), MockLlm(score) as moved:
                self.resume(released, jobs[name], moved)

    def resume(self, released, before, moved):
        """A job's scorer, if it has one, is now at the address of `moved`."""
        api, job_id = released.api, before["job"]["id"]
        has_scorer = bool(before["job"]["spec"].get("scorer"))
        change = {"scorer": {"url": f"{moved.url}/completions"}} if has_scorer else {}
        sent = len(released.llm.requests)

        ok(api.post(f"/v1/jobs/{job_id}/resume", json=change))
        job = api.wait(job_id)

        calls, kept = released.calls(job_id), len(before["calls"])
        assert_holds(calls[:kept], expected_calls(before, released.jobs))
        assert_none_repeats(calls)
        assert len(released.llm.requests) - sent + len(moved.requests) == len(calls) - kept > 0
        assert bool(moved.requests) == has_scorer
        assert job["usage"]["calls"] <= job["spec"]["budget"]["max_calls"]
        assert api.result(job_id)["holdout"]["advice"]["outcome"]

    def test_finished_jobs_can_be_continued_without_paying_again(self, released, subtests):
        before = released.jobs["finished"]

        job = self.continued(released, before)

        assert job["progress"]["round"] > before["job"]["progress"]["round"]
        for name in sorted(CONTINUED_TOO & released.jobs.keys()):
            with subtests.test(name):
                self.continued(released, released.jobs[name])
        assert all(each.headers["x-key"] == SCORER_KEY for each in released.scorer.requests)

    def test_a_revision_embeds_no_row_again_and_keeps_the_prompts(self, released, monkeypatch):
        api, before = released.api, released.jobs["finished"]["job"]
        rows = api.every(f"/v1/datasets/{before['spec']['dataset']}/rows")
        embedded = watch_embedding(monkeypatch)

        job = api.run({"revise": before["id"], "dataset": rows})

        # The first three may be embedded again, to check that the weights are still the same.
        assert set(embedded) <= {row["text"] for row in rows[:3]}
        for recipe in api.result(before["id"])["recipes"]:
            ids = before["id"], job["id"]
            old, new = (prompt_of(api, each, TEXT, recipe=recipe["id"]) for each in ids)
            assert new == old

    def continued(self, released, before):
        def sent():
            return len(released.llm.requests) + len(released.scorer.requests)

        sent_before, kept = sent(), len(before["calls"])

        job = released.api.run({"continue_from": before["job"]["id"], "budget": {"max_calls": 100}})

        calls = released.calls(job["id"])
        assert sum(call["inherited"] for call in calls) == kept
        assert sent() - sent_before == len(calls) - kept > 0
        assert_none_repeats(calls)
        return job

"""What the command says of a finished job: its cascade, its prompt, and how to use it."""

import re
import shlex

import pytest

from app.cli import result_views
from casebook import Client, Prompter
from casebook.schemas.result import Advice

pytestmark = pytest.mark.usefixtures("served")


@pytest.fixture
def job(shared_service, cascade_job):
    with Client(shared_service.url) as client:
        yield client.job(cascade_job["id"])


def offered(text):
    """The commands under "Use it", by their first word."""
    commands = [shlex.split(each) for each in re.findall(r"  casebook (.*)", text)]
    return {words[0]: words for words in commands}


def behind(result, rival, score, recipe):
    """The result, had this rival beaten its prompt."""
    holdout = result.holdout
    winning = holdout.baselines[rival].replace(score=score, recipe=recipe)
    advice = Advice(outcome="behind", rival=rival, gain=-0.3, interval=(-0.5, -0.1))
    cascade = holdout.cascade.replace(score=0.8)
    changes = {"baselines": holdout.baselines | {rival: winning}, "cascade": cascade}
    return result.replace(holdout=holdout.replace(advice=advice, **changes))


def test_a_cascade_is_shown_with_its_score_calls_and_cost(job):
    holdout = job.result.holdout
    cascade = holdout.cascade.replace(score=0.95, call_share=0.3, cost_per_1000=0.012)
    selected = holdout.selected.replace(score=0.9, cost_per_1000=None)
    priced = job.result.replace(holdout=holdout.replace(cascade=cascade, selected=selected))

    shown = " ".join(result_views.result(job, priced).split())

    assert "the cascade 95% 30% 0.0120 the chosen prompt alone 90% 100% 1,000 calls" in shown
    untested = result_views.result(job, job.result.replace(holdout=None))
    assert f"with a call for {job.result.cascade.call_share:.0%} of them" in untested


def test_both_prompts_are_named_if_the_cascade_asks_with_another(job):
    cascade, best = job.result.cascade.replace(recipe="zero-shot"), "knn-pool-5"
    result = job.result.replace(cascade=cascade, recipe=job.result.recipe_by_id(best))

    shown = result_views.result(job, result)

    assert "that goes to the model is shown no examples (recipe `zero-shot`)" in shown
    assert f"(recipe `{best}`)" in shown and "assistant:" not in shown


def test_a_retrieval_winner_is_shown_by_a_real_prompt(job):
    recipe = job.result.recipe_by_id("knn-pool-5")
    result = job.result.replace(recipe=recipe, cascade=None, why_no_cascade="It would not help.")

    shown = result_views.result(job, result)

    assert "There is no cascade. It would not help." in shown
    assert "Row " not in shown
    for turn in job.sample_prompt(recipe=recipe.id).messages[1:]:
        assert f"\n  {turn['role']}: {turn['content']}\n" in shown


@pytest.mark.parametrize(
    ("rival", "score", "recipe", "advised"),
    [
        ("zero_shot", 0.9, "zero-shot", "zero-shot"),
        ("zero_shot", 0.7, "zero-shot", "cascade"),
        ("random", 0.9, None, None),
    ],
)
def test_what_is_offered_is_what_the_advice_recommends(job, rival, score, recipe, advised):
    shown = result_views.result(job, behind(job.result, rival, score, recipe))

    assert {words[-1] for words in offered(shown).values()} == ({advised} if advised else set())
    assert ("Do not use this job: random examples did better" in shown) == (advised is None)


def test_the_offered_commands_run_as_shown(casebook, api, job, tmp_path, monkeypatch):
    commands = offered(casebook("show", job.id).out)
    monkeypatch.delenv("CASEBOOK_URL")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "inputs.csv").write_text("text\nWhere is my parcel?\n")

    for words in commands.values():
        assert (done := casebook(*words)).code == 0, done.err

    assert "Where is my parcel?,shipping," in (tmp_path / "answers.csv").read_text()
    assert api.delete("/v1/aliases/my-alias").is_success
    assert Prompter.load(tmp_path / f"{job.id}.casebook").answer("Hi", lambda _: "bug").confidence


def test_a_run_takes_its_max_loss_and_shows_the_examples_that_won(casebook, api, tickets, tiny):
    done = casebook("run", tickets, *tiny, "--max-loss", 0.02)

    job = api.job(done.out.split()[1].rstrip(":"))
    assert job["spec"]["search"]["max_loss"] == 0.02
    for exemplar in api.result(job["id"])["subsets"][0]["exemplars"]:
        assert f"text: {exemplar['text']}\n    label: {exemplar['label']}" in done.out


def test_suspect_rows_are_shown_with_their_suggested_labels(job):
    earlier = job.result.replace(suspect_rows=[41, 7], suggested_labels=[])
    result = earlier.replace(suggested_labels=["billing", "shipping"])

    shown = result_views.result(job, result)

    assert re.search(r"--exclude: 41,7\.\s+Row +Suggested label\s+41 +billing\s+7 +shipping", shown)
    assert "41,7" in (shown := result_views.result(job, earlier)) and "Suggested" not in shown

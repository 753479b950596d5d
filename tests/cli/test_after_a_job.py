import csv
import json

import pytest

from app.cli import result_views
from casebook import Client, Prompter
from tests.support import models
from tests.support.mock_llm import MockLlm, error
from tests.support.receiver import Receiver
from tests.support.tickets import ALL_ROWS, LABELS, job_body, label_of, learner, shown

pytestmark = pytest.mark.usefixtures("served")

NEW = ALL_ROWS[200:240]


@pytest.fixture
def new_rows(tmp_path):
    with (tmp_path / "new.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["text", "label"], *(row.values() for row in NEW)])
    return tmp_path / "new.csv"


@pytest.fixture(scope="module")
def module_llm():
    with MockLlm(learner) as mock:
        yield mock


@pytest.fixture
def llm(module_llm):
    """The model of `job`, as good as new."""
    module_llm.behaviour = learner
    module_llm.requests.clear()
    return module_llm


@pytest.fixture(scope="module")
def job(api, dataset, module_llm):
    small = {"holdout": 5, "budget": {"max_calls": 60}, "search": {"generator": "knn-pool"}}
    return api.run(job_body(module_llm, dataset=dataset, **small))


def test_a_job_takes_its_name_generator_and_seed_from_flags(casebook, tickets, tiny):
    flags = "--name", "Première \u202e", "--generator", "knn-pool", "--seed", 7, "--json"
    job = casebook("run", tickets, *tiny, *flags).json

    assert (job["result"]["recipe"]["generator"], job["spec"]["search"]["seed"]) == ("knn-pool", 7)
    listed = casebook("jobs", "PREMIÈRE").out
    assert job["name"] == "Première \u202e"
    assert f"{job['id']} " in listed
    assert "Première \\u202e" in listed


def test_eval_can_turn_the_group_field_off(casebook, job, new_rows):
    scored = casebook("eval", job["id"], new_rows, "--group-field", "", "--json").json

    assert scored["spec"]["task"]["group_field"] == ""


def test_eval_fails_a_run_when_the_score_drops(casebook, job, llm, new_rows):
    llm.behaviour = label_of
    passed = casebook("eval", job["id"], new_rows, "--min-score", 0.8)
    assert (passed.code, len(llm.requests)) == (0, 40)
    assert "scored 100% on 40 rows" in passed.out

    first_half = {row["text"] for row in NEW[:20]}
    with MockLlm(
        lambda request: label_of(request) if shown(request)[1] in first_half else "?"
    ) as worse:
        moved = job["id"], new_rows, "--base-url", worse.url, "--model", "mock"
        under = casebook("eval", *moved, "--min-score", 0.8, "--json")
        behind = casebook("eval", *moved, "--against", job["id"])
        assert casebook("eval", *moved, "--min-score", 0.5).code == 0
    assert (under.code, under.json["result"]["holdout"]["selected"]["score"]) == (3, 0.5)
    assert (behind.code, f"behind {job['id']}" in behind.out) == (3, True)


@pytest.mark.parametrize(("wrong", "code"), [(2, 0), (3, 3)])
def test_eval_fails_on_unclear_advice_if_it_lost_over_five_points(
    casebook, job, llm, new_rows, wrong, code
):
    llm.behaviour, missed = label_of, {row["text"] for row in NEW[:wrong]}
    with MockLlm(lambda r: "?" if shown(r)[1] in missed else label_of(r)) as worse:
        moved = "--base-url", worse.url, "--model", "mock", "--against", job["id"], "--json"
        done = casebook("eval", job["id"], new_rows, *moved)

    assert (done.json["advice"]["outcome"], done.code) == ("unclear", code)


def test_eval_passes_nothing_that_it_could_not_score(casebook, job, llm, new_rows, tmp_path):
    blocked = {row["text"] for row in NEW[34:]}
    down = error(503, "Overloaded")
    llm.behaviour = lambda request: down if shown(request)[1] in blocked else label_of(request)
    partial = casebook("eval", job["id"], new_rows, "--min-score", 0.8)
    assert (partial.code, "Only 34 of the 40 rows" in partial.err) == (1, True)

    (tmp_path / "bare.csv").write_text("text,team\nHello,billing\n")
    assert "no field 'label'" in casebook("eval", job["id"], tmp_path / "bare.csv").refusal
    assert "0 to 1" in casebook("eval", job["id"], new_rows, "--min-score", 80).refusal


def test_the_default_export_is_a_bundle(casebook, job, tmp_path):
    assert casebook("export", job["id"], "-o", tmp_path / "a.casebook").code == 0
    served = casebook("prompt", job["id"], "Hello", "--json").json
    assert Prompter.load(tmp_path / "a.casebook").messages("Hello") == served["messages"]
    assert "cannot be written" in casebook("export", job["id"], "-o", tmp_path / "no/a").refusal
    assert casebook("export", job["id"], "--json").code == 2


def test_another_format_points_to_the_bundle_for_a_recipe_that_it_cannot_hold(casebook, job):
    assert "bundle" in casebook("export", job["id"], "--format", "dspy").err


def test_a_result_with_no_subsets_is_shown_without_examples(job, shared_service):
    with Client(shared_service.url) as client:
        read = client.job(job["id"])
        shown = result_views.result(read, read.result.model_copy(update={"subsets": []}))
        bare = read.result.model_copy(update={"subsets": [], "holdout": None})
        unscored = result_views.result(read, bare)

    assert "(recipe `knn-pool-" in shown and "Row " not in shown
    assert unscored.startswith("There is no advice.")


def test_the_embedded_service_sends_a_webhook_before_it_leaves(
    casebook, tickets, tiny, tmp_path, monkeypatch
):
    monkeypatch.delenv("CASEBOOK_URL")
    with Receiver() as receiver:
        (tmp_path / "job.json").write_text(json.dumps({"webhook": receiver.spec}))
        assert casebook("run", tickets, *tiny, "--job", tmp_path / "job.json").code == 0
        assert [message["type"] for _, message in receiver.received] == ["job.succeeded"]


def test_eval_with_several_models_ends_in_one_table(casebook, api, job, llm, monkeypatch):
    llm.behaviour, rows = models.by_name, api.upload(models.NEW)
    flags = [part for name in ("good", "mock", "retired") for part in ("--model", name)]
    monkeypatch.setenv("CASEBOOK_LLM_API_KEY", "sk-from-the-shell")

    done = casebook("eval", job["id"], rows, *flags)

    heading, own, good, retired = (line.split() for line in done.out.splitlines()[-4:])
    assert (done.code, heading[:3]) == (0, ["Model", "Score", "Gain,"])
    assert own[:2] == ["mock", f"{models.score_of('mock'):.1%}"]
    assert good[:3] == ["good", "100.0%", f"{100 - 100 * models.score_of('mock'):+.1f}"]
    assert (retired[:2], "does not exist" in done.out) == (["retired", "none"], True)
    assert models.requests_to(llm)["mock"] == len(models.NEW)
    assert llm.requests[-1].headers["authorization"] == "Bearer sk-from-the-shell"


def test_eval_shows_its_table_while_a_model_waits_for_its_key(casebook, api, job, llm, monkeypatch):
    def guarded(request):
        if request.body["model"] == "mock":
            return error(404, "The model was retired")
        is_let_in = request.body["model"] == "poor" or "authorization" in request.headers
        return models.by_name(request) if is_let_in else error(401, "No key")

    llm.behaviour = guarded
    flags = "--model", "poor", "--model", "good"
    paused = casebook("eval", job["id"], api.upload(models.NEW), *flags)
    command = paused.err.split("CASEBOOK_LLM_API_KEY=... casebook ")[-1].split()
    monkeypatch.setenv("CASEBOOK_LLM_API_KEY", "sk-new")

    resumed = casebook(*command)

    assert (paused.code, f"{models.score_of('poor'):.1%}" in paused.out) == (1, True)
    assert (resumed.code, resumed.out.splitlines()[-1].split()[:2]) == (0, ["good", "100.0%"])


def test_min_score_applies_to_the_cascade_too(casebook, api, cascade_job, cascade_llm, monkeypatch):
    monkeypatch.setattr(cascade_llm, "behaviour", lambda request: LABELS[0])
    # The model is right on each of these, and the classifier, where it is sure, is not.
    rows = api.upload([row | {"label": LABELS[0]} for row in models.NEW])

    done = casebook("eval", cascade_job["id"], rows, "--min-score", 0.9)

    assert (done.code, "The prompt scored 100%" in done.out) == (3, True)
    assert "Failed: the cascade's score" in done.err

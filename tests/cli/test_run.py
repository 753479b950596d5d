import json

import pytest

from tests.support.mock_llm import error
from tests.support.tickets import ALL_ROWS, ROWS, learner

pytestmark = pytest.mark.usefixtures("served")


def write(file, document):
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(document))
    return file


def test_a_file_and_a_model_are_all_that_a_first_job_needs(casebook, api, llm, tmp_path):
    file = write(tmp_path / "rows.json", ROWS[:24])

    done = casebook("run", file, "--base-url", llm.url, "--model", "mock", "--try", "Refund me")

    assert done.code == 0, done.err
    result = api.result(done.out.split()[1].rstrip(":"))
    assert f"(recipe `{result['recipe']['id']}`)" in done.out
    assert result["holdout"]["summary"] in done.out
    assert done.out.endswith("user: Refund me\n")
    # So small a file gets 4 calls for each row, beside the 32 for its holdout.
    assert "at most 128" in done.err
    assert " of 128 calls" in done.err


def test_json_is_the_job_with_its_result_and_prompts(casebook, api, tickets, tiny):
    job = casebook("run", tickets, *tiny, "--json", "--try", "a", "--try", "b").json

    assert job.pop("result") == api.result(job["id"])
    assert [prompt["messages"][-1]["content"] for prompt in job.pop("prompts")] == ["a", "b"]
    assert job == api.job(job["id"])


def test_a_file_in_another_encoding_needs_its_name(casebook, tickets, short):
    tickets.write_text(tickets.read_text() + "我的包裹在哪里,shipping\n", encoding="gbk")

    assert "--encoding" in casebook("run", tickets, *short, "--estimate").err
    assert casebook("run", tickets, *short, "--estimate", "--encoding", "gbk").code == 0


def test_an_estimate_calls_no_model_and_leaves_nothing(casebook, api, llm, tickets, short):
    before = api.every("/v1/datasets"), len(api.every("/v1/jobs"))

    done = casebook("run", tickets, *short, "--estimate")

    assert "at most 60: 16 search, 24 generator, 20 holdout" in done.out
    assert (
        "Warning: There are too few calls"
        in casebook("run", tickets, *short, "--max-calls", "36", "--estimate").out
    )
    assert (api.every("/v1/datasets"), len(api.every("/v1/jobs"))) == before
    assert llm.requests == []


def test_with_no_model_named_the_local_one_is_used(casebook, tickets):
    done = casebook("run", tickets, "--estimate", "--json")

    assert done.json["spec"]["llm"]["endpoint"] == "local"
    assert "`local`" in done.err


def test_a_job_file_takes_paths_ids_and_rows(casebook, dataset, tmp_path):
    write(tmp_path / "jobs" / "rows.json", ALL_ROWS[200:220])
    body = {"dataset": dataset, "validation": "rows.json", "holdout": ALL_ROWS[300:307]}

    done = casebook("run", write(tmp_path / "jobs" / "job.json", body), "--estimate", "--json")

    assert done.json["rows"] == {"pool": len(ROWS), "validation": 20, "holdout": 7}


def test_a_job_file_without_data_is_pointed_to_its_flag(casebook, tmp_path):
    job = write(tmp_path / "job.json", {"llm": {"endpoint": "local"}})

    assert "--job" in casebook("run", job).refusal


@pytest.mark.parametrize("document", [ROWS, {"dataset": "tickets", "data": ROWS}])
def test_json_rows_are_data_and_not_a_job(casebook, tmp_path, document):
    done = casebook("run", write(tmp_path / "rows.json", document), "--estimate", "--json")

    assert sum(done.json["rows"].values()) == len(ROWS)


def test_flags_override_a_job_file(casebook, llm, tmp_path):
    rows = [row | {"why": "Plain.", "from": "web"} for row in ROWS]
    job = {
        "dataset": "replaced.csv",
        "task": {"instruction": "Old.", "samples": 2},
        "llm": {"endpoint": "local", "max_output_tokens": 4},
        "search": {"shots": 5, "seed": 7},
    }
    flags = "--model m --concurrency 2 --instruction New. --input-field text --input-field from "
    flags += "--answer-field label --rationale-field why --metric token_f1 --format text "
    flags += "--shots 3 --max-calls 500 --validation 30 --holdout 0 --estimate --json"
    files = write(tmp_path / "rows.json", rows), "--job", write(tmp_path / "job.json", job)

    spec = casebook("run", *files, "--base-url", llm.url, *flags.split()).json["spec"]

    expected = {
        "task": {"instruction": "New.", "samples": 2, "input_fields": ["text", "from"]}
        | {"answer_field": "label", "rationale_field": "why", "metric": "token_f1"}
        | {"format": "text"},
        "llm": {"endpoint": None, "base_url": llm.url, "model": "m", "concurrency": 2}
        | {"max_output_tokens": None},
        "search": {"shots": 3, "seed": 7},
        "budget": {"max_calls": 500},
    }
    assert {
        part: {name: spec[part][name] for name in expected[part]} for part in expected
    } == expected
    assert (spec["validation"], spec["holdout"]) == (30, 0)


def test_a_job_file_continues_a_job_on_its_own_model(casebook, tickets, tiny, llm, tmp_path):
    first = casebook("run", tickets, *tiny, "--json").json
    more = write(tmp_path / "more.json", {"continue_from": first["id"]})

    second = casebook("run", more, "--max-calls", 30, "--json").json

    assert second["spec"]["llm"] == first["spec"]["llm"]
    assert len(llm.requests) == first["usage"]["calls"] + second["usage"]["calls"]


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        (["--answer-field", "nope"], "--answer-field"),
        (["--max-calls", 3], "--max-calls"),
        (["--metric", "bleu"], "token_f1"),
        (["--model", "m"], "--base-url"),
        (["--instruction", "\udcff"], "surrogate"),
        (["--holdout", "absent.csv"], "absent.csv cannot be read: No such file"),
        (["--job", "."], "Is a directory"),
    ],
)
def test_a_bad_flag_is_named_and_leaves_no_dataset(casebook, api, tickets, flags, told):
    before = api.every("/v1/datasets")

    assert told in casebook("run", tickets, *flags).refusal
    assert api.every("/v1/datasets") == before


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ('{"llm": ', "not valid JSON"),
        ("[]", "must hold a JSON object"),
        ('{"llm": "local"}', "`llm` in"),
        ('{"serach": {}}', "`serach` is not a known field"),
        ('{"metric": "exact"}', "`metric` is not a known field"),
        ('{"budget": {"max_cost": NaN}}', "`budget`"),
    ],
)
def test_a_bad_job_file_is_refused(casebook, tickets, tmp_path, text, told):
    (tmp_path / "job.json").write_text(text)

    assert told in casebook("run", tickets, "--job", tmp_path / "job.json").refusal


def test_a_file_that_is_broken_or_too_large_is_named(casebook, tmp_path):
    file = tmp_path / "rows.jsonl"
    file.write_text('{"text": "a"}\n{"text": \n')
    assert str(file) in casebook("run", file).refusal

    with file.open("wb") as opened:
        opened.truncate(257 * 2**20)
    assert "larger than 256 MB" in casebook("run", file).refusal


def test_a_bad_input_to_try_is_refused_before_any_call(casebook, llm, tickets, short, tmp_path):
    file = write(tmp_path / "rows.json", [row | {"from": "web"} for row in ROWS])
    fields = "--input-field", "text", "--input-field", "from"

    assert "JSON object" in casebook("run", file, *short, *fields, "--try", "plain").refusal
    assert "'from'" in casebook("run", file, *short, *fields, "--try", '{"text": "a"}').refusal
    assert llm.requests == []


def test_a_failed_job_gives_the_endpoints_reason(casebook, llm, tickets, tiny):
    llm.behaviour = lambda request: error(404, "The model `mock` does not exist")

    done = casebook("run", tickets, *tiny, "--json")

    assert (done.code, done.json["status"], done.json["result"]) == (1, "failed", None)
    assert "The model `mock` does not exist" in done.err


def test_a_job_paused_for_its_key_resumes_with_a_new_one(casebook, llm, tickets, tiny, monkeypatch):
    llm.behaviour = lambda request: (
        learner(request) if request.headers["authorization"] == "Bearer right" else error(401, "No")
    )
    monkeypatch.setenv("CASEBOOK_LLM_API_KEY", "wrong")
    paused = casebook("run", tickets, *tiny, "--json")
    job_id = paused.json["id"]
    assert paused.code == 1
    assert f"casebook resume {job_id} --new-key" in paused.err

    monkeypatch.setenv("CASEBOOK_LLM_API_KEY", "right")
    assert casebook("resume", job_id).code == 1
    resumed = casebook("resume", job_id, "--new-key", "--max-calls", 70, "--json")

    assert (resumed.code, resumed.json["spec"]["budget"]["max_calls"]) == (0, 70)


def test_text_stays_text(casebook, llm, tmp_path):
    odd = "[bold]x[/] :smile: \x1b[2J\x9b"
    rows = [{"text": f"{odd} {number}", "label": "ab"[number % 2]} for number in range(30)]
    llm.behaviour = lambda request: "a"
    flags = "--base-url", llm.url, "--model", odd, "--holdout", 0, "--max-calls", 20
    flags += "--generator", "best"

    done = casebook("run", write(tmp_path / "rows.json", rows), *flags, "--try", odd)
    shown = casebook("show", done.out.split()[1].rstrip(":"), "--json")

    spelled = "[bold]x[/] :smile: \\u001b[2J\\u009b"
    assert f"text: {spelled}" in done.out
    assert f"user: {spelled}\n" in done.out
    assert spelled in done.err
    assert not {"\x1b", "\x9b"} & set(done.out + done.err + shown.out + casebook("jobs").out)
    assert shown.json["result"]["subsets"][0]["exemplars"][0] in rows


def test_the_context_size_is_a_flag(casebook, tickets, short):
    planned = casebook("run", tickets, *short, "--context-tokens", 4096, "--estimate", "--json")
    assert planned.json["spec"]["llm"]["context_tokens"] == 4096

import json

from benchmarks import live
from benchmarks.stored_replies import stored_replies
from tests.support.mock_llm import MockLlm
from tests.support.tickets import ALL_ROWS, label_of


def test_each_method_is_scored_on_unseen_rows_and_a_rerun_is_free(api, tmp_path, monkeypatch):
    for name, value in {"JOB_ROWS": 60, "TEST_ROWS": 10, "CALLS": 70}.items():
        monkeypatch.setattr(live, name, value)
    (file := tmp_path / "tickets.jsonl").write_text("\n".join(map(json.dumps, ALL_ROWS)))

    with MockLlm(label_of) as llm, stored_replies(llm.url, tmp_path / "replies", 32) as url:
        spec = {"base_url": url, "model": "mock"}
        *_, found = live.measure(api, spec, file)
        calls = len(llm.requests)
        *_, again = live.measure(api, spec, file)

    # A job with nothing to choose checks the model with one call, on a row at random.
    assert len(llm.requests) <= calls + 1
    assert again["methods"] == found["methods"]
    table = live.table("tickets", found)
    assert "| Plain KNN | 10 | 100.0% | 100% |  |" in table
    assert "| Best prompt | 10 | 100.0% | 100% | +0.0 (" in table
    assert not any(each["reply"] for each in found["methods"]["Classifier"])

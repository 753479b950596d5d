"""`suspect_rows`, `suggested_labels` and `search.exclude`."""

import pytest

from tests.support.service import ok, refusal
from tests.support.tickets import ALL_ROWS, LABELS, job_body, short_job

SWAPPED = set(range(3, len(ALL_ROWS), 10))
NOISY = [
    row | {"label": LABELS[LABELS.index(row["label"]) - 1 - number % 3]}
    if number in SWAPPED
    else row
    for number, row in enumerate(ALL_ROWS)
]


def rows_of(api, job, split):
    calls = api.every(f"/v1/jobs/{job['id']}/calls")
    return {call["row"] for call in calls if call["split"] == split}


def test_swapped_labels_are_listed_and_once_excluded_are_never_shown(api, llm):
    body = short_job(llm, dataset=api.upload(NOISY), validation=None, budget={"max_calls": 60})

    first = api.run(body)

    suspects = api.result(first["id"])["suspect_rows"]
    found = len(SWAPPED.intersection(suspects))
    assert found >= 0.7 * len(suspects) and found >= 0.7 * len(SWAPPED)
    suggested = dict(zip(suspects, api.result(first["id"])["suggested_labels"], strict=True))
    assert all(label != NOISY[row]["label"] for row, label in suggested.items())
    assert sum(suggested.get(row) == ALL_ROWS[row]["label"] for row in SWAPPED) >= 0.8 * found
    assert "suspect_labels" in {warning["code"] for warning in first["warnings"]}
    report = api.get(f"/v1/jobs/{first['id']}/report").text
    assert "Labels to check" in report
    assert f"Row {suspects[0]}. Suggested: {suggested[suspects[0]]}" in report

    second = api.run(body | {"search": {"exclude": suspects}})

    path = f"/v1/jobs/{second['id']}"
    inputs = [{"text": NOISY[row]["text"]} for row in suspects]
    served = ok(api.post(f"{path}/prompts", json={"inputs": inputs, "generator": "knn-pool"}))
    subsets = [call["subset"] for call in api.every(f"{path}/calls")]
    subsets += [prompt["rows"] for prompt in served["prompts"]]
    assert not set(suspects).intersection(row for subset in subsets for row in subset)
    assert rows_of(api, second, "holdout") == rows_of(api, first, "holdout")


def test_right_labels_raise_no_warning(api, whole_dataset, llm):
    job = api.run(short_job(llm, dataset=whole_dataset))

    assert len(api.result(job["id"])["suspect_rows"]) <= 5
    assert "suspect_labels" not in {warning["code"] for warning in job["warnings"]}


@pytest.mark.parametrize(
    ("search", "code"),
    [
        ({"exclude": [120]}, "row_out_of_range"),
        ({"exclude": [-1]}, "row_out_of_range"),
        ({"exclude": [2], "current": [1, 2]}, "excluded_exemplar"),
        ({"exclude": list(range(120))}, "too_few_rows"),
    ],
)
def test_a_bad_exclusion_is_refused(api, dataset, llm, search, code):
    body = job_body(llm, dataset=dataset, search=search)

    assert refusal(api.post("/v1/jobs", json=body), 422)["code"] == code

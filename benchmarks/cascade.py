"""The cascade on hosted models' recorded answers, through the service with default settings.

    python -m benchmarks.cascade RECORDINGS --data DIR

RECORDINGS is a folder of the files that recordings.py describes. A job gets the first rows of one,
and the rest are scored through /predictions. What each gave is kept in the data folder, so a run
can be stopped, and a rerun only prints the table.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean

import numpy as np

from app.evaluation.intervals import gain_interval
from benchmarks.recordings import Recording, Replay
from benchmarks.rig import service
from casebook.schemas.limits import PROMPT_INPUTS
from tests.support.service import Api, ok

OTHER_ROWS, BINS = 50, 5
COLUMNS = {
    "Model": "{:.1%}",
    "Classifier": "{:.1%}",
    "Cascade": "{:.1%}",
    "Lead over the better (95% interval)": "{0[0]:+.1f} ({0[1]:+.1f} to {0[2]:+.1f})",
    "Inputs that cost a call": "{:.0%}",
    "The job's calls": "{:.0f}",
    "Calibration error": "{:.3f}",
    "The classifier's": "{:.3f}",
    "Other tasks' inputs sent to the model": "{:.1%}",
}


def other_tasks_rows(recording: Recording, every: list[Recording]) -> list[dict]:
    """Some test rows of each other task. Two recordings of the same inputs are one task."""
    by_task = {each.test[0]["text"]: each.test[:OTHER_ROWS] for each in every}
    del by_task[recording.test[0]["text"]]
    return [row for rows in by_task.values() for row in rows]


def measure(api: Api, recording: Recording, others: list[dict]) -> dict:
    """Runs a job, and gives its result and its predictions."""
    with Replay([*others, *recording.known, *recording.test]) as llm:
        dataset = [{"text": row["text"], "label": row["label"]} for row in recording.known]
        body = {"dataset": dataset, "llm": {"base_url": llm.url, "model": "replay"}}
        job = ok(api.post("/v1/jobs", json=body, timeout=None))
        while job["status"] in ("queued", "running"):
            job = ok(api.get(f"/v1/jobs/{job['id']}", params={"wait": 60}, timeout=None))
        if job["status"] != "succeeded":
            raise RuntimeError(f"The job is {job['status']}: {job['error']}")
        return {
            "job": job,
            "result": api.result(job["id"]),
            "classifier": _predictions(api, job, recording.test, "classifier"),
            "cascade": _predictions(api, job, recording.test),
            "others": _predictions(api, job, others),
        }


def _predictions(api: Api, job: dict, rows: list[dict], recipe: str | None = None) -> list[dict]:
    found, path = [], f"/v1/jobs/{job['id']}/predictions"
    for start in range(0, len(rows), PROMPT_INPUTS):
        inputs = [{"text": row["text"]} for row in rows[start : start + PROMPT_INPUTS]]
        reply = api.post(path, json={"inputs": inputs, "recipe": recipe}, timeout=None)
        found += ok(reply)["predictions"]
    # A failed call is not a wrong answer.
    if failed := [each["error"] for each in found if each["error"]]:
        raise RuntimeError(f"{len(failed)} rows got no answer: {failed[0]}")
    return found


def calibration_error(confidences: list[float], right: list[float]) -> float:
    """The mean gap between confidence and accuracy, over bins of equal width, by their rows."""
    bins = np.minimum(np.multiply(confidences, BINS).astype(int), BINS - 1)
    return float(np.abs(np.bincount(bins, np.subtract(confidences, right))).sum() / len(right))


def lead(ours: list[float], *rivals: list[float]) -> tuple[float, float, float]:
    """In points over the best rival, with the ends of its paired interval."""
    best = max(rivals, key=fmean)
    low, high = gain_interval(ours, best)
    return 100 * (fmean(ours) - fmean(best)), 100 * low, 100 * high


def mean_lead(leads: list[tuple[float, float, float]]) -> tuple[float, float, float]:
    """Its interval takes the recordings as independent."""
    gains, lows, highs = np.array(leads).T
    half = np.linalg.norm((highs - lows) / 2) / len(leads)
    return gains.mean(), gains.mean() - half, gains.mean() + half


def figures(recording: Recording, found: dict) -> list:
    """A value for each of the `COLUMNS`."""
    model = recording.right(recording.model_answers)
    right = {
        way: recording.right([each["answer"] for each in found[way]])
        for way in ("cascade", "classifier")
    }
    return [
        fmean(model),
        fmean(right["classifier"]),
        fmean(right["cascade"]),
        lead(right["cascade"], model, right["classifier"]),
        _call_share(found["cascade"]),
        found["job"]["usage"]["calls"],
        *(calibration_error([e["confidence"] for e in found[way]], right[way]) for way in right),
        _call_share(found["others"]) if found["others"] else np.nan,
    ]


def _call_share(predictions: list[dict]) -> float:
    return fmean(each["source"] != "classifier" for each in predictions)


def table(by_name: dict[str, list]) -> str:
    means = [
        mean_lead(column) if isinstance(column[0], tuple) else fmean(column)
        for column in zip(*by_name.values(), strict=True)
    ]
    lines = [["", *COLUMNS], ["---"] * (len(COLUMNS) + 1)]
    for name, values in (by_name | {"Mean": means}).items():
        lines.append([name, *map(str.format, COLUMNS.values(), values)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--data", type=Path, required=True, help="for jobs and predictions")
    parser.add_argument("--only", nargs="+", help="the names of some recordings")
    args = parser.parse_args()
    every = [Recording.read(file) for file in sorted(args.recordings.glob("*.jsonl"))]
    chosen = [each for each in every if not args.only or each.name in args.only]
    if not chosen:
        parser.error(f"{args.recordings} has no such recording")
    args.data.mkdir(parents=True, exist_ok=True)
    by_name = {}
    for recording in chosen:
        file = args.data / f"{recording.name}.json"
        if not file.exists():
            with service(celery=False) as cluster:
                found = measure(cluster.api, recording, other_tasks_rows(recording, every))
            file.write_text(json.dumps(found))
        found = json.loads(file.read_text())
        by_name[recording.name] = figures(recording, found)
        if why := found["result"]["why_no_cascade"]:
            print(f"{recording.name} has no cascade, so its best prompt answers. {why}\n")
    print(table(by_name))


if __name__ == "__main__":
    main()

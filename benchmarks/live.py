"""Real jobs on a real model: the cascade, the best prompt, plain KNN and the classifier.

    python -m benchmarks.live --base-url URL --model NAME --data DIR hwu64.jsonl trec.jsonl

A file is JSON Lines of `text` and `label`. A job gets its first 700 rows, and each method is scored
through /predictions on the next 200. Replies and scores are kept in the data folder, so a run can
be stopped, and a rerun is free.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean

import httpx

from app.evaluation.intervals import gain_interval
from benchmarks.rig import service
from benchmarks.stored_replies import stored_replies
from tests.support.service import ok

JOB_ROWS, TEST_ROWS, CALLS = 700, 200, 400
KNN = "Plain KNN"
INSTRUCTIONS = {
    "hwu64": "Classify the request to a home assistant by its intent.",
    "trec": "Classify the question by the kind of answer that it asks for.",
}


def measure(api: httpx.Client, llm: dict, file: Path, only_knn: bool) -> dict:
    """What the job found, and each method's predictions with whether they are right."""
    rows = [json.loads(line) for line in file.read_bytes().splitlines()]
    known, test = rows[:JOB_ROWS], rows[JOB_ROWS : JOB_ROWS + TEST_ROWS]
    body = {
        "dataset": known,
        "task": {"instruction": INSTRUCTIONS.get(file.stem)},
        "llm": llm,
        "holdout": 0,
        "budget": {"max_calls": CALLS},
    }
    knn, _ = _finished(api, body | {"search": {"generator": "knn-pool"}})
    found = {"methods": {KNN: _predictions(api, knn, test, None)}}
    if only_knn:
        return found
    job, result = _finished(api, body)
    methods = {
        "Classifier": "classifier",
        "Cascade": "cascade" if result["cascade"] else None,
        "Best prompt": result["recipe"]["id"],
    }
    for name, recipe in methods.items():
        found["methods"][name] = _predictions(api, job, test, recipe)
    return found | {"job": job, "result": result}


def table(name: str, found: dict) -> str:
    lines = [f"### {name}", ""]
    if result := found.get("result"):
        asks = result["cascade"]["recipe"] if result["cascade"] else result["why_no_cascade"]
        calls, best = found["job"]["usage"]["calls"], result["recipe"]["id"]
        lines += [f"{calls} calls. Best prompt: {best}. Cascade: {asks}.", ""]
    lines += [
        "| Method | Score | Calls | Lead over plain KNN (95% interval) |",
        "|---|---|---|---|",
    ]
    knn = [each["right"] for each in found["methods"][KNN]]
    for method, predictions in found["methods"].items():
        scores = [each["right"] for each in predictions]
        calls = fmean(each["reply"] is not None for each in predictions)
        low, high = gain_interval(scores, knn)
        lead = f"{100 * (fmean(scores) - fmean(knn)):+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"
        lines.append(
            f"| {method} | {fmean(scores):.1%} | {calls:.0%} | {'' if method == KNN else lead} |"
        )
    return "\n".join([*lines, ""])


def _finished(api: httpx.Client, body: dict) -> tuple[dict, dict]:
    job = ok(api.post("/v1/jobs", json=body))
    while job["status"] in ("queued", "running"):
        job = ok(api.get(f"/v1/jobs/{job['id']}", params={"wait": 60}, timeout=None))
    if job["status"] != "succeeded":
        raise RuntimeError(f"The job is {job['status']}: {job['error']}")
    return job, ok(api.get(f"/v1/jobs/{job['id']}/result"))


def _predictions(api: httpx.Client, job: dict, test: list[dict], recipe: str | None) -> list[dict]:
    body = {"inputs": [{"text": row["text"]} for row in test], "recipe": recipe}
    found = ok(api.post(f"/v1/jobs/{job['id']}/predictions", json=body, timeout=None))
    # A failed call is not a wrong answer.
    if failed := [each["error"] for each in found["predictions"] if each["error"]]:
        raise RuntimeError(f"{len(failed)} test rows got no answer: {failed[0]}")
    pairs = zip(found["predictions"], test, strict=True)
    return [each | {"right": float(each["answer"] == row["label"])} for each, row in pairs]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--base-url", required=True, help="of an OpenAI-compatible server")
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", type=Path, required=True, help="for replies and scores")
    parser.add_argument("--only-knn", action="store_true", help="score only the yardstick")
    args = parser.parse_args(arguments)
    with stored_replies(args.base_url, args.data / "replies") as url, service(celery=False) as rig:
        llm = {"base_url": url, "model": args.model, "concurrency": 2, "timeout": 3600}
        for file in args.files:
            found = measure(rig.api, llm, file, args.only_knn)
            (args.data / f"{file.stem}.json").write_text(json.dumps(found))
            print(table(file.stem, found), flush=True)


if __name__ == "__main__":
    main()

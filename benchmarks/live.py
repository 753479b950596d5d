"""Real jobs on a real model: the cascade, the best prompt, plain KNN and the classifier.

    python -m benchmarks.live --base-url URL --model NAME --data DIR hwu64.jsonl trec.jsonl

A file is JSON Lines of `text` and `label`. A job gets its first 700 rows, and each method is scored
through /predictions on the next 200. Replies and scores are kept in the data folder, so a run can
be stopped, and a rerun is free.
"""

import argparse
import json
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import fmean

import httpx

from app.evaluation.intervals import gain_interval
from benchmarks.rig import service
from benchmarks.stored_replies import stored_replies
from tests.support.service import ok

JOB_ROWS, TEST_ROWS, CALLS = 700, 200, 400
BATCH_ROWS, MOST_TOKENS = 10, 32
KNN = "Plain KNN"
INSTRUCTIONS = {
    "hwu64": "Classify the request to a home assistant by its intent.",
    "trec": "Classify the question by the kind of answer that it asks for.",
}


def measure(api: httpx.Client, llm: dict, file: Path) -> Iterator[dict]:
    """What the job found, and each method's predictions so far, after each batch of rows."""
    rows = [json.loads(line) for line in file.read_bytes().splitlines()]
    known, test = rows[:JOB_ROWS], rows[JOB_ROWS : JOB_ROWS + TEST_ROWS]
    batches = [test[at : at + BATCH_ROWS] for at in range(0, len(test), BATCH_ROWS)]
    body = {
        "dataset": known,
        "task": {"instruction": INSTRUCTIONS.get(file.stem)},
        "llm": llm,
        "holdout": 0,
        "budget": {"max_calls": CALLS},
    }
    knn, _ = _finished(api, body | {"search": {"generator": "knn-pool"}})
    methods = {KNN: [each for rows in batches for each in _predictions(api, knn, rows, None)]}
    job, result = _finished(api, body)
    recipes = {
        "Classifier": "classifier",
        "Cascade": "cascade" if result["cascade"] else None,
        "Best prompt": result["recipe"]["id"],
    }
    for (name, recipe), rows in product(recipes.items(), batches):
        methods.setdefault(name, []).extend(_predictions(api, job, rows, recipe))
        yield {"job": job, "result": result, "methods": methods}


def table(name: str, found: dict) -> str:
    result, calls = found["result"], found["job"]["usage"]["calls"]
    asks = result["cascade"]["recipe"] if result["cascade"] else result["why_no_cascade"]
    lines = [
        f"{name}: {calls} calls. Best prompt: {result['recipe']['id']}. Cascade: {asks}.\n",
        "| Method | Rows | Score | Calls | Lead over plain KNN |\n|---|---|---|---|---|",
    ]
    for method, predictions in found["methods"].items():
        scores = [each["right"] for each in predictions]
        knn = [each["right"] for each in found["methods"][KNN][: len(scores)]]
        share = fmean(each["reply"] is not None for each in predictions)
        low, high = gain_interval(scores, knn)
        lead = f"{100 * (fmean(scores) - fmean(knn)):+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"
        cells = [method, len(scores), f"{fmean(scores):.1%}", f"{share:.0%}"]
        lines.append(f"| {' | '.join(map(str, cells))} | {'' if method == KNN else lead} |")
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
    args = parser.parse_args(arguments)
    replies = stored_replies(args.base_url, args.data / "replies", MOST_TOKENS)
    with replies as url, service(celery=False) as rig:
        llm = {"base_url": url, "model": args.model, "concurrency": 2, "timeout": 3600}
        for file in args.files:
            for found in measure(rig.api, llm, file):
                (args.data / f"{file.stem}.json").write_text(json.dumps(found))
            print(table(file.stem, found), flush=True)


if __name__ == "__main__":
    main()

"""The paper's own job, with the authors' working and then with generated working, on the same rows.

    python -m benchmarks.gsm8k train.jsonl --data DIR --llm '{"base_url": "…", "model": "…"}'

The service keeps its database in the data folder, so the same command goes on where it stopped.
"""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from app.evaluation.intervals import gain_interval
from tests.support.cluster import Cluster
from tests.support.service import Api, ok

JOB = Path(__file__).parents[1] / "examples" / "gsm8k.json"
BASELINES = {"zero_shot": "Zero-shot", "random": "Random examples", "knn_pool": "Plain KNN"}


def bodies(rows: list[dict], llm: dict, calls: int, held_out: int) -> Iterator[tuple[str, dict]]:
    job = json.loads(JOB.read_text(encoding="utf-8")) | {"budget": {"max_calls": calls}}
    job["llm"] |= ({"endpoint": None} if "base_url" in llm else {}) | llm
    rows = random.Random(0).sample(rows, len(rows))
    # Rows that a job splits off join its pool, so it would not serve the prompts that it scored.
    pool_start = held_out + job["validation"]

    def parts(rows: list[dict]) -> dict:
        validation = rows[held_out:pool_start]
        return {"holdout": rows[:held_out], "validation": validation, "dataset": rows[pool_start:]}

    yield "authors'", job | parts(rows)
    bare = [row | {"answer": row["answer"].rpartition("####")[2].strip()} for row in rows]
    job["task"] = job["task"] | {"rationales": "generate"}
    yield "generated", job | parts(bare)


def started(api: Api, name: str, body: dict) -> dict:
    job = ok(api.post("/v1/jobs", json=body, headers={"Idempotency-Key": name}))
    return ok(api.post(f"/v1/jobs/{job['id']}/resume")) if job["status"] == "paused" else job


def finished(api: Api, name: str, job: dict) -> dict:
    while job["status"] in ("queued", "running"):
        print(f"{name}: {job['phase']}, {job['usage']['calls']} calls", flush=True)
        job = ok(api.get(f"/v1/jobs/{job['id']}", params={"wait": 120}))
    if job["status"] != "succeeded":
        raise SystemExit(f"The job with {name} working is {job['status']}: {job['error']}")
    return job


def scores_by_row(api: Api, job: dict, held_out: list[dict]) -> dict[int, float]:
    """The holdout's stored scores of the prompts that the job serves."""
    path, inputs = f"/v1/jobs/{job['id']}", [{"question": row["question"]} for row in held_out]
    served = [ok(api.post(f"{path}/prompts", json={"inputs": [each]})) for each in inputs]
    return {
        call["row"]: call["score"]
        for call in api.every(f"{path}/calls")
        if call["split"] == "holdout" and call["score"] is not None
        if call["subset"] == served[call["row"]]["prompts"][0]["rows"]
    }


def points(gain: float, interval: tuple[float, float]) -> str:
    return f"{100 * gain:+.0f} ({100 * interval[0]:+.0f} to {100 * interval[1]:+.0f})"


def compare(api: Api, rows: list[dict], llm: dict, calls: int, held_out: int) -> str:
    """A Markdown table. Beside a rival's score stands the served prompt's lead over it."""
    lines = [f"| Working | Calls | Served | Score | {' | '.join(BASELINES.values())} |"]
    lines.append("|---" * (4 + len(BASELINES)) + "|")
    scores = []
    # Side by side, the jobs keep a batching server busy while either waits for its last replies.
    sent = dict(bodies(rows, llm, calls, held_out))
    jobs = {name: started(api, name, body) for name, body in sent.items()}
    for name, body in sent.items():
        job = finished(api, name, jobs[name])
        result = api.result(job["id"])
        rivals = [result["holdout"]["baselines"][each] for each in BASELINES]
        cells = [name, str(job["usage"]["calls"]), f"`{result['recipe']['id']}`"]
        cells.append(f"{100 * result['holdout']['selected']['score']:.0f}")
        cells += [f"{100 * r['score']:.0f}, {points(r['gain'], r['interval'])}" for r in rivals]
        lines.append(f"| {' | '.join(cells)} |")
        print(lines[-1], flush=True)
        scores.append(scores_by_row(api, job, body["holdout"]))
    both = sorted(scores[0].keys() & scores[1].keys())
    authors, generated = ([each[row] for row in both] for each in scores)
    gain = points(fmean(generated) - fmean(authors), gain_interval(generated, authors))
    return "\n".join([*lines, "", f"Generated less authors', on {len(both)} rows: {gain}"])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path, help="train.jsonl of openai/grade-school-math")
    parser.add_argument("--data", type=Path, required=True, help="for the service's database")
    parser.add_argument("--llm", type=json.loads, default={}, help="changes to the job's `llm`")
    parser.add_argument("--calls", type=int, default=800)
    parser.add_argument("--held-out", type=int, default=100)
    args = parser.parse_args()
    rows = [json.loads(line) for line in args.file.read_bytes().splitlines()]
    with Cluster(args.data) as cluster:
        cluster.serve()
        print(compare(cluster.api, rows, args.llm, args.calls, args.held_out))


if __name__ == "__main__":
    main()

"""How well `suspect_rows` finds swapped labels, in real jobs on a mock model.

    python -m benchmarks.suspects trec.jsonl hwu64.jsonl

A file is JSON Lines of `text` and `label`, of which a job gets the first 700 rows.
"""

import argparse
import json
import random
from pathlib import Path

from benchmarks.rig import service
from tests.support.mock_llm import MockLlm

JOB_ROWS, SWAPPED_SHARE = 700, 0.1


def swap(rows: list[dict], share: float, seed: int) -> tuple[list[dict], set[int]]:
    """Each swapped row gets another label, drawn evenly."""
    rng, labels = random.Random(seed), sorted({row["label"] for row in rows})
    swapped = set(rng.sample(range(len(rows)), round(share * len(rows))))
    noisy = [dict(row) for row in rows]
    for row in map(noisy.__getitem__, sorted(swapped)):
        row["label"] = rng.choice([label for label in labels if label != row["label"]])
    return noisy, swapped


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    print("| Task | Rows | Precision | Recall | Right suggestions | Listed with none swapped |")
    print("|---" * 6 + "|")
    with service(celery=False) as cluster, MockLlm(lambda request: "?") as llm:

        def suspects(rows: list[dict]) -> dict[int, str]:
            body = {"dataset": rows, "llm": {"base_url": llm.url, "model": "mock"}, "holdout": 0}
            job = cluster.api.run(body | {"search": {"generator": "knn-pool"}})
            result = cluster.api.result(job["id"])
            return dict(zip(result["suspect_rows"], result["suggested_labels"], strict=True))

        for file in args.files:
            rows = [json.loads(line) for line in file.read_bytes().splitlines()[:JOB_ROWS]]
            listed = found = wrong = mended = 0
            for seed in range(args.seeds):
                noisy, swapped = swap(rows, SWAPPED_SHARE, seed)
                its = suspects(noisy)
                listed, found = listed + len(its), found + len(its.keys() & swapped)
                wrong += len(swapped)
                mended += sum(its.get(row) == rows[row]["label"] for row in swapped)
            print(
                f"| {file.stem} | {len(rows):,} | {found / max(listed, 1):.2f} "
                f"| {found / wrong:.2f} | {mended / max(found, 1):.2f} | {len(suspects(rows))} |",
                flush=True,
            )


if __name__ == "__main__":
    main()

"""How well `suspect_rows` finds swapped labels, in real jobs on a mock model.

    python -m benchmarks.suspects --sources DIR...

live_tasks.py says which files the sources hold.
"""

import argparse
import random
from pathlib import Path

from benchmarks import live_tasks
from benchmarks.rig import service
from tests.support.mock_llm import MockLlm

SWAPPED_SHARE = 0.1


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
    parser.add_argument("--sources", type=Path, nargs="+", required=True)
    parser.add_argument("--tasks", nargs="+", default=["trec", "banking77"])
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    print("| Task | Rows | Precision | Recall | Listed with none swapped |\n" + "|---" * 5 + "|")
    with service(celery=False) as cluster, MockLlm(lambda request: "?") as llm:

        def suspects(task: live_tasks.LiveTask, rows: list[dict]) -> set[int]:
            body = {"dataset": rows, "task": task.spec, "holdout": 0, "budget": {"max_calls": 20}}
            body |= {"llm": {"base_url": llm.url, "model": "mock"}, "search": {"generator": "best"}}
            return set(cluster.api.result(cluster.api.run(body)["id"])["suspect_rows"])

        for task in (live_tasks.load(name, args.sources) for name in args.tasks):
            listed = found = wrong = 0
            for seed in range(args.seeds):
                noisy, swapped = swap(task.rows, SWAPPED_SHARE, seed)
                its = suspects(task, noisy)
                listed, found = listed + len(its), found + len(its & swapped)
                wrong += len(swapped)
            print(
                f"| {task.name} | {len(task.rows):,} | {found / max(listed, 1):.2f} "
                f"| {found / wrong:.2f} | {len(suspects(task, task.rows))} |",
                flush=True,
            )


if __name__ == "__main__":
    main()

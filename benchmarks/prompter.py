"""`Prompter.answer`, where it needs no call, beside embedding the input alone.

    python -m benchmarks.prompter FILE.csv [--rows N]

The file has the columns `text` and `category`, as banking77's train.csv does.
"""

import argparse
import csv
import random
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.rig import service
from benchmarks.serving import SETTLE_SECONDS, timed
from casebook import Client, Prompter
from casebook._onnx import load_embedder
from casebook.bundle import Bundle
from tests.support.mock_llm import MockLlm, Request
from tests.support.tickets import chance, shown

ROWS, TIMED = 5000, 200


def answers(rows: list[dict], inputs: list[dict], folder: Path) -> None:
    """Fits a cascade for a model that is right four times in five, and times its bundle."""
    label_of = {row["text"].strip(): row["label"] for row in rows}

    def model(request: Request) -> str:
        text = shown(request)[1].strip()
        return label_of.get(text, "?") if chance(text) < 0.8 else rows[0]["label"]

    with service(celery=False) as cluster, MockLlm(model) as llm:
        job = Client(cluster.url).run(
            rows,
            llm={"base_url": llm.url, "model": "mock"},
            holdout=0,
            budget={"max_calls": 400},
            progress=False,
        )
        path = job.export(folder / "cascade", recipe="cascade")
    embed = load_embedder(Bundle.read(path).manifest.embedding, None)
    answer = partial(Prompter.load(path).answer, ask=lambda messages: "?")
    texts = [each["text"] for each in inputs if answer(each).source == "classifier"]
    print(f"A cascade of {len(rows):,} rows answers {len(texts)} of {2 * TIMED} inputs alone.")
    seconds = medians({"Embedding the input": embed, "`Prompter.answer`": answer}, texts)
    print("| | Median time | ÷ embedding |\n|---|---|---|")
    for name, each in seconds.items():
        print(f"| {name} | {1000 * each:.2f} ms | {each / seconds['Embedding the input']:.2f} |")


def medians(ways: dict[str, Callable], inputs: list) -> dict[str, float]:
    """Each way's median time for an input. They take turns, in random order."""
    seconds, rng = {name: [] for name in ways}, random.Random(0)
    for each in inputs[:TIMED]:
        for name in rng.sample(list(ways), len(ways)):
            time.sleep(SETTLE_SECONDS)
            seconds[name].append(timed(ways[name], each))
    return {name: median(each) for name, each in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--rows", type=int, default=ROWS)
    given = parser.parse_args()
    with given.file.open(encoding="utf-8", newline="") as file:
        every = [{"text": row["text"], "label": row["category"]} for row in csv.DictReader(file)]
    random.Random(0).shuffle(every)
    rows, others = every[: given.rows], every[given.rows :][: 2 * TIMED]
    inputs = [{"text": row["text"]} for row in others]
    with tempfile.TemporaryDirectory() as folder:
        answers(rows, inputs, Path(folder))


if __name__ == "__main__":
    main()

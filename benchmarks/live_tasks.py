"""The live benchmark's tasks: their rows, instructions and scores.

A file is JSON Lines of `text` and `label`, or CSV of `text` and `category`. Each is public:

    trec.jsonl           github.com/tonyzhaozh/few-shot-learning (Li and Roth, 2002)
    tweet_irony.jsonl    github.com/cardiffnlp/tweeteval (Van Hee et al., 2018)
    geoquery.jsonl       github.com/interact-erc/GEO-Aligned (Zelle and Mooney, 1996)
    nl2bash.jsonl        github.com/TellinaTool/nl2bash (Lin et al., 2018). Never run its labels
    banking77-train.csv  github.com/PolyAI-LDN/task-specific-datasets (Casanueva et al., 2020)
    sst2.jsonl           The Stanford Sentiment Treebank (Socher et al., 2013)

sst2 may also be a replay table's folder, whose items go to the job and whose pool is the test.
"""

import csv
import json
import random
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Row = dict[str, str]


@dataclass(frozen=True)
class Setup:
    instruction: str
    has_labels: bool = True
    metric: str = "exact"
    job_rows: int = 700
    test_rows: int = 200


SETUPS = {
    "trec": Setup("Classify the question by the kind of answer that it asks for."),
    "tweet_irony": Setup("Say whether the tweet is ironic."),
    "sst2": Setup(
        "Classify the sentiment of the review: positive or negative.", job_rows=200, test_rows=100
    ),
    "geoquery": Setup("Translate the question into a query.", has_labels=False),
    "banking77": Setup("Classify the bank customer's message by its intent."),
    # A small model hardly ever writes a whole command exactly, so that would rank no prompts.
    "nl2bash": Setup("Write the shell command for the request.", False, "token_f1"),
}


@dataclass(frozen=True)
class LiveTask:
    name: str
    setup: Setup
    rows: list[Row]
    """All that a method may see."""
    test: list[Row]

    @property
    def spec(self) -> dict:
        """A job's `task`. All is stated, so that a change to inference moves no prompt."""
        labels = {row["label"] for row in self.rows} if self.setup.has_labels else ()
        return {
            "instruction": self.setup.instruction,
            "input_fields": ["text"],
            "answer_field": "label",
            "metric": self.setup.metric,
            "labels": sorted(labels, key=str.lower),
            "format": "text",
        }

    def score(self, answer: str | None, label: str) -> float:
        """Not the service's own metric, so that a change to that cannot move a result."""
        given, expected = (answer or "").strip().partition("\n")[0].lower(), label.lower()
        if self.setup.metric == "exact":
            return float(given.split() == expected.split())
        ours, theirs = (Counter(re.findall(r"\w+", text)) for text in (given, expected))
        return 2 * (ours & theirs).total() / max(1, ours.total() + theirs.total())


def load(name: str, folders: Sequence[Path], most_test_rows: int | None = None) -> LiveTask:
    """Fewer test rows are a prefix of the same rows, and leave the job's rows as they are."""
    setup = SETUPS[name]
    rows = _read(_find(name, folders))
    test, rest = rows[: setup.test_rows], rows[setup.test_rows :]
    return LiveTask(name, setup, rest[: setup.job_rows], test[:most_test_rows])


def _find(name: str, folders: Sequence[Path]) -> Path:
    names = (f"{name}.jsonl", f"{name}-train.csv", name)
    for path in (folder / each for folder in folders for each in names):
        if path.exists():
            return path
    raise SystemExit(f"None of {', '.join(names)} is in the folders given by --sources.")


def _read(path: Path) -> list[Row]:
    if path.is_dir():
        return _lines(path / "pool.jsonl") + _lines(path / "items.jsonl")
    if path.suffix == ".csv":
        with path.open(newline="", encoding="utf-8") as file:
            rows = [{"text": r["text"], "label": r["category"]} for r in csv.DictReader(file)]
    else:
        rows = _lines(path)
    # A repeated input could fall on both sides of the split.
    rows = list({" ".join(row["text"].lower().split()): row for row in rows}.values())
    random.Random(0).shuffle(rows)
    return rows


def _lines(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]

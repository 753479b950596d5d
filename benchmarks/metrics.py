"""How well `number` and `choice` read real model replies.

    python benchmarks/metrics.py DATA_DIR [--misses]

DATA_DIR holds gsm8k-model-replies.jsonl, aqua-rat-model-replies.tsv and aqua-rat-dev.csv.
"""

import argparse
import csv
import json
import re
from pathlib import Path

from app.scoring.metrics import score
from casebook.reading.answers import extract_answer
from casebook.schemas.task import Task

GSM8K = Task(instruction="", input_fields=["question"], answer_field="gold", metric="number")
AQUA = Task(
    instruction="",
    input_fields=["question", "options"],
    answer_field="correct",
    rationale_field="rationale",
    metric="choice",
)
# The AQuA replies carry no grades. Where one ends in the form that it was asked for, that letter
# is the reference.
STATED_LETTER = re.compile(r"Answer: ?([A-E])\b.*\Z")


def measure_number(data: Path, show_misses: bool) -> None:
    lines = (data / "gsm8k-model-replies.jsonl").read_text(encoding="utf-8").splitlines()
    rows = [json.loads(line) for line in lines]
    agreed = unmarked_agreed = 0
    for row in rows:
        answer = extract_answer(GSM8K, row["reply"], row)
        if score(GSM8K, answer, row) == row["is_correct"]:
            agreed += 1
        elif show_misses:
            print(f"read {answer!r}, gold {row['gold']!r}: {row['reply'][-200:]!r}")
        working = row["reply"].rsplit("\nA:", 1)[0]
        unmarked = extract_answer(GSM8K, working, row)
        if score(GSM8K, unmarked, row) == row["is_correct"]:
            unmarked_agreed += 1
    print(f"number agrees with is_correct: {agreed} of {len(rows)}")
    print(f"  with each reply's answer line removed: {unmarked_agreed} of {len(rows)}")


def measure_choice(data: Path, show_misses: bool) -> None:
    rows = read_table(data / "aqua-rat-dev.csv", ",")
    replies = read_table(data / "aqua-rat-model-replies.tsv", "\t")
    stated = agreed = read_anyway = right = 0
    for row, recorded in zip(rows, replies, strict=True):
        if recorded["question"] != row["question"]:
            raise SystemExit("The two AQuA-RAT files do not list the same questions in one order.")
        reply = recorded["answers"].strip()
        answer = extract_answer(AQUA, reply, row)
        right += int(score(AQUA, answer, row))
        if letter := STATED_LETTER.search(reply):
            stated += 1
            if answer == letter[1]:
                agreed += 1
        elif answer is not None:
            read_anyway += 1
        if show_misses and not (letter and answer == letter[1]):
            print(f"read {answer!r} from {row['options']}: {reply[-200:]!r}")
    print(f"choice reads the letter of a closing 'Answer: X': {agreed} of {stated}")
    print(f"  reads an option from the other replies: {read_anyway} of {len(rows) - stated}")
    print(f"  scores as right: {right} of {len(rows)}")


def read_table(path: Path, delimiter: str) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--misses", action="store_true", help="print the replies to check by eye")
    arguments = parser.parse_args()
    measure_number(arguments.data, arguments.misses)
    measure_choice(arguments.data, arguments.misses)


if __name__ == "__main__":
    main()

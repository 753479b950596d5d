"""How the time and memory of loading a file grow with its rows.

    python -m benchmarks.loading [--largest]

Loading is what an upload does before it writes to the database: read, check and pack every row.
Each load runs in a fresh process, whose peak memory is read from Linux's /proc.
"""

import argparse
import csv
import json
import random
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from app.datasets.files.bodies import parse_file
from casebook.schemas.limits import DATASET_ROWS, MB

TICKETS = Path(__file__).parent.parent / "examples" / "tickets.csv"
SIZES = (10_000, 100_000)
REPEATS = 3
ENDINGS = {"ASCII": "", "with emoji": " 🙂"}
"""One emoji makes Python hold the whole text at four bytes a character."""


def write(path: Path, count: int, ending: str, tickets_a_row: int = 3) -> None:
    with TICKETS.open(encoding="utf-8", newline="") as file:
        tickets = list(csv.DictReader(file))
    rng = random.Random(0)
    rows = []
    for number in range(count):
        parts = rng.sample(tickets, tickets_a_row)
        text = ". ".join(part["text"] for part in parts) + (ending if number % 100 == 0 else "")
        rows.append({"text": text, "label": parts[0]["label"]})
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
        elif path.suffix == ".json":
            file.write(json.dumps(rows, ensure_ascii=False))
        else:
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def memory(kind: str) -> int:
    return 1024 * int(re.findall(rf"{kind}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def load(path: Path) -> tuple[float, int]:
    """Processor seconds, and the most bytes held above those held at the start."""
    with TICKETS.open("rb") as file:
        parse_file(file, TICKETS.name)
    before, start = memory("VmRSS"), time.process_time()
    with path.open("rb") as file:
        parse_file(file, path.name)
    return time.process_time() - start, memory("VmHWM") - before


def largest() -> None:
    """JSON at the limits of a dataset, which is parsed whole."""
    print("| File | Size | Time | Extra memory | Memory ratio |\n|---|---|---|---|---|")
    fresh = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with fresh, tempfile.TemporaryDirectory() as folder:
        for kind, ending in ENDINGS.items():
            path = Path(folder, "rows.json")
            fresh.submit(write, path, DATASET_ROWS, ending, tickets_a_row=12).result()
            size, (seconds, extra) = path.stat().st_size, fresh.submit(load, path).result()
            print(
                f"| JSON, {kind} | {size / MB:.0f} MB | {seconds:.1f} s | {extra / MB:,.0f} MB "
                f"| {extra / size:.1f} |",
                flush=True,
            )


def growth() -> None:
    print("| File | 10,000 rows | 100,000 rows | Time ratio | Size | Extra memory | Memory ratio |")
    print("|---|---|---|---|---|---|---|")
    fresh = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with fresh, tempfile.TemporaryDirectory() as folder:
        for kind, ending in ENDINGS.items():
            for suffix in ("csv", "jsonl", "json"):
                path = Path(folder, f"rows.{suffix}")
                seconds = []
                for count in SIZES:
                    write(path, count, ending)
                    runs = list(fresh.map(load, [path] * REPEATS))
                    seconds.append(min(spent for spent, _ in runs))
                size, extra = path.stat().st_size, max(held for _, held in runs)
                print(
                    f"| {suffix.upper()}, {kind} | {seconds[0]:.2f} s | {seconds[1]:.2f} s "
                    f"| {seconds[1] / seconds[0]:.1f} | {size / MB:.1f} MB | {extra / MB:.1f} MB "
                    f"| {extra / size:.1f} |",
                    flush=True,
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--largest", action="store_true", help=largest.__doc__)
    if parser.parse_args().largest:
        largest()
    else:
        growth()

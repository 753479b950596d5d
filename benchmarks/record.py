"""Record a replay table: what one model answers for random subsets, on every one of some rows.

    python -m benchmarks.record examples/tickets.csv tables/tickets --task '{"format": "text"}'

Stop it at any time: the same command goes on from there. `task.json` is written last, so a folder
that has one is complete.
"""

import argparse
import json
import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import SecretStr, ValidationError

from app.datasets.checks.rows import inspect_rows
from app.datasets.files.read import open_rows
from app.datasets.inference.task import infer_task
from app.models.language_model import CallFailed
from app.scoring.metrics import score
from app.settings import Settings
from benchmarks.replies import CACHE, CachedModel
from casebook.errors import CasebookError, Conflict, Invalid
from casebook.prompting.expected import gold
from casebook.prompting.fields import input_text
from casebook.prompting.render import render
from casebook.reading.answers import extract_answer
from casebook.schemas.llm import LlmSpec
from casebook.schemas.task import Task, TaskSpec
from casebook.schemas.values import Row


@dataclass(frozen=True)
class Shape:
    pool: int = 100
    items: int = 200
    subsets: int = 100
    shots: int = 5
    seed: int = 0


def record(
    dataset: Path, folder: Path, spec: TaskSpec, llm: LlmSpec, shape: Shape, cache: Path = CACHE
) -> list[float]:
    """Fill `folder`, and return each subset's accuracy."""
    task, pool, items = _split(dataset, spec, shape)
    description = {"instruction": task.instruction, "model": llm.model, "format": task.format}
    folder.mkdir(parents=True, exist_ok=True)
    settings = {"task": task.model_dump(), "seed": shape.seed, "shots": shape.shots}
    settings["llm"] = llm.model_dump(include={"model", "api", "max_output_tokens", "extra_body"})
    _write_once(folder / "settings.json", [settings])
    for name, rows in (("pool.jsonl", pool), ("items.jsonl", items)):
        shown = ({"text": input_text(task, row), "label": gold(task, row)} for row in rows)
        _write_once(folder / name, shown)

    path = folder / "answers.jsonl"
    path.touch()
    whole = path.read_bytes().rfind(b"\n") + 1
    os.truncate(path, whole)  # an interrupted run may have left half a line
    recorded = [json.loads(line)["answers"] for line in path.read_bytes().splitlines()]
    model = CachedModel(llm, cache)
    try:
        for number in range(len(recorded), shape.subsets):
            rng = np.random.default_rng([shape.seed, number])
            subset = rng.choice(shape.pool, shape.shots, replace=False).tolist()
            replies = model.replies([render(task, [pool[e] for e in subset], row) for row in items])
            recorded.append([_answer(task, *pair) for pair in zip(replies, items, strict=True)])
            with path.open("a") as file:
                print(json.dumps({"subset": subset, "answers": recorded[-1]}), file=file)
            print(f"{number + 1} of {shape.subsets} subsets", file=sys.stderr)
    finally:
        model.close()
    _write_once(folder / "task.json", [description])
    return (np.array(recorded) == [gold(task, row) for row in items]).mean(axis=1).tolist()


def _split(dataset: Path, spec: TaskSpec, shape: Shape) -> tuple[Task, list[Row], list[Row]]:
    with dataset.open("rb") as file:
        rows = list(open_rows(file, dataset.name).rows)
    task = infer_task(spec, rows)
    if task.metric == "judge" or task.samples > 1:
        raise Invalid("unrecordable", "A table holds one call a row: use no judge and one sample.")
    usable = inspect_rows(task, rows, dataset.name).usable
    needed = shape.pool + shape.items
    if len(usable) < needed or shape.pool < shape.shots:
        raise Invalid(
            "too_few_rows",
            f"{dataset.name} has {len(usable)} usable rows. --pool and --items ask for {needed}, "
            "and --pool must be at least --shots.",
        )
    drawn = [rows[row] for row in np.random.default_rng(shape.seed).permutation(usable)[:needed]]
    return task, drawn[: shape.pool], drawn[shape.pool :]


def _answer(task: Task, reply: str, row: Row) -> str:
    """A replay compares answers with labels, so a right answer is stored in its label's words."""
    answer = extract_answer(task, reply, row)
    return gold(task, row) if score(task, answer, row) == 1 else answer or reply.lower()


def _write_once(path: Path, records: Iterable[object]) -> None:
    text = "".join(json.dumps(record) + "\n" for record in records)
    if not path.exists():
        path.write_text(text)
    elif path.read_text() != text:
        raise Conflict(
            "other_table", f"{path} was recorded with other rows or settings. Use a new folder."
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dataset", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--task", default="{}", help="a job's `task`, as JSON")
    parser.add_argument(
        "--llm",
        default="{}",
        help="a job's `llm`, as JSON. Without `base_url`, `model` is run in this process",
    )
    parser.add_argument("--key-variable", help="the environment variable that holds the API key")
    for name, default in vars(Shape()).items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    shape = Shape(**{name: getattr(args, name) for name in vars(Shape())})
    try:
        llm = LlmSpec.model_validate_json(args.llm)
        llm = llm.model_copy(update={"model": llm.model or Settings().local_model})
        if args.key_variable:
            llm = llm.model_copy(update={"api_key": SecretStr(os.environ[args.key_variable])})
        spec = TaskSpec.model_validate_json(args.task)
        accuracy = record(args.dataset, args.folder, spec, llm, shape)
    except CallFailed as failure:
        sys.exit(f"{failure.message}\nThe same command goes on from here.")
    except (CasebookError, ValidationError, OSError) as error:
        sys.exit(str(error))
    print(
        f"mean {np.mean(accuracy):.3f}, deviation {np.std(accuracy):.3f}, best {max(accuracy):.3f}"
    )


if __name__ == "__main__":
    main()

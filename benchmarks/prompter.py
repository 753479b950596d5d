"""`Prompter` beside LangChain's selector: time for an input, agreement, start-up and size.

It also times `Prompter.answer`, where that needs no call, beside embedding the input alone.

    python -m benchmarks.prompter FILE.csv [--rows N] [--only-answers]

The file has the columns `text` and `category`, as banking77's train.csv does.
"""

import argparse
import csv
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from langchain_core.embeddings import Embeddings
from langchain_core.example_selectors import SemanticSimilarityExampleSelector
from langchain_core.vectorstores import InMemoryVectorStore
from sentence_transformers import SentenceTransformer

from app.settings import Settings
from benchmarks.rig import service
from benchmarks.serving import SETTLE_SECONDS, SameModel, timed
from casebook import Client, Prompter
from casebook._onnx import load_embedder
from casebook.bundle import Bundle
from casebook.schemas.limits import MB
from tests.support.mock_llm import MockLlm, Request
from tests.support.tickets import chance, shown

ROWS, INPUTS, TIMED = 5000, 1000, 200
GENERATORS = ("knn-pool", "learned-pool")


class Known(Embeddings):
    """Embeds the rows once for all stores, and each input anew."""

    def __init__(self, model: Embeddings, texts: list[str]) -> None:
        self._model, self._vectors = model, model.embed_documents(texts)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self._vectors

    def embed_query(self, text: str) -> list[float]:
        return self._model.embed_query(text)


def export(rows: list[dict], inputs: list[dict], folder: Path) -> dict[str, Path]:
    """Runs a job for each generator, and prints how often its bundle agrees with the service."""
    bundles = {}
    with service(celery=False) as cluster, MockLlm(lambda request: "?") as llm:
        client = Client(cluster.url)
        dataset = client.upload(rows)
        for generator in GENERATORS:
            job = client.run(
                dataset.id,
                llm={"base_url": llm.url, "model": "mock"},
                search={"generator": generator},
                holdout=0,
                budget={"max_calls": 20},
                progress=False,
            )
            bundles[generator] = job.export(folder / generator)
            served = [p for at in range(0, INPUTS, 250) for p in job.prompts(inputs[at : at + 250])]
            ours = map(Prompter.load(bundles[generator]).messages, inputs)
            same = sum(a == b.messages for a, b in zip(ours, served, strict=True))
            size = bundles[generator].stat().st_size / MB
            print(f"{generator}: {same} of {INPUTS} prompts agree. The bundle is {size:.0f} MB.")
    return bundles


def compare(rows: list[dict], inputs: list[dict], bundles: dict[str, Path]) -> None:
    # Only this part needs it, so `--only-answers` runs without it.
    from langchain_community.vectorstores import FAISS

    model = SameModel(SentenceTransformer(Settings().embedding_model))
    known = Known(model, [row["text"] for row in rows])
    ways = {f"`Prompter`, `{name}`": Prompter.load(path).messages for name, path in bundles.items()}
    for store in (FAISS, InMemoryVectorStore):
        ways[f"LangChain, `{store.__name__}`"] = SemanticSimilarityExampleSelector.from_examples(
            rows, known, store, k=5, input_keys=["text"]
        ).select_examples
    seconds = medians(ways, inputs)
    fastest = min(each for name, each in seconds.items() if name.startswith("LangChain"))
    print_times(seconds, "LangChain's best", fastest)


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
    texts = [each["text"] for each in inputs[: 2 * TIMED] if answer(each).source == "classifier"]
    print(f"A cascade of {len(rows):,} rows answers {len(texts)} of {2 * TIMED} inputs alone.")
    seconds = medians({"Embedding the input": embed, "`Prompter.answer`": answer}, texts)
    print_times(seconds, "embedding", seconds["Embedding the input"])


def medians(ways: dict[str, Callable], inputs: list) -> dict[str, float]:
    """Each way's median time for an input. They take turns, in random order."""
    seconds, rng = {name: [] for name in ways}, random.Random(0)
    for each in inputs[:TIMED]:
        for name in rng.sample(list(ways), len(ways)):
            time.sleep(SETTLE_SECONDS)
            seconds[name].append(timed(ways[name], each))
    return {name: median(each) for name, each in seconds.items()}


def print_times(seconds: dict[str, float], base_name: str, base: float) -> None:
    print(f"| | Median time | ÷ {base_name} |\n|---|---|---|")
    for name, each in seconds.items():
        print(f"| {name} | {1000 * each:.2f} ms | {each / base:.2f} |")


def install(folder: Path, bundle: Path) -> None:
    python, client = folder / "bin" / "python", Path(__file__).parents[1] / "client"
    subprocess.check_call([sys.executable, "-m", "venv", "--without-pip", folder])
    for extra in ("", "[embed]"):
        pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet"]
        subprocess.check_call([*pip, f"{client}{extra}"])
        size = sum(path.lstat().st_size for path in folder.rglob("*")) / MB
        print(f"casebook-client{extra} installs as {size:.0f} MB.")
    first = f"import casebook; casebook.Prompter.load({str(bundle)!r}).messages('Hello')"
    seconds = median(timed(subprocess.check_call, [python, "-I", "-c", first]) for _ in range(5))
    print(f"A new process has its first prompt after {seconds:.1f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--rows", type=int, default=ROWS)
    parser.add_argument("--only-answers", action="store_true")
    given = parser.parse_args()
    with given.file.open(encoding="utf-8", newline="") as file:
        every = [{"text": row["text"], "label": row["category"]} for row in csv.DictReader(file)]
    random.Random(0).shuffle(every)
    rows, inputs = (
        every[: given.rows],
        [{"text": row["text"]} for row in every[given.rows :][:INPUTS]],
    )
    with tempfile.TemporaryDirectory() as folder:
        answers(rows, inputs, Path(folder))
        if given.only_answers:
            return
        bundles = export(rows, inputs, Path(folder))
        compare(rows, inputs, bundles)
        install(Path(folder, "venv"), bundles["learned-pool"])


if __name__ == "__main__":
    main()

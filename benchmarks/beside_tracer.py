"""TRACER on the rows and embeddings of the cascade's benchmark, under each of its settings.

    python -m benchmarks.beside_tracer banking77_gpt4.jsonl

It needs the package tracer-llm. TRACER learns from the model's answers on the job's rows, or else
from their right labels. The inputs that it defers get the model's recorded answer.
"""

import argparse
import json
import tempfile
from itertools import product
from pathlib import Path
from statistics import fmean

import tracer

from app.models.embeddings import Embedder
from app.settings import Settings
from benchmarks.recordings import Recording
from casebook.schemas.values import Vectors

TEACHERS = {"model": "The model's answers", "label": "The right labels"}
TARGETS = (0.8, 0.85, 0.9, 0.95)
SKIPPED = ("gbt",)
"""Its own docs advise skipping boosted trees where there are many labels."""


def routed(recording: Recording, vectors: Vectors, teacher: str, target: float) -> list[str | None]:
    """For each test row, TRACER's own answer, or None if it defers to the model."""
    config = tracer.FitConfig(target, (target,), verbose=False, skip_candidates=SKIPPED)
    lines = [json.dumps({"input": row["text"], "teacher": row[teacher]}) for row in recording.known]
    with tempfile.TemporaryDirectory() as folder:
        (traces := Path(folder, "traces.jsonl")).write_text("\n".join(lines))
        fitted = tracer.fit(traces, folder, vectors[: len(lines)], config)
        if fitted.manifest.selected_method is None:
            return [None] * len(recording.test)
        return tracer.load_router(folder).predict_batch(vectors[len(lines) :])["labels"]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path)
    recording = Recording.read(parser.parse_args().file)
    texts = [row["text"] for row in (*recording.known, *recording.test)]
    vectors = Embedder(Settings().embedding_model).embed(texts)
    print("| Learns from | Target agreement | Score | Inputs that cost a call |\n|---|---|---|---|")
    for teacher, target in product(TEACHERS, TARGETS):
        own = routed(recording, vectors, teacher, target)
        answers = [ours or said for ours, said in zip(own, recording.model_answers, strict=True)]
        score, calls = fmean(recording.right(answers)), own.count(None) / len(own)
        print(f"| {TEACHERS[teacher]} | {target} | {score:.1%} | {calls:.0%} |", flush=True)


if __name__ == "__main__":
    main()

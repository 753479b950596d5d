"""A ranker's likeliest label, for tests that fit one by themselves."""

from dataclasses import replace

from casebook.retrieval.calibration import Calibration


def classify(ranker, text, cosines, answers):
    """`answers` are those of the ranker's pool, by position."""
    plain = replace(ranker, calibration=Calibration(1.0, 0.0, 0.0))
    labels = [answers[position] for position in ranker.label_positions]
    return plain.match(text, cosines).opinion(labels, "rows").label

"""One set of priors must serve models that differ in what makes a subset good."""

from dataclasses import replace

from app.selection.arm import Arm
from app.selection.case import Case
from app.selection.features import Features
from app.selection.score_model import Design, ScoreModel
from benchmarks.simulated import MODELS, Model, simulate
from benchmarks.tables import Replay


def weights_found(model):
    """By feature, after 40 arms have each answered 40 rows."""
    table = simulate("", model)
    labels = table.item_labels[:40]
    problem = replace(
        Replay(table, seed=0).problem, row_vectors=table.item_vectors[:40], row_labels=labels
    )
    arms = [
        Arm(subset, 40, (answers[:40] == labels).astype(float).tolist(), answers[:40].tolist())
        for subset, answers in list(table.answers.items())[:40]
    ]
    design = Design(arms, Features(problem, list(table.answers)))
    features, alpha, _ = ScoreModel(design, problem, Case.tuning).weights([0])
    return {feature.name: weight for feature, weight in zip(features, alpha, strict=True)}


def test_the_scores_move_the_weights_from_their_priors_toward_the_model():
    spread, guessing = map(weights_found, [Model(skill=2, bias_of_subset=2), MODELS["majority"]])

    assert spread["answer_mismatch"] < Case.tuning.mismatch.mean < guessing["answer_mismatch"]
    assert guessing["answer_chance"] > Case.tuning.chance.mean + Case.tuning.chance.deviation

"""Weighing sets of priors: the arithmetic, and what it finds on simulated models."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from app.selection.arm import Arm
from app.selection.evidence import weighed
from app.selection.features import Features
from app.selection.posterior import Likelihood
from app.selection.quality import Design, Quality
from app.selection.tuning import TUNINGS, Hypothesis, Normal, ScorePriors
from benchmarks.replay import METHODS
from benchmarks.simulated import MODELS, Model, simulate
from benchmarks.tables import Trial, measure

TUNING = TUNINGS[2]
CALIBRATED = Model(skill=2, lean_of_subset=2)


def test_the_evidence_is_the_density_of_the_calls_but_for_a_constant():
    rng = np.random.default_rng(0)
    seen = (rng.random((4, 9)) < 0.7).astype(float)
    values = rng.random(seen.shape) * seen
    arm, row = np.nonzero(seen)
    likelihood = Likelihood(seen, noise=0.3, row_deviation=0.2)
    information = likelihood.information(values.sum(axis=1), values.sum(axis=0))

    constants = []
    for scale in (0.01, 0.1, 1):
        root, prior = scale * rng.normal(size=(4, 4)), rng.random(4)
        kernel = root @ root.T
        covariance = kernel[np.ix_(arm, arm)] + 0.2**2 * (row[:, None] == row)
        covariance += 0.3**2 * np.eye(len(arm))
        error = values[arm, row] - prior[arm]
        direct = (
            -(error @ np.linalg.solve(covariance, error) + np.linalg.slogdet(covariance)[1]) / 2
        )
        fit, complexity = likelihood.evidence(kernel, prior, information)
        constants.append(direct - (fit - complexity))
    assert np.allclose(constants, constants[0])


def test_merged_priors_have_the_mixtures_mean_and_variance():
    first = ScorePriors(mismatch=Normal(0, 1), residual=1)
    second = ScorePriors(mismatch=Normal(4, 1), residual=3)
    hypotheses = {"first": Hypothesis(0.9, first), "second": Hypothesis(0.1, second)}
    # Odds of 9 to 1 and a likelihood ratio of 1 to 3 give weights of 3/4 and 1/4.
    merged = weighed(hypotheses, {first: -5000, second: -5000 + np.log(3)}.get)
    assert (merged.mismatch.mean, merged.mismatch.deviation) == pytest.approx((1, 2))
    assert merged.residual == pytest.approx(3**0.5)


def scored(model):
    """A problem, its features, and 40 arms that have each answered 40 rows."""
    table = simulate("", model)
    labels = table.item_labels[:40]
    problem = replace(
        Trial(table, seed=0).problem, row_vectors=table.item_vectors[:40], row_labels=labels
    )
    arms = [
        Arm(subset, 40, (answers[:40] == labels).astype(float).tolist(), answers[:40].tolist())
        for subset, answers in list(table.answers.items())[:40]
    ]
    return problem, Features(problem, list(table.answers)), arms


def priors_found(model):
    problem, features, arms = scored(model)
    return Quality(Design(arms, features), problem, TUNING).priors


def test_the_scores_pick_the_priors_that_fit_the_model():
    assert priors_found(CALIBRATED).mismatch.mean < -0.5
    assert priors_found(MODELS["majority"]).chance.mean > 0.9
    assert priors_found(Model(skill_of_subset=1)).residual > 0.09


def test_weighed_priors_find_more_where_the_fixed_ones_mislead_even_in_stages():
    table = simulate("", MODELS["lopsided"])
    shares = partial(measure, [Trial(table, seed) for seed in range(20)])
    fixed = shares(METHODS["case-fixed"], [240]).best.mean()
    assert shares(METHODS["case"], [240]).best.mean() > fixed + 0.1
    assert shares(METHODS["case"], [16, 64, 240]).best.mean() > fixed + 0.1

"""Weigh several sets of priors by how well each predicted the calls, and merge them into one."""

import math
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from app.selection.ridge import Array
from app.selection.tuning import Hypothesis, Normal, ScorePriors


def weighed(
    hypotheses: Mapping[str, Hypothesis], log_evidence: Callable[[ScorePriors], float]
) -> ScorePriors:
    """The priors that have the mean and variance of the sets' mixture, weight by weight.

    Set k counts in proportion to its probability × its marginal likelihood. Merging them leaves
    one Gaussian model, so a decision needs one posterior however many sets there are.
    """
    held = [each for each in hypotheses.values() if each.probability]
    if len(held) == 1:
        return held[0].priors
    logs = np.array([math.log(each.probability) + log_evidence(each.priors) for each in held])
    odds = np.exp(logs - logs.max())
    merged: dict[str, Any] = {
        field.name: _merged([getattr(each.priors, field.name) for each in held], odds / odds.sum())
        for field in fields(held[0].priors)
    }
    return replace(held[0].priors, **merged)


def _merged(priors: list[Any], weights: Array) -> Normal | float:
    """Each prior is a `Normal`, or the deviation of one around zero."""
    if not isinstance(priors[0], Normal):
        return math.sqrt(weights @ np.square(priors))
    means, deviations = np.array([(prior.mean, prior.deviation) for prior in priors]).T
    mean = float(weights @ means)
    return Normal(mean, math.sqrt(weights @ (deviations**2 + (means - mean) ** 2)))

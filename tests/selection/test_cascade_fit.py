"""Fitting a cascade, on simulated classifiers and models whose true worth is known."""

from itertools import product
from statistics import fmean

import numpy as np
import pytest

from app.cascade import conditions
from app.cascade.cases import Cases
from app.cascade.join import combined, fit_join
from app.cascade.threshold import fit_threshold
from app.selection.race_priors import asking_recipes
from casebook.answering.joining import joined
from casebook.prompting.pickers import LearnedRows, NearestRows
from casebook.prompting.recipe import ZERO_SHOT, Recipe
from casebook.retrieval.opinion import Opinion, normalised
from casebook.schemas.cascade import Join

LABELS = list("abcde")
EVEN = np.full(len(LABELS), 1 / len(LABELS))


def world(size, seed, skill=2.2, shares=EVEN, average="rows", drawn=None):
    """A classifier that sees each row's label through noise, and knows exactly how much."""
    rng = np.random.default_rng(seed)
    right = rng.choice(len(LABELS), size, p=shares if drawn is None else drawn)
    seen = skill * np.eye(len(LABELS))[right] + rng.standard_normal((size, len(LABELS)))
    weights = -np.log(shares) if average == "labels" else np.zeros(len(LABELS))
    chances = normalised(skill * seen + np.log(shares))
    opinions = [Opinion(LABELS, each, weights, is_familiar=True) for each in chances]
    return Cases(opinions, [LABELS[each] for each in right], average)


def model(accuracy):
    def say(cases, seed):
        rng = np.random.default_rng([seed, 1])
        return [
            label if rng.random() < accuracy else str(rng.choice(sorted({*LABELS} - {label})))
            for label in cases.expected
        ]

    return say


def swaps_two_labels(cases, seed):
    return [{"a": "b", "b": "a"}.get(label, label) for label in cases.expected]


def names_no_label(cases, seed):
    return [None] * len(cases)


def fitted(say, seed, max_loss=0.005, size=500, calls=250, **kind):
    cases = world(size, seed, **kind)
    replies = say(cases, seed)
    said = {at: replies[at] for at in cases.worth_asking(max_loss)[:calls]}
    join = fit_join(cases, said)
    return join, fit_threshold(cases, said, join, "recipe", max_loss)


def on_new_rows(say, join, threshold, **kind):
    """The score, the share of calls, and the mean confidence."""
    cases = world(2000, 99, **kind)
    asked = cases.sureness < threshold
    steps = zip(cases.opinions, say(cases, 99), asked, strict=True)
    answers = [joined(join, each, said) if is_asked else each for each, said, is_asked in steps]
    right = [each.label == label for each, label in zip(answers, cases.expected, strict=True)]
    return cases.weights @ right / len(cases), asked.mean(), fmean(e.confidence for e in answers)


@pytest.mark.parametrize("accuracy", [0.5, 0.85, 1.0])
def test_it_beats_both_and_gives_up_about_what_it_may(accuracy):
    losses = []
    for seed in range(3):
        join, fit = fitted(say := model(accuracy), seed)
        score, share, confidence = on_new_rows(say, join, fit.cascade.threshold)
        losses.append(on_new_rows(say, join, 2)[0] - score)

        assert score > max(accuracy - 0.015, on_new_rows(say, join, 0)[0])
        assert share == pytest.approx(fit.cascade.call_share, abs=0.06)
        assert confidence == pytest.approx(score, abs=0.03)
    assert fmean(losses) < 0.01


def test_two_joins_combine_into_about_the_fit_on_all_their_rows():
    cases = world(400, 0, skill=0.3)
    said = list(enumerate(model(0.75)(cases, 0)))
    whole, *parts = (fit_join(cases, dict(each)) for each in (said, said[:100], said[100:]))

    both = combined(*parts)

    assert both.counts == whole.counts
    for opinion in cases.opinions[:20]:
        expected = joined(whole, opinion, "a").confidence
        assert joined(both, opinion, "a").confidence == pytest.approx(expected, abs=0.05)
    assert combined(Join(), whole) == whole and combined(Join(), Join()) == Join()


def test_more_loss_allowed_means_fewer_calls():
    shares = [fitted(model(0.9), 0, loss)[1].cascade.call_share for loss in (0, 0.005, 0.05, 1)]

    assert shares == sorted(set(shares), reverse=True) and shares[-1] == 0


def test_it_learns_what_the_model_means_by_a_label():
    join, fit = fitted(swaps_two_labels, 0)

    assert on_new_rows(swaps_two_labels, join, fit.cascade.threshold)[0] > 0.97


def test_a_model_that_names_no_label_is_hardly_asked():
    join, fit = fitted(names_no_label, 0)

    assert join == Join() and fit.cascade.call_share < 0.02


def test_a_few_lucky_rows_do_not_skip_every_call():
    cases = world(400, 0)
    lucky = [at for at, each in enumerate(cases.opinions) if each.label == cases.expected[at]][:30]
    cases = Cases([cases.opinions[n] for n in lucky], [cases.expected[n] for n in lucky], "rows")
    said = dict(enumerate(cases.expected))

    assert fit_threshold(cases, said, fit_join(cases, said), "", 0.005).cascade.call_share > 0.2


def test_a_classifier_near_chance_gives_no_cascade():
    assert conditions.why_no_help(fitted(model(0.95), 0, skill=0.2)[1])
    assert not conditions.why_no_help(fitted(model(0.95), 0)[1])


def test_where_labels_weigh_equally_the_rare_ones_are_not_given_up():
    kind = {"shares": np.array([0.84, 0.04, 0.04, 0.04, 0.04]), "skill": 1.5}
    say, scores = model(0.9), {"rows": [], "labels": []}
    for average, seed in product(scores, range(3)):
        join, fit = fitted(say, seed, average=average, **kind)
        # New rows of every label alike, so that the plain mean is the labels' mean, and steady.
        new = kind | {"average": average, "drawn": EVEN}
        scores[average].append(on_new_rows(say, join, fit.cascade.threshold, **new)[0])

    assert fmean(scores["labels"]) > max(fmean(scores["rows"]) + 0.02, 0.88)


def test_calls_go_to_the_rows_that_could_change_it():
    cases = world(500, 0, skill=3.5)

    asked, unsure = cases.worth_asking(0.005), cases.unsure()

    assert max(len(unsure), len(asked)) < 150
    others = sorted(set(range(500)) - set(asked))
    assert cases.sureness[others].min() >= cases.sureness[asked].max()


def test_a_label_that_the_pool_lacks_can_still_be_the_answer():
    assert joined(Join(), world(1, 0).opinions[0], "new").label == "new"


def test_it_may_ask_with_the_subsets_or_plain_knn_and_never_with_a_prompt_that_fails():
    learned, fewer = Recipe(LearnedRows.of(5)), Recipe(LearnedRows.of(2))
    subset, knn = Recipe.fixed([1, 2]), Recipe(NearestRows.of(5))
    scores = {learned: 0.9, fewer: 0.8, ZERO_SHOT: 0.05, subset: 0.3, knn: None}

    assert set(asking_recipes(scores, 5)) == {learned, subset, knn}
    assert ZERO_SHOT in asking_recipes(scores | {ZERO_SHOT: 0.7}, 5)

"""Whether a job's result is fit to ship, in a few words."""

from dataclasses import dataclass

from app.evaluation.advice import standing_of
from app.evaluation.advised import advised_recipe, default_recipe
from app.evaluation.summary import BESIDE, rival_names
from app.evaluation.ways import Way
from casebook.schemas.cascade import CASCADE
from casebook.schemas.job import Job, ReviseSpec
from casebook.schemas.result import Holdout, Outcome, Result

_OPENINGS: dict[Outcome, str] = {
    "ahead": "Ahead of",
    "level": "Level with",
    "unclear": "Unclear against",
    "behind": "Behind",
}


@dataclass(frozen=True)
class Headline:
    text: str
    tone: str = ""
    """A class in the style sheet, which colours it."""


def headline(job: Job, result: Result) -> Headline:
    """What a job that has succeeded found."""
    if isinstance(job.spec, ReviseSpec):
        rows = job.spec.changes
        return Headline(f"{rows.added:,} added, {rows.fixed:,} fixed, {rows.removed:,} removed")
    holdout = result.holdout
    if holdout and (fall := _fall(holdout)):
        return fall
    if holdout and holdout.cascade and not result.models and advised_recipe(result) == CASCADE:
        cascade, standing = holdout.cascade, standing_of(result, CASCADE)
        text = f"Scored {cascade.score:.0%}, with a call for {cascade.call_share:.0%} of the inputs"
        return Headline(text, standing.outcome if standing else "")
    if holdout and (advice := holdout.advice):
        is_ahead_of_all = advice.outcome == "ahead" and len(holdout.baselines) > 1
        rival = "every baseline" if is_ahead_of_all else rival_names(job.spec)[advice.rival]
        return Headline(f"{_OPENINGS[advice.outcome]} {rival}", advice.outcome)
    if scored := [each for each in result.models if each.score is not None]:
        best = max(scored, key=lambda each: each.score or 0)
        return Headline(f"{best.model} scored highest, at {best.score:.0%}")
    if holdout:
        return _change(holdout) or Headline(f"Scored {holdout.selected.score:.0%}")
    return Headline("Not tested on held-out rows")


def alias_headline(result: Result, alias: str, way: Way) -> Headline:
    standing = standing_of(result, way.id)
    return Headline(f"{alias} serves {way.name}", standing.outcome if standing else "")


def verdict(job: Job, result: Result, way: Way | None, *, is_named: bool) -> str | None:
    """Answers "Should you ship it?" for a way that `is_named` by the caller, or else is advised.

    `way` is None if the advice is to use something that this job cannot serve.
    """
    holdout, names = result.holdout, rival_names(job.spec)
    if holdout and holdout.advice and not is_named:
        if way is None:
            return f"No. Keep {names[holdout.advice.rival]}."
        if way.id == result.recipe.id != default_recipe(result):
            return "Ship the chosen prompt by itself. The cascade did worse."
        if way.id != default_recipe(result):
            return f"No. Ship {names[holdout.advice.rival]} instead, as shown below."
    if holdout and _fall(holdout):
        return "Not as it is. It does worse on these rows than when it was chosen."
    if way is None or (standing := standing_of(result, way.id)) is None:
        return None
    rival = names[standing.rival] if standing.rival else "the chosen prompt"
    beside = f"{way.name.capitalize()} is {BESIDE[standing.outcome]} {rival}"
    saves_calls = way.call_share < 1
    return {
        "ahead": f"Yes. {way.name.capitalize()} beat all that it was compared with.",
        "level": f"Yes. {beside}, {'on fewer calls' if saves_calls else 'though not ahead'}.",
        "unclear": f"These rows cannot tell. {beside}.",
        "behind": f"No. {beside}.",
    }[standing.outcome]


def _fall(holdout: Holdout) -> Headline | None:
    """Says so if an evaluation's cascade or prompt scores less than it did before."""
    cascade, before = holdout.cascade, holdout.earlier_cascade
    if cascade and before and before.interval[1] < 0:
        return Headline(f"The cascade fell from {before.score:.0%} to {cascade.score:.0%}", "worse")
    change = _change(holdout)
    return change if change and change.tone == "worse" else None


def _change(holdout: Holdout) -> Headline | None:
    """An evaluation's score beside the one that its prompt had before."""
    if (earlier := holdout.earlier) is None:
        return None
    before, now = f"{earlier.score:.0%}", f"{holdout.selected.score:.0%}"
    if earlier.interval[1] < 0:
        return Headline(f"Fell from {before} to {now}", "worse")
    if earlier.interval[0] > 0:
        return Headline(f"Rose from {before} to {now}", "better")
    return Headline(f"Scored {now}, against {before} before")

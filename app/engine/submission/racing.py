"""Plans what a job's race chooses among, and what it may spend."""

import hashlib
import json
from typing import Any, get_args

from app.evaluation.allocation import affordable, share_out
from casebook.schemas.job import ROLE_OF, JobSpec
from casebook.schemas.plan import Spend, Split
from casebook.schemas.recipe import SEARCHED, GeneratorName
from casebook.schemas.spec import Budget, SearchSpec
from casebook.schemas.values import Notice

LENT_ROWS = 500
"""The most pool rows that a race is scored on, beside the search's."""
_FEWER_SHOTS = 2
_SHAPES_REPLIES = {"endpoint", "model", "api", "temperature", "extra_body", "max_output_tokens"}


def generators_of(search: SearchSpec) -> list[GeneratorName]:
    return list(get_args(GeneratorName)) if search.generator == "auto" else [search.generator]


def shot_counts(search: SearchSpec, shots_given: bool) -> list[int]:
    if search.generator == "zero-shot":
        return [0]
    if isinstance(search.shots, list):
        return sorted(set(search.shots))
    if shots_given or search.generator != "auto":
        return [search.shots]
    return sorted({0, min(_FEWER_SHOTS, search.shots), search.shots})


def has_race(search: SearchSpec, counts: list[int]) -> bool:
    """A searched subset has one size, so its only rival in a list of counts is 0."""
    if search.instructions:
        return True
    if search.generator in SEARCHED:
        return 0 in counts
    return search.generator == "auto" or len(counts) > 1


def race_plan(
    search: SearchSpec,
    counts: list[int],
    budget: Budget,
    pair: Spend,
    aside: Spend,
    least: int,
    subsets_won: bool = False,
) -> dict[str, Any]:
    """The fields of a `Plan` that say what is raced, and on how many pairs beside `aside`.

    `subsets_won` is of the earlier job's race.
    """
    generators, pairs = generators_of(search), affordable(budget, pair, after=aside)
    is_earned = bool(search.candidates) or (subsets_won and search.generator == "auto")
    shares = share_out(pairs, least, generators, has_race(search, counts), is_earned)
    return {"generators": generators, "shot_counts": counts, **shares._asdict()}


def race_warnings(search: SearchSpec, counts: list[int], generator_pairs: int) -> list[Notice]:
    if generator_pairs or not has_race(search, counts):
        return []
    message = "There are too few calls to compare recipes, so the one that is usually best is used."
    return [Notice(code="generator_not_compared", message=message)]


def digest(spec: JobSpec, split: Split) -> str:
    """Of all that shapes a reply and its score, beside the exemplars and the row."""
    llms = [spec.llms[spec.playing(ROLE_OF[split])]]
    if spec.task.metric == "judge":
        llms.append(spec.llms[spec.playing("judge_llm")])
    sent = [spec.task.model_dump(), *(llm.model_dump(include=_SHAPES_REPLIES) for llm in llms)]
    return hashlib.sha256(json.dumps(sent, sort_keys=True).encode()).hexdigest()[:16]

"""Settles which models an evaluation calls."""

from dataclasses import dataclass, field
from typing import Any

from app.engine.calling.model_keys import SHAPES_REPLIES
from app.engine.evaluate.earlier import EarlierJob
from app.engine.submission.draft import Submitter
from app.models.address import route_url
from app.models.endpoints import check_callable, with_output_of, with_price
from casebook.errors import CasebookError
from casebook.schemas.llm import COMPARED, LlmSpec, Role
from casebook.schemas.requests import EvaluateRequest
from casebook.schemas.values import Notice

_SETTINGS = [name for name in SHAPES_REPLIES if name not in ("endpoint", "base_url", "model")]


@dataclass
class Models:
    """An evaluation's models. `llm` is the one that is scored, and any `target_llm` is the same."""

    llms: dict[Role, LlmSpec] = field(default_factory=dict)
    dialects: dict[str, Any] = field(default_factory=dict)
    """By role, what the servers of those that are inherited are known to take."""
    warnings: list[Notice] = field(default_factory=list)


def choose_models(
    by: Submitter, request: EvaluateRequest, ours: EarlierJob, theirs: EarlierJob | None
) -> Models:
    settings, given, chosen = by.context.settings, by.admit(request.llms), Models()
    llms = chosen.llms

    def assign(role: Role, new: LlmSpec | None, earlier: EarlierJob, its_role: Role) -> None:
        its_role = earlier.spec.playing(its_role)
        old = earlier.spec.llms[its_role]
        if new:
            llms[role] = new if role == "judge_llm" else with_output_of(new, old, settings)
            return
        check_callable(old, settings, role, any_host=by.any_host)
        llms[role] = with_price(old, settings)
        if its_role in earlier.inputs.dialects:
            chosen.dialects[role] = earlier.inputs.dialects[its_role]

    target = given.get("target_llm")
    try:
        assign("llm", target, ours, "target_llm")
    except CasebookError as error:
        if not request.compare:
            raise
        assign("llm", target := given[COMPARED[0]], ours, "target_llm")
        chosen.warnings.append(_replaced(ours.spec.target, llms["llm"], error))
    for role in COMPARED[: len(request.compare)]:
        llms[role] = with_output_of(given[role], ours.spec.target, settings)
        _merge_repeat(llms, role, stated=given[role])
    if target:
        llms["target_llm"] = llms["llm"]
    if ours.spec.task.metric == "judge":
        assign("judge_llm", given.get("judge_llm"), ours, "judge_llm")
    if theirs:
        # A recipe against itself can only be meant to compare two models.
        is_itself = (theirs.id, theirs.scored_id) == (ours.id, ours.scored_id)
        shared = None if is_itself else given.get("target_llm")
        assign("against_llm", given.get("against_llm", shared), theirs, "target_llm")
    return chosen


def replies_alike(one: LlmSpec, other: LlmSpec) -> bool:
    """Whether the two are one model on one server, with the same settings."""
    return _place(one) == _place(other) and all(
        getattr(one, name) == getattr(other, name) for name in _SETTINGS
    )


def _merge_repeat(llms: dict[Role, LlmSpec], role: Role, stated: LlmSpec) -> None:
    """If a compared model was named before, makes the two equal, so that they share their calls.

    The job's own model is known by its name: its settings need not be repeated.
    """
    left_out = [name for name in _SETTINGS if name not in stated.model_fields_set]
    as_own = llms[role].replace(**{name: getattr(llms["llm"], name) for name in left_out})
    alike = [
        other
        for other, llm in llms.items()
        if replies_alike(llm, as_own if other == "llm" else llms[role])
    ]
    newer = {name: value for name in ("api_key", "headers") if (value := getattr(stated, name))}
    first = llms[alike[0]]
    merged = first.replace(price=first.price or stated.price, **newer)
    llms.update({alike[0]: merged, role: merged})


def _place(llm: LlmSpec) -> tuple[object, ...]:
    return llm.endpoint, llm.base_url and route_url(llm), llm.model


def _replaced(own: LlmSpec, first: LlmSpec, error: CasebookError) -> Notice:
    message = (
        f"The job's own model, {own.model}, cannot be called, so {first.model} takes its place, "
        f"and gains are over that. {error.message}"
    )
    return Notice(code="own_model_replaced", message=message)

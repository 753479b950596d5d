"""Judges stored advice again from its intervals, since `level` must now rule out a real loss."""

from math import ceil
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

Document = dict[str, Any]

_JSON = sa.JSON(none_as_null=True)
_INPUTS = sa.table(
    "job_inputs", sa.column("job_id"), sa.column("spec", _JSON), sa.column("plan", _JSON)
)
_CHECKPOINTS = sa.table("checkpoints", sa.column("job_id"), sa.column("result", _JSON))
_RIVALS = {
    "current": "the current prompt",
    "zero_shot": "the prompt with no examples",
    "knn_pool": "plain KNN over the pool",
    "random": "random examples",
}


def upgrade() -> None:
    connection = op.get_bind()
    with_result = sa.select(_CHECKPOINTS.c.job_id).where(_CHECKPOINTS.c.result.is_not(None))
    for job_id in connection.scalars(with_result).all():
        _, result = connection.execute(sa.select(_CHECKPOINTS).filter_by(job_id=job_id)).one()
        if result["holdout"]:
            _, spec, plan = connection.execute(sa.select(_INPUTS).filter_by(job_id=job_id)).one()
            judged = result | {"holdout": _holdout(result, spec, plan)}
            connection.execute(
                sa.update(_CHECKPOINTS).filter_by(job_id=job_id).values(result=judged)
            )


def _holdout(result: Document, spec: Document, plan: Document) -> Document:
    holdout: Document = result["holdout"]
    baselines = {
        name: each | _identity(name, result, spec, plan)
        for name, each in holdout["baselines"].items()
    }
    rows, planned = holdout["rows"], len(plan["holdout"]["rows"])
    judged = holdout | {"baselines": baselines, "unscored": planned - rows, "rows_needed": None}
    if not baselines:
        return judged | {"advice": None}
    scored = f"The prompt scored {holdout['selected']['score']:.0%} on {rows:,} rows."
    if rows < 0.9 * planned:
        why = f"Only that many of the {planned:,} could be scored, so there is no advice."
        return judged | {"advice": None, "summary": f"{scored} {why}"}

    advice = _advice(judged, spec)
    # Format 1 stored no advice, so its summary states none that could now be untrue.
    if advice["outcome"] == "unclear" and holdout.get("advice"):
        rival = f"{_RIVALS[advice['rival']]} ({baselines[advice['rival']]['score']:.0%})"
        judged["summary"] = f"{scored} It is unclear whether it is worth using beside {rival}."
    return judged | {"advice": advice, "rows_needed": _rows_needed(advice, rows)}


def _identity(name: str, result: Document, spec: Document, plan: Document) -> Document:
    """Which of the job's recipes a baseline is, and whether that is the one served."""
    served = result["recipe"]
    if spec["kind"] == "evaluate":
        is_itself = (spec["against"], plan["against_recipe"]) == (spec["evaluate"], served["id"])
        return {"is_served": is_itself and spec["against_llm"] == spec["llm"]}
    current, ids = spec["search"]["current"], {each["id"]: each for each in result["recipes"]}
    is_top_subset = ids.get("best", {}).get("subsets") == [current]
    recipe = {
        "zero_shot": "zero-shot",
        "knn_pool": f"knn-pool-{plan['pool']['shots']}",
        "current": "best" if is_top_subset else "current",
    }.get(name)
    return {"recipe": recipe if recipe in ids else None, "is_served": recipe == served["id"]}


def _advice(holdout: Document, spec: Document) -> Document:
    rivals = {name: holdout["baselines"][name] for name in _RIVALS if name in holdout["baselines"]}
    others = {name: each["interval"] for name, each in rivals.items() if not each["is_served"]}
    least = min(0.5 / holdout["rows"] - 0.05, 0)
    deciding = {
        "behind": [name for name, (_, high) in others.items() if high < 0],
        "unclear": [name for name, (low, _) in others.items() if low <= least],
        "level": [name for name, each in rivals.items() if each["interval"][0] <= 0],
        "ahead": list(rivals),
    }
    outcome = next(outcome for outcome, names in deciding.items() if names)
    rival = max(deciding[outcome], key=lambda name: rivals[name]["score"])
    if outcome != "behind" and (_lacks_a_rival(rivals, spec) or _knows_one_label(holdout)):
        outcome = "unclear"
    against = rivals[rival]
    return {"outcome": outcome, "rival": rival, **{n: against[n] for n in ("gain", "interval")}}


def _lacks_a_rival(rivals: Document, spec: Document) -> bool:
    return spec["kind"] == "optimize" and len(rivals) < (4 if spec["search"]["current"] else 3)


def _knows_one_label(holdout: Document) -> bool:
    """A prompt that is right on only one label is no better than the commonest answer."""
    recall = holdout["selected"].get("recall", {})
    return bool(recall) and sum(score > 0 for score in recall.values()) < 2


def _rows_needed(advice: Document, rows: int) -> int | None:
    low, high = advice["interval"]
    if not low <= 0 <= high:
        return None
    gain, error = (low + high) / 2, (high - low) / (2 * 1.96)
    distance = abs(gain) if advice["outcome"] == "level" else max(gain + 0.05, -gain)
    needed: int = ceil((rows + 2) * (2.8 * error / max(distance, 0.02)) ** 2)
    return max(needed, rows + 1)

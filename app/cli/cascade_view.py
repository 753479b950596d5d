"""A job's cascade as text for people: what it scores and costs, or why there is none."""

from textwrap import indent

from app.cli.terminal import table
from app.evaluation.summary import money
from casebook.schemas.result import Holdout, Result


def cascade_sections(result: Result) -> list[str]:
    cascade, holdout = result.cascade, result.holdout
    if cascade is None:
        return [f"There is no cascade. {result.why_no_cascade}"] if result.why_no_cascade else []
    how = (
        "New inputs go through the cascade. A classifier answers those that it is sure of. For the "
        "others the model is asked, and the two opinions are joined."
    )
    if holdout and holdout.cascade:
        return [how, cascade_table(holdout)]
    expected = (
        f"It scored {cascade.score:.0%} on the rows that it was fitted on, which is likely too "
        f"high, with a call for {cascade.call_share:.0%} of them."
    )
    return [f"{how} {expected}"]


def cascade_table(holdout: Holdout) -> str:
    """The cascade beside its two parts, on the held-out rows. Empty if it was not scored."""
    if (cascade := holdout.cascade) is None:
        return ""
    selected = holdout.selected
    ways = [
        ("the cascade", cascade.score, cascade.call_share, cascade.cost_per_1000),
        ("the chosen prompt alone", selected.score, 1.0, selected.cost_per_1000),
    ]
    if holdout.classifier:
        ways.append(("the classifier alone", holdout.classifier.score, 0.0, 0.0))
    rows = [
        [name, f"{score:.0%}", f"{share:.0%}", _cost(share, cost)]
        for name, score, share, cost in ways
    ]
    heading = ["Answered by", "Score", "Inputs that cost a call", "1,000 inputs cost"]
    return indent(table([heading, *rows]), "  ")


def _cost(call_share: float, cost: float | None) -> str:
    """In money, or in calls if the model is free or has no known price."""
    return money(cost) if cost else f"{1000 * call_share:,.0f} calls"

"""The models that an evaluation compared, as one table."""

from collections import Counter
from collections.abc import Sequence
from textwrap import indent

from app.cli.terminal import one_line, table
from app.evaluation.summary import money
from casebook.schemas.result import ModelScore

_HEADING = ["Model", "Score", "Gain, in points (95% interval)", "Cost of 1,000", "Median latency"]


def sections(models: Sequence[ModelScore]) -> list[str]:
    """What went wrong with any model, and then the table."""
    names = _names(models)
    faults = [
        f"{name} {fault}"
        for name, each in zip(names, models, strict=True)
        if (fault := _fault(each))
    ]
    rows = [
        [
            name,
            "none" if each.score is None else f"{each.score:.1%}",
            "" if each is models[0] else _gain(each),
            "unknown" if each.cost_per_1000 is None else money(each.cost_per_1000),
            "" if each.median_seconds is None else f"{each.median_seconds:.2f} s",
        ]
        for name, each in zip(names, models, strict=True)
    ]
    return ["\n".join(faults), indent(table([_HEADING, *rows]), "  ")]


def _names(models: Sequence[ModelScore]) -> list[str]:
    """Two with one name, on two servers or with other settings, are told apart by their roles."""
    count = Counter(each.model for each in models)
    return [
        one_line(each.model if count[each.model] == 1 else f"{each.model} ({each.role})")
        for each in models
    ]


def _gain(model: ModelScore) -> str:
    if model.gain is None or model.interval is None:
        return ""
    gain, low, high = (100 * each for each in (model.gain, *model.interval))
    return f"{gain:+.1f} ({low:+.1f} to {high:+.1f})"


def _fault(model: ModelScore) -> str | None:
    if model.error:
        return f"failed, with {model.rows:,} rows scored. {model.error.message}"
    if model.score is None:
        return f"has no score: an outage or the budget left only {model.rows:,} rows scored."
    causes = ", ".join(f"{count:,} {cause}" for cause, count in model.failures.items())
    return f"scored 0 where its call failed: {causes}." if causes else None

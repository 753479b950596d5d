"""The cascade as JSON. `casebook.answering` has the code that follows it."""

from typing import Literal

from pydantic import Field

from casebook.schemas.values import Interval, Value

CASCADE, CLASSIFIER = "cascade", "classifier"
"""The two recipes that are not prompts."""


class Join(Value):
    """How the classifier's opinion and one prompt's answer combine.

    A stored join must answer alike in every release, so a change needs a new `version`.
    """

    version: Literal[1] = 1
    weights: tuple[float, float, float] = (1.0, 2.0, 0.0)
    """Of the classifier's log chance, of the model's naming a label, and of log(1 + count)."""
    said: list[str] = Field(default_factory=list)
    right: list[str] = Field(default_factory=list)
    counts: list[float] = Field(default_factory=list)
    """On `counts[i]` rows, the model said `said[i]` where `right[i]` was the answer."""


class Cascade(Value):
    """The classifier answers the inputs that it is sure of. For the others the model is asked."""

    recipe: str
    """The id of the prompt that it asks with."""
    call_share: float
    """The share of inputs that is expected to cost a call."""
    score: float
    """As expected from the rows that it was fitted on, so a little high. Quote the holdout."""
    threshold: float
    """The classifier answers alone if it is at least this sure, and the input is like its rows."""
    curve: list[tuple[float, float]] = Field(default_factory=list)
    """The `call_share` and `score` that other thresholds would give, from the fewest calls up."""
    new_labels: list[str] = Field(default_factory=list)
    """Labels that came after it was fitted. An input that may have one goes to the model."""


class CascadeMistake(Value):
    """A held-out row that the cascade got wrong."""

    row: int
    answer: str | None
    """Null if its call failed."""
    confidence: float | None
    was_asked: bool
    """Whether it went to the model."""
    asked_answer: str | None
    """The model's own answer, if one could be read."""


class HeldOutCascade(Value):
    """The cascade on the held-out rows."""

    score: float
    interval: Interval
    call_share: float
    gain: float
    """Its score minus the chosen prompt's, on the same rows."""
    gain_interval: Interval
    calls_per_1000: int
    """For 1,000 inputs. One that is asked about costs a call for each of the task's `samples`."""
    prompt_tokens: float | None = None
    """The mean length of the prompts that it sent."""
    cost_per_1000: float | None = None
    """Of answering 1,000 inputs. Null if the model's price is unknown."""
    wrong: int = 0
    """How many rows it got wrong."""
    mistakes: list[CascadeMistake] = Field(default_factory=list)
    """Up to 50 of those, the most confident first."""

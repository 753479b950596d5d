"""The ask/tell protocol, by which the search and the race have their pulls paid for.

A driver asks until it gets None, runs those pulls in any order, and tells their outcomes in the
order asked. The bandit decides how far ahead it may be asked, so its decisions never depend on
which reply came first:

    while True:
        while (pull := bandit.ask(allowance)) is not None:
            start(pull)
        if not bandit.pending:
            break
        bandit.tell(outcome_of(bandit.pending[0]))
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

ArmT = TypeVar("ArmT", covariant=True)
State = dict[str, Any]
"""Plain JSON, with a format version."""

OVERLAP = 1.6
"""Calls kept pending for each one that may be in flight. Pulls are told in order, so without the
slack one slow reply would idle the endpoint."""


@dataclass(frozen=True)
class Pull(Generic[ArmT]):
    """Asks for a trial of one arm on each of some rows."""

    arm: ArmT
    """A subset in the search, and a recipe's name in the race."""
    rows: tuple[int, ...]


@dataclass(frozen=True)
class Outcome:
    """What a pull showed, row by row."""

    scores: tuple[float | None, ...]
    """From 0 to 1, unless rows are weighted. None says nothing about the arm."""
    answers: tuple[int | None, ...] = ()
    """The label that the model gave, where it gave one."""
    usable: bool = True
    """False if the arm does not fit the model's context. It must not be pulled or returned."""
    failed: tuple[int, ...] = ()
    """The rows that an outage left unscored."""
    tokens: int = 0
    """Of the scored prompts, as the endpoint counted them."""


class Bandit(Protocol[ArmT]):
    @property
    def pending(self) -> Sequence[Pull[ArmT]]:
        """Pulls asked and not yet told, oldest first. They survive `dump`."""

    @property
    def spent(self) -> int:
        """Distinct trials asked for so far. A repeated one is free."""

    def ask(self, allowance: int) -> Pull[ArmT] | None:
        """The next pull, or None to wait for a `tell` or to stop. Asking in vain changes nothing.

        `spent` never passes `allowance`, which may cut a bandit short but must not steer it.
        """

    def tell(self, outcome: Outcome) -> None:
        """Takes the outcome of the oldest pending pull."""

    def dump(self) -> State: ...

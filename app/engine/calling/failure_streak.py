"""Pauses a job that has gone too long without an answer that could be scored."""

from collections import Counter
from collections.abc import Iterable

from app.engine.calling.stop_signal import Stop, StopSignal
from app.models.language_model import Fault
from app.store.calls import CallResult
from casebook.schemas.job import Call
from casebook.schemas.values import Notice

NOTHING_SCORED = "nothing_scored"
_MOST_FAILURES = 100
_OVERFLOWS_TO_A_FAILURE = 5
"""An overflow is free, and a search may meet many subsets that are too long before one fits."""


class FailureStreak:
    def __init__(self, stored: Iterable[CallResult], signal: StopSignal) -> None:
        """`stored` is oldest first, so that a streak outlasts its slice."""
        self._signal = signal
        self._faults: Counter[str] = Counter()
        self._messages: dict[str, str] = {}
        for result in stored:
            if not result.inherited:
                self._count(result)

    def add(self, call: Call) -> None:
        pauses = self._pauses_due()
        self._count(CallResult.of(call))
        has_no_score = call.split == "backlog"
        if has_no_score and not call.error:
            self._faults.clear()
        if call.error:
            self._messages[call.error.code] = call.error.message
        # A job that was resumed gets as many failures again.
        if self._pauses_due() > pauses:
            cause = self._messages[max(self._messages, key=self._faults.__getitem__)]
            message = (
                f"Nothing was {'answered' if has_no_score else 'scored'} in the last "
                f"{self._faults.total()} calls. {cause} Resume the job to go on regardless."
            )
            self._signal.send(Stop("paused", Notice(code=NOTHING_SCORED, message=message)))

    def _count(self, result: CallResult) -> None:
        if result.fault:
            self._faults[result.fault] += 1
        elif result.score is not None:
            self._faults.clear()

    def _pauses_due(self) -> int:
        overflows = self._faults[Fault.OVERFLOW]
        failures = self._faults.total() - overflows + overflows // _OVERFLOWS_TO_A_FAILURE
        return failures // _MOST_FAILURES

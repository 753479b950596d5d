"""Whether two formulas are equal, as math-verify sees it.

A short formula such as `9^{9^{9^9}}` can keep it busy for ever, and its own time limit works only
on the main thread. So it runs in a child process, which is started on first use.
"""

import atexit
import logging
import threading
from functools import lru_cache, partial

from app.child import Child, Killed
from casebook.schemas.limits import MB

_SECONDS = 5
_STARTING_SECONDS = 120
_MEMORY = 1024 * MB


class _Comparer:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: Child | None = None
        atexit.register(self._close)

    def compare(self, answer: str, expected: str, tolerance: float) -> bool:
        with self._lock:
            if self._child is None or not self._child.is_running:
                self._close()
                self._child = _started()
            comparison = partial(_compare, answer, expected, tolerance)
            try:
                return self._child.call(comparison, _SECONDS, _MEMORY)
            except Killed:
                return False

    def _close(self) -> None:
        if self._child:
            self._child.close()


def _started() -> Child:
    """A child that has loaded math-verify, so that loading does not count against a formula."""
    child = Child()
    # A broken installation must not pass for wrong answers.
    if not child.call(partial(_compare, "1", "1", 0), _STARTING_SECONDS, _MEMORY):
        raise RuntimeError("math-verify does not run. Install Casebook's dependencies again.")
    return child


def _compare(answer: str, expected: str, tolerance: float) -> bool:
    """Runs in the child, which alone pays for these slow imports."""
    from latex2sympy2_extended import NormalizationConfig, latex2sympy
    from math_verify import verify

    # It would warn that its own time limit is off, and log the formulas that it cannot read.
    logging.disable()
    repairs = NormalizationConfig(malformed_operators=True, nits=True)
    try:
        ours = latex2sympy(answer, normalization_config=repairs)
        theirs = latex2sympy(expected, normalization_config=repairs)
        if tolerance and all(getattr(each, "is_number", False) for each in (ours, theirs)):
            return bool(abs((ours - theirs).evalf()) <= tolerance * abs(theirs.evalf()))
        return bool(verify(theirs, ours, timeout_seconds=None))
    except Exception:  # the parser raises nothing more specific
        return False


_COMPARER = _Comparer()


@lru_cache(maxsize=4096)
def are_equal(answer: str, expected: str, tolerance: float) -> bool:
    """Both are LaTeX. What cannot be read, or compared within the limits, is unequal."""
    return _COMPARER.compare(answer, expected, tolerance)

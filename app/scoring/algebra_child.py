"""The child process of algebra.py: a comparison for each line of its input, until that ends."""

import faulthandler
import json
import sys

from latex2sympy2_extended import NormalizationConfig, latex2sympy
from math_verify import verify

_SECONDS = 5
_REPAIRS = NormalizationConfig(malformed_operators=True, nits=True)


def _are_equal(answer: str, expected: str, tolerance: float) -> bool:
    ours, theirs = (latex2sympy(text, normalization_config=_REPAIRS) for text in (answer, expected))
    if tolerance and all(getattr(each, "is_number", False) for each in (ours, theirs)):
        return bool(abs((ours - theirs).evalf()) <= tolerance * abs(theirs.evalf()))
    return bool(verify(theirs, ours, timeout_seconds=None))


def _serve() -> None:
    for line in sys.stdin:
        # This watchdog needs no turn from the interpreter, so it also ends one huge multiplication.
        faulthandler.dump_traceback_later(_SECONDS, exit=True)
        try:
            equal = _are_equal(*json.loads(line))
        except Exception:  # the parser raises nothing more specific
            equal = False
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(equal), flush=True)


if __name__ == "__main__":
    _serve()

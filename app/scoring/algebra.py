"""Whether two formulas are equal, as math-verify sees it.

A short formula such as `9^{9^{9^9}}` can keep it busy for ever, and its own time limit works only
on the main thread. So it runs in a child process, which is started on first use and ends itself
when a comparison takes too long. The answer still depends on nothing but the two formulas.
"""

import atexit
import json
import subprocess
import sys
import threading
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec


class _Child:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        atexit.register(self._stop)

    def ask(self, question: str) -> str:
        """Empty if the child gave up."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._start()
            if not (answer := self._exchange(question)):
                self._stop()
            return answer

    def _start(self) -> None:
        self._stop()
        script = find_spec("app.scoring.algebra_child")
        assert script and script.origin
        self._process = subprocess.Popen(
            # -P keeps this folder's `numbers.py` from hiding the standard library's.
            [sys.executable, "-P", script.origin],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,  # Ctrl-C is for the parent, which may still be scoring
        )
        # A broken installation must not pass for wrong answers.
        if self._exchange(json.dumps(["1", "1", 0])) != "true":
            self._stop()
            raise RuntimeError("math-verify does not run. Install Casebook's dependencies again.")

    def _exchange(self, question: str) -> str:
        assert self._process and self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            print(question, file=self._process.stdin, flush=True)
        return self._process.stdout.readline().strip()

    def _stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None


_CHILD = _Child()


@lru_cache(maxsize=4096)
def are_equal(answer: str, expected: str, tolerance: float) -> bool:
    """Both are LaTeX. What cannot be read, or compared in time, is unequal."""
    return _CHILD.ask(json.dumps([answer, expected, tolerance])) == "true"

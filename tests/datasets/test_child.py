import os
import signal
from functools import partial
from operator import mul

import psutil
import pytest

from app.child import Child, Killed, OutOfMemory, OutOfTime
from casebook.schemas.limits import MB


def test_a_child_returns_or_raises_and_is_gone_once_closed():
    with Child() as child:
        pid = child.call(os.getpid, 5, 200 * MB)
        with pytest.raises(ValueError, match="seven"):
            child.call(partial(int, "seven"), 5, 200 * MB)
        assert child.call(os.getpid, 5, 200 * MB) == pid != os.getpid()
    assert not psutil.pid_exists(pid)


@pytest.mark.parametrize(
    ("function", "seconds", "cause"),
    [
        (partial(pow, 9, 9**8), 0.1, OutOfTime),
        (partial(mul, b"a", 500 * MB), 60, OutOfMemory),
        (partial(signal.raise_signal, signal.SIGKILL), 60, Killed),
    ],
)
def test_a_child_is_ended_even_inside_one_call_to_c(function, seconds, cause):
    with Child() as child:
        with pytest.raises(Killed) as caught:
            child.call(function, seconds, 100 * MB)
        assert (caught.type, child.is_running) == (cause, False)

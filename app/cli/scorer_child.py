"""The child of scorer_process.py: calls the user's function, on its main thread.

It imports nothing from `app`, since the user's own package may be called `app` too.
"""

import os
import runpy
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from casebook.scorer import Responder, responder_for


def _load(file: Path, name: str) -> Responder:
    sys.path[:0] = [str(file.resolve().parent), str(Path.cwd())]
    function: object = runpy.run_path(str(file), run_name=file.stem).get(name)
    if not callable(function):
        raise LookupError(f"it has no function named {name}")
    return responder_for(function)


def _end_with_parent(stdin: int) -> None:
    """Ends the process when the parent is gone, even in the middle of a call."""
    os.read(stdin, 1)
    os._exit(0)


def _serve(file: str, name: str, descriptor: str) -> None:
    threading.Thread(target=_end_with_parent, args=[os.dup(0)], daemon=True).start()
    os.set_inheritable(int(descriptor), False)
    parent = Connection(int(descriptor))
    try:
        respond = _load(Path(file), name)
    except (Exception, SystemExit) as error:
        parent.send(f"{type(error).__name__}: {error}")
        return
    parent.send(None)
    with suppress(EOFError):
        while True:
            parent.send(respond(parent.recv()))


if __name__ == "__main__":
    _serve(*sys.argv[1:])

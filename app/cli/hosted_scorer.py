"""`--metric FILE.py:FUNCTION`: the user's function as a scorer, for as long as the command runs."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from casebook._scorer import scorer_spec
from casebook._transport import Json
from casebook.errors import Invalid
from casebook.schemas.spec import ScorerSpec

FLAG = "--metric FILE.py:FUNCTION"
_SHARE_OF_TIMEOUT = 2 / 3
_CHILD = Path(__file__).with_name("scorer_child.py")


def names_function(metric: str | None) -> bool:
    return metric is not None and (":" in metric or metric.endswith(".py"))


@contextmanager
def hosted(metric: str | None, service_url: str | None) -> Iterator[Callable[[Json], Json]]:
    """Gives the `scorer` key for a job's body or spec. That is empty if there is no `metric`."""
    if metric is None:
        yield lambda _: {}
        return
    file, _, name = (metric + ":score" * metric.endswith(".py")).rpartition(":")
    if service_url and urlsplit(service_url).hostname not in ("127.0.0.1", "localhost", "::1"):
        raise Invalid(
            "scorer_out_of_reach",
            "A service on another machine cannot reach a function on this one. Serve the function "
            "where it can, and give its URL as `scorer` in a job file.",
        )
    # In its own session, Ctrl-C does not end it before the job has paused.
    with subprocess.Popen(
        [sys.executable, "-P", "-u", _CHILD, Path(file).absolute(), name],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as child:
        try:
            assert child.stdout
            started = json.loads(child.stdout.readline() or '{"error": "its process ended"}')
            if "error" in started:
                raise Invalid("unusable_scorer", f"{file} cannot score: {started['error']}.")
            yield partial(_scorer, started)
        finally:
            child.kill()


def _scorer(started: Json, job: Json) -> Json:
    given = job.get("scorer") or {}
    timeout = given.get("timeout", ScorerSpec.model_fields["timeout"].default)
    # The child must give up before the service does, to say why and start again.
    seconds = _SHARE_OF_TIMEOUT * timeout if isinstance(timeout, int | float) else 0
    spec = scorer_spec(started["port"], started["token"])
    spec["headers"]["X-Seconds"] = str(seconds)
    return {"scorer": given | spec}

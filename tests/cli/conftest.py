import json
import os
import signal
import sys
from dataclasses import dataclass

import pytest

from app.cli.main import main
from tests.support.tickets import FILE


@dataclass(frozen=True)
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def refusal(self) -> str:
        """The one line of a command that was refused."""
        assert (self.code, self.out) == (1, ""), self.err
        [line] = [line for line in self.err.splitlines() if line.startswith("Error: ")]
        assert self.err.endswith(f"{line}\n")
        return line


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    """Keeps the command from the developer's own service, jobs and keys."""
    monkeypatch.setenv("CASEBOOK_DEFAULT_PORT", "0")
    monkeypatch.setenv("CASEBOOK_HOME", str(tmp_path / "home"))
    for name in [name for name in os.environ if name.startswith("OPENAI_")]:
        monkeypatch.delenv(name)
    return tmp_path / "home"


@pytest.fixture
def casebook(monkeypatch, capsys):
    """Runs the command in this process, which has imported torch already."""

    def call(*arguments: object) -> Outcome:
        monkeypatch.setattr(sys, "argv", ["casebook", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            main()
        return Outcome(exit_.value.code, *capsys.readouterr())

    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield call
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def served(shared_service, monkeypatch):
    monkeypatch.setenv("CASEBOOK_URL", shared_service.url)


@pytest.fixture
def tickets(tmp_path):
    """A file of 40 tickets."""
    file = tmp_path / "tickets.csv"
    file.write_bytes(b"".join(FILE.read_bytes().splitlines(keepends=True)[:41]))
    return file


@pytest.fixture
def short(llm):
    """The flags of a short job on the mock."""
    return ["--base-url", llm.url, "--model", "mock", "--holdout", 5, "--max-calls", 60]


@pytest.fixture
def tiny(llm):
    """The flags of a job of a few calls, for a test that is not about its course."""
    small = ["--generator", "best", "--validation", 4, "--holdout", 2, "--max-calls", 20]
    return ["--base-url", llm.url, "--model", "mock", *small]

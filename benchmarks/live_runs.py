"""What one method scored on one task, as a JSON file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

KNN = "knn"
DSPY = "dspy-"
"""Starts the name of each of DSPy's methods."""


@dataclass(frozen=True)
class Key:
    model: str
    precision: str
    task: str
    method: str
    seed: int

    def path(self, data: Path) -> Path:
        model = f"{Path(self.model).name}-{self.precision}"
        return data / "runs" / model / self.task / f"{self.method}.{self.seed}.json"


@dataclass(frozen=True)
class Run:
    key: Key
    scores: list[float]
    """One for each test row, in order."""
    calls: int
    """What choosing the prompt would be billed. A reply that came from the disk counts."""
    entrants: dict[str, list[float]] = field(default_factory=dict)
    """The same scores for other recipes of the job, by id. The name is a key in stored runs."""
    details: dict = field(default_factory=dict)

    def save(self, data: Path) -> None:
        path = self.key.path(data)
        path.parent.mkdir(parents=True, exist_ok=True)
        # Renamed into place, so that a report never reads half a file.
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(asdict(self)))
        draft.replace(path)

    @classmethod
    def read(cls, path: Path) -> Self:
        stored = json.loads(path.read_text())
        return cls(**stored | {"key": Key(**stored["key"])})


def read_all(data: Path) -> list[Run]:
    return [Run.read(path) for path in sorted(data.glob("runs/*/*/*.json"))]

"""The look that the benchmarks' plots share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def panels(path: Path, count: int = 1, height: float = 3.6) -> Iterator[Sequence[Any]]:
    """Matplotlib axes side by side, saved to `path` as a small PNG at the end of the block."""
    from matplotlib.figure import Figure  # only an extra installs it

    figure = Figure(figsize=(9, height), layout="constrained")
    row = figure.subplots(1, count, squeeze=False)[0]
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    yield row
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)

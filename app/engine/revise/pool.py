"""Works out which of the corrected rows may be exemplars, and what stands for each earlier one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from app.datasets.checks.rows import Inspection
from app.engine.revise.matching import Matches
from app.planning.plan import PoolPlan
from casebook.prompting.input_readers import SharedTextReader, StoredReader
from casebook.retrieval.shared_text import phrases
from casebook.schemas.task import Task
from casebook.schemas.values import Row


@dataclass(frozen=True)
class RevisedPool:
    rows: list[int]
    """Those that may be exemplars."""
    moved: dict[int, int]
    """From an earlier row's number to that of the row that is shown in its place."""
    left_out: int
    """How many usable rows stay out, because the earlier job kept them out."""


def revise_pool(
    earlier: PoolPlan, old: Inspection, new: Inspection, matches: Matches
) -> RevisedPool:
    """A row that was kept out, as by `search.exclude`, stays out until it is fixed."""
    kept_out = set(earlier.served("succeeded").outside).intersection(old.usable)
    still_out = {matches.unchanged[row] for row in kept_out if row in matches.unchanged}
    rows = [row for row in new.usable if row not in still_out]
    # A row's match may be a duplicate, which is not used, of another row with its input.
    with_input = {new.inputs[row]: row for row in reversed(rows)}
    moved = {row: with_input[key] for row, key in enumerate(old.inputs) if key in with_input}
    pool = set(rows)
    moved |= {row: to for row, to in (matches.unchanged | matches.fixed).items() if to in pool}
    return RevisedPool(rows, moved, len(new.usable) - len(rows))


def kept_working(working: Mapping[int, str], matches: Matches, pool: RevisedPool) -> dict[int, str]:
    """The generated working of the rows that are unchanged, by their new numbers."""
    rows = set(pool.rows)
    return {to: text for row, text in working.items() if (to := matches.unchanged.get(row)) in rows}


def reader_for(reader: StoredReader, task: Task, rows: Sequence[Row]) -> StoredReader:
    """The reader without the shared phrases that no row has now. It reads these rows as before."""
    if not isinstance(reader, SharedTextReader):
        return reader
    unseen = set(reader.shared)
    for row in rows:
        if not unseen:
            break
        for text in reader.turn_texts(task, row):
            unseen.difference_update(phrases(text).tolist())
    return reader.replace(shared=[phrase for phrase in reader.shared if phrase not in unseen])

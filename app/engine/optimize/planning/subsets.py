"""Checks on the rows that a caller names in `search`: `candidates`, `current` and `exclude`."""

from collections.abc import Iterator, Sequence

from casebook.errors import Invalid
from casebook.prompting.expected import gold
from casebook.schemas.spec import SearchSpec
from casebook.schemas.task import Task
from casebook.schemas.values import Row


def settle_shots(search: SearchSpec) -> SearchSpec:
    """Takes the count of shots from the candidates, unless the caller gave one."""
    if not search.candidates or isinstance(search.shots, list):
        return search
    lengths = {len(subset) for subset in search.candidates}
    if "shots" in search.model_fields_set and lengths != {search.shots}:
        raise Invalid(
            "candidate_length",
            f"`search.shots` is {search.shots}, but a candidate has "
            f"{min(lengths - {search.shots})} rows. Leave `shots` out to allow any length.",
            "search.candidates",
        )
    return search.model_copy(update={"shots": max(lengths)})


def pinned_rows(
    search: SearchSpec, task: Task, rows: Sequence[Row], inputs: Sequence[str]
) -> set[int]:
    """The rows that these subsets show, which must stay in the pool."""
    pinned: set[int] = set()
    for param, where, subset in _named(search):
        for row in subset:
            if not 0 <= row < len(rows):
                message = f"{where} names row {row}, but the dataset has rows 0 to {len(rows) - 1}."
                raise Invalid("row_out_of_range", message, param)
            if row not in pinned and not (inputs[row] and gold(task, rows[row])):
                message = f"{where} names row {row}, which lacks an input or an answer."
                raise Invalid("unusable_row", message, param)
            pinned.add(row)
        if len({inputs[row] for row in subset}) < len(subset):
            message = f"{where} shows one example twice: two of the rows {subset} are the same."
            raise Invalid("repeated_exemplar", message, param)
    return pinned


def excluded_rows(search: SearchSpec, row_count: int) -> set[int]:
    excluded, param = set(search.exclude), "search.exclude"
    if outside := [row for row in excluded if not 0 <= row < row_count]:
        message = f"`{param}` names row {outside[0]}, but the rows are 0 to {row_count - 1}."
        raise Invalid("row_out_of_range", message, param)
    if named := excluded & search.named_rows:
        message = f"Row {min(named)} is in `{param}`, and also in a subset that you named."
        raise Invalid("excluded_exemplar", message, param)
    return excluded


def _named(search: SearchSpec) -> Iterator[tuple[str, str, list[int]]]:
    for number, subset in enumerate(search.candidates or ()):
        yield "search.candidates", f"Candidate {number}", subset
    if search.current_rows:
        yield "search.current", "`search.current`", search.current_rows

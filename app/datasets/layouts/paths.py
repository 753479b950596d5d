"""The fields and dotted paths that a dataset's rows have."""

from collections.abc import Iterator, Sequence
from itertools import chain

from app.datasets.sampling import sample
from casebook.prompting.lookup import field_value, parsed
from casebook.prompting.text import fold
from casebook.schemas.values import Row

_SHOWN_ROWS = 5
_SHOWN_DEPTH = 7


def field_names(rows: Sequence[Row]) -> list[str]:
    """Every field. Where rows spell a name differently, the first spelling stands for all."""
    fields = dict.fromkeys(rows[0])
    seen = set(map(fold, fields))
    for name in dict.fromkeys(chain.from_iterable(rows)):
        if fold(name) not in seen:
            seen.add(fold(name))
            fields[name] = None
    return list(fields)


def values_of(field: str, rows: Sequence[Row]) -> list[object]:
    """A sample of the field's values that are not empty, with JSON in cells parsed."""
    values = (parsed(field_value(row, field)) for row in sample(rows))
    return [value for value in values if not is_empty(value)]


def is_empty(value: object) -> bool:
    return not value.strip() if isinstance(value, str) else value in (None, [], {})


def paths_in(field: str, rows: Sequence[Row]) -> list[str]:
    """The path to each key of a field that holds objects. Nothing if it holds anything else."""
    values = values_of(field, rows)
    objects = [value for value in values if isinstance(value, dict)]
    if not objects or len(objects) < len(values):
        return []
    filled = [{str(key): v for key, v in each.items() if v is not None} for each in objects]
    return [f"{field}.{key}" for key in field_names(filled)]


def with_paths(fields: Sequence[str], rows: Sequence[Row]) -> list[str]:
    """The fields, and then the paths into them, for a refusal to offer."""
    wanted = set(fields)
    cells = (cell for row in rows[:_SHOWN_ROWS] for cell in row.items() if cell[0] in wanted)
    paths = (path for name, value in cells for path in _leaves(name, parsed(value)))
    return list(dict.fromkeys(chain(fields, paths)))


def _leaves(path: str, value: object, depth: int = 0) -> Iterator[str]:
    if isinstance(value, dict) and depth < _SHOWN_DEPTH:
        for key, inner in value.items():
            yield from _leaves(f"{path}.{key}", inner, depth + 1)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield from _leaves(f"{path}.0", value[0], depth + 1)
    else:
        yield path

"""Hugging Face stores a label as a number, and the labels' names in the Parquet metadata."""

import json
from collections.abc import Mapping

_UNLABELLED = -1


def features_of(metadata: Mapping[bytes, bytes] | None) -> object:
    """The description of the columns, or None if the file has none that can be read."""
    try:
        return json.loads((metadata or {})[b"huggingface"])["info"]["features"]
    except (KeyError, TypeError, ValueError, RecursionError):
        return None


def with_names(value: object, feature: object) -> object:
    """The value, with each `ClassLabel` in it named."""
    match value, feature:
        case list(items), [inner] | {"_type": str(), "feature": inner}:
            return [with_names(item, inner) for item in items]
        # A sequence of objects is stored as an object of lists.
        case dict(), {"_type": "Sequence", "feature": dict(inner)}:
            return with_names(value, {name: [each] for name, each in inner.items()})
        case dict(fields), dict(inner):
            return {name: with_names(item, inner.get(name)) for name, item in fields.items()}
        case int(number), {"_type": "ClassLabel", "names": list(labels)}:
            if number == _UNLABELLED:
                return None
            return labels[number] if 0 <= number < len(labels) else number
    return value

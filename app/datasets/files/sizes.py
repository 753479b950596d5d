"""The size limits of a dataset. Each reader applies them as soon as it can tell."""

from app.datasets.values import inside, measure, too_long
from casebook.errors import TooLarge
from casebook.schemas import limits
from casebook.schemas.values import Row

LONGEST_IN_BACKLOG = limits.ROW_CHARACTERS
"""A backlog keeps a value that is too long to use, so that only its own row gets an error."""


def check_bytes(count: int, what: str) -> None:
    if count > limits.DATASET_BYTES:
        raise TooLarge(
            "dataset_too_large",
            f"{what} is larger than {limits.DATASET_BYTES // limits.MB} MB. "
            "Send a sample of the rows, or fewer fields.",
        )


def check_row_count(count: int) -> None:
    if count > limits.DATASET_ROWS:
        raise TooLarge(
            "too_many_rows",
            f"The dataset has more than {limits.DATASET_ROWS:,} rows. Send a sample of them.",
        )


def row_size(row: Row, where: str, longest: int = limits.VALUE_CHARACTERS) -> int:
    """Checks the row's values, and counts the characters in them."""
    total = 0
    for name, value in row.items():
        size = measure(value, inside(where, name), 1, longest)
        if size > longest:
            raise too_long(inside(where, name), longest)
        total += size
    if total > limits.ROW_CHARACTERS:
        raise row_too_long(where)
    return total


def row_too_long(where: str, fix: str = "Shorten it.") -> TooLarge:
    message = f"{where} is longer than {limits.ROW_CHARACTERS:,} characters. {fix}"
    return TooLarge("row_too_long", message)

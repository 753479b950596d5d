"""The size limits of a dataset. Each reader applies them as soon as it can tell."""

from casebook.errors import TooLarge
from casebook.schemas import limits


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


def row_too_long(where: str) -> TooLarge:
    return TooLarge(
        "row_too_long",
        f"{where} is longer than {limits.ROW_CHARACTERS:,} characters, and a value may have "
        f"{limits.VALUE_CHARACTERS:,}. Shorten it.",
    )

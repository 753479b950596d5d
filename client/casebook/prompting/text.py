"""The form in which the names of fields are compared."""

import unicodedata


def fold(text: str) -> str:
    """Without letter case and stray spaces."""
    return " ".join(unicodedata.normalize("NFC", text.casefold()).split())

"""Makes what a server says safe to store and show."""

import html
import json
import re
from collections.abc import Iterable
from urllib.parse import quote

from casebook.reading.reply_text import storable
from casebook.schemas.llm import LlmSpec

_MASK = "[secret]"
_QUOTE_CHARACTERS = 500
_DISTINCTIVE = 8
"""A shorter secret, such as the key `ollama`, may well be part of an honest answer."""
_CREDENTIAL = re.compile("auth|key|token|secret|pass|cookie|credential|session|signature", re.I)
_PLAIN_WORDS = re.compile(r"([A-Z]?[a-z]{1,14}|[A-Z]{1,14})( [A-Za-z]{1,14})*")


class Scrubber:
    def __init__(self, llm: LlmSpec) -> None:
        headers = {name: value.get_secret_value().strip() for name, value in llm.headers.items()}
        key = llm.api_key.get_secret_value().strip() if llm.api_key else ""
        # Such a header, as `X-Team: shipping`, names something and opens nothing.
        may_be_keys = (
            value
            for name, value in headers.items()
            if _CREDENTIAL.search(name) or not _PLAIN_WORDS.fullmatch(value)
        )
        self._secrets = _forms([key, *headers.values()])
        self._keys = [form for form in _forms([key, *may_be_keys]) if len(form) >= _DISTINCTIVE]

    def answer(self, text: str, known: Iterable[str] = ()) -> str:
        """`text` without NUL, lone surrogates, or anything that can only be a secret.

        What stands in the `known` texts, such as the prompt, is the caller's own data.
        """
        text, known = storable(text), list(known)
        for key in self._keys:
            if key in text and not any(key.lower() in each.lower() for each in known):
                text = text.replace(key, _MASK)
        return text

    def message(self, text: str) -> str:
        """`text` without any secret. A short one counts only where it stands as a word."""
        text = storable(text)
        for secret in self._secrets:
            edges = "{}" if len(secret) >= _DISTINCTIVE else r"(?<!\w){}(?!\w)"
            text = re.sub(edges.format(re.escape(secret)), _MASK, text)
        return text

    def quote(self, text: str) -> str:
        """`text` as a short line with no secret.

        It is cut last, as half a secret would be missed.
        """
        return " ".join(self.message(text).split())[:_QUOTE_CHARACTERS]


def _forms(secrets: list[str]) -> list[str]:
    """The ways in which the secrets may be written, longest first.

    A server may echo `Bearer TOKEN` without its first word, and escaped.
    """
    values = {*secrets, *(secret.rpartition(" ")[2] for secret in secrets)}
    forms = {form for value in values if value for form in _spellings(value)}
    return sorted(forms, key=len, reverse=True)


def _spellings(secret: str) -> set[str]:
    in_json = json.dumps(secret)[1:-1]
    return {
        secret,
        in_json,
        in_json.replace("/", r"\/"),
        quote(secret),
        quote(secret, safe=""),
        html.escape(secret),
    }

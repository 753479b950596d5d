"""Makes what a server says safe to store and show."""

import html
import json
import re
from urllib.parse import quote

from app.domain.llm import LlmSpec

_MASK = "[secret]"
_QUOTE_CHARACTERS = 500
_DISTINCTIVE = 8
"""A shorter secret, such as the key `ollama`, may well be part of an honest answer."""
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Scrubber:
    def __init__(self, llm: LlmSpec) -> None:
        secrets = [llm.api_key, *llm.headers.values()]
        values = {secret.get_secret_value().strip() for secret in secrets if secret}
        # A server may echo `Bearer TOKEN` without its first word, and escaped.
        values |= {value.rpartition(" ")[2] for value in values}
        forms = {form for value in values if value for form in _spellings(value)}
        ordered = sorted(forms, key=len, reverse=True)
        self._long = [form for form in ordered if len(form) >= _DISTINCTIVE]
        self._short = [form for form in ordered if len(form) < _DISTINCTIVE]

    def answer(self, text: str) -> str:
        """`text` without NUL, lone surrogates, or anything that can only be a secret."""
        text = _UNSTORABLE.sub("", text)
        for secret in self._long:
            text = text.replace(secret, _MASK)
        return text

    def message(self, text: str) -> str:
        """The same, also without short secrets where they stand as words."""
        text = self.answer(text)
        for secret in self._short:
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", _MASK, text)
        return text

    def quote(self, text: str) -> str:
        """One short line. It is cut last, since half a secret would not be recognised."""
        return " ".join(self.message(text).split())[:_QUOTE_CHARACTERS]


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

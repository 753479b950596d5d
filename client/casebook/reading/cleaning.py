"""Takes out of a reply what the model did not mean as text: its thinking and control tokens."""

import re

from casebook.reading.thinking import without_thinking

_ROLE = r"(?:assistant|model)\b"
# The bars make a token of any name. Without them, only known names are told from markup.
_TOKEN = (
    r"<[|｜][\w▁/-]{1,40}[|｜]?>|<\w{1,30}\|>"
    r"|\[(?:/?INST|\|endofturn\||(?:BEGIN|END) FINAL RESPONSE)\]"
    r"|<(?:\w{1,9}:)?(?:[be]os|eo[at]|pad|(?:start|end)_of_\w{1,9}|extra_id_\d|[BE]OS_TOKEN)>"
    r"|\[e~\["
)
_CONTROL = re.compile(
    rf"(?:{_TOKEN})(?:{_ROLE}(?=\n|<\|))?|\A<s>(?!.*</s>\s*[^\s<])|</s>", re.DOTALL
)
_INLINE = re.compile("box|_ref_")
"""Tokens that mark a part of a sentence. Any other ends the turn."""
_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff]|\r(?=\n)")


def clean_reply(reply: str) -> str:
    """The text that the model meant to be read."""
    return without_control_tokens(without_thinking(reply))


def without_control_tokens(reply: str) -> str:
    """The reply up to the token that ends its turn, without other tokens or invisible marks."""
    reply = _INVISIBLE.sub("", reply).strip()
    text, position = "", 0
    for token in _CONTROL.finditer(reply):
        if token[0] == "</s>" and "<s>" in reply[position : token.start()]:
            continue  # HTML
        text += reply[position : token.start()]
        position = token.end()
        if text.strip() and not _INLINE.search(token[0]):
            return text.strip()
    return (text + reply[position:]).strip()

"""What is forgiven when two pieces of text are compared."""

import re
import unicodedata
from collections.abc import Iterator

import regex

from casebook.prompting.text import fold

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""Scripts that are written without spaces."""

_WIDE_OR_NARROW = re.compile("[\uff01-\uffee]+")
# A mark closes a word. The dots of `cd ..` and `find .` do not.
_CLOSING = regex.compile(r"(?r)(?:(?<=[^\s./\\])(?:\.\.\.|[.,;:…。、।۔])|(?<=[^\s]) ?[!?؟])\Z")
_DECORATION = re.compile(
    r"\*(.+)\*|`(.+)`|\"([^\"]+)\"|'([^']+)'|[“„]([^“”]+)[”“]|‘(.+)’|«(.+)»|「(.+)」"
    r"|\$(\$?[^$]+\$?)\$|\\[(\[](.+)\\[)\]]|\\(?:text|textbf|mathbf|mathrm)\{([^{}]+)\}"
    # A dash before a digit may be a minus sign, and `>` a bound, so they stay.
    r"|(?:\*\*|[¿¡]|(?:#{1,6}|[*•]) |- (?![\d.$]))(.+)|(.+)\*\*",
    re.DOTALL,
)
_BRACKETED = re.compile(r"\(([^(),]+)\)|\[([^\[\],]+)\]|<([^<>]+)>|【(.+)】|（(.+)）|_(.+)_")
_MOST_LAYERS = 12
_WORD = regex.compile(
    rf"[{UNSPACED}]|(?:(?<!\w)-)?\d+(?:[.,]\d+)*(?![\w--[{UNSPACED}]])"
    rf"|[[\w'’]--[_{UNSPACED}]]+[+#]*|!?[\p{{Sm}}%]",
    regex.V1,
)
_ARTICLES = ("a", "an", "the")


def one_width(text: str) -> str:
    """`ｂｉｌｌ` as `bill`. All of NFKC would also make `x2` of `x²`."""
    return _WIDE_OR_NARROW.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)


def canonical(text: str) -> str:
    """Equal for answers that differ only in case, width, spacing or closing punctuation."""
    text = fold(one_width(text))
    for _ in range(_MOST_LAYERS):
        if not (closing := _CLOSING.match(text)):
            break
        text = text[: closing.start()]
    return text


def peelings(text: str, *, brackets: bool = False) -> Iterator[str]:
    """The text, then the text with one more layer of punctuation, quotes or Markdown off each time.

    Marks that can carry meaning stay: those of `C++`, `-5`, `> 5`, `A*`, `f(x)` and `(0, 2)`.
    """
    text = text.strip()
    for _ in range(_MOST_LAYERS):
        yield text
        if closing := _CLOSING.match(text[:-1] + one_width(text[-1:])):
            inner = text[: closing.start()]
        elif found := _DECORATION.fullmatch(text) or (brackets and _BRACKETED.fullmatch(text)):
            inner = found[found.lastindex or 0]
        else:
            return
        if not (text := inner.strip()):
            return


def unwrap(text: str) -> str:
    *_, core = peelings(text)
    return core


def normalise(text: str) -> str:
    """Equal for replies that differ only in how they are dressed."""
    return canonical(unwrap(text))


def words(text: str) -> list[str]:
    """What `token_f1` compares. Articles are left out, as in SQuAD, unless nothing else is."""
    found = [re.sub("[,'’]", "", word) for word in _WORD.findall(fold(one_width(text)))]
    return [word for word in found if word and word not in _ARTICLES] or text.casefold().split()

"""What is forgiven when two pieces of text are compared."""

import re
import unicodedata
from collections.abc import Iterator

import regex

from casebook.prompting.text import fold

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""Scripts that are written without spaces."""

_WIDE_OR_NARROW = re.compile("[\uff01-\uffee]+")
_TWINS = [
    (regex.compile(pattern), plain)
    for pattern, plain in [
        (r"\p{Default_Ignorable_Code_Point}", ""),
        (r"(?! )\p{Zs}", " "),
        ("[‘’‚‛ʼ′´]", "'"),
        ("[“”„‟″]", '"'),
        ("…", "..."),
        # A long dash sets a clause off, unless it stands in a range or as a minus sign.
        (r"(?<=\d)[—―](?=\d)|\A[—―](?=\d)|[‐‑‒–−﹣]", "-"),
        (" ?[—―] ?", " - "),
    ]
]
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
_DECIMAL = re.compile(r"(?<![\w.])\d+\.\d+(?!\.?\w)")
_ZERO_FRACTION = re.compile(r"(?<![\w.])(\d+)\.0{1,2}(?!\.?\w)")
_WORD = regex.compile(
    rf"[{UNSPACED}]|(?:(?<!\w)-)?\d+(?:[.,]\d+)*(?![\w--[{UNSPACED}]])"
    rf"|[[\w']--[_{UNSPACED}]]+[+#]*|!?[\p{{Sm}}%]",
    regex.V1,
)
_ARTICLES = ("a", "an", "the")


def plain_characters(text: str) -> str:
    """The text with keyboard characters for their twins: curly quotes, dashes and wide letters."""
    if text.isascii():
        return text
    for pattern, plain in _TWINS:
        text = pattern.sub(plain, text)
    return _narrow(text)


def _narrow(text: str) -> str:
    """`ｂｉｌｌ` as `bill`. All of NFKC would also make `x2` of `x²`."""
    return _WIDE_OR_NARROW.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)


def canonical(text: str) -> str:
    """Equal for answers that differ only in case, typography, spacing or closing punctuation."""
    text = fold(plain_characters(text)).replace(" - ", "-")
    for _ in range(_MOST_LAYERS):
        if not (closing := _CLOSING.match(text)):
            break
        text = text[: closing.start()]
    return text


def short_decimals(text: str) -> str:
    """The text with each decimal in its shortest form: `3` for `3.0`, and `0.5` for `0.50`."""
    return _DECIMAL.sub(lambda found: found[0].rstrip("0").rstrip("."), text)


def whole_numbers(text: str) -> str:
    """The text with `3` for `3.0`. `3.10` may be a version and `3.000` thousands, so they stay."""
    return _ZERO_FRACTION.sub(r"\1", text)


def unwrapped_forms(text: str, *, brackets: bool = False) -> Iterator[str]:
    """The text, then the text with one more layer of punctuation, quotes or Markdown off each time.

    Marks that can carry meaning stay: those of `C++`, `-5`, `> 5`, `A*`, `f(x)` and `(0, 2)`.
    """
    text = text.strip()
    for _ in range(_MOST_LAYERS):
        yield text
        if closing := _CLOSING.match(text[:-1] + _narrow(text[-1:])):
            inner = text[: closing.start()]
        elif found := _DECORATION.fullmatch(text) or (brackets and _BRACKETED.fullmatch(text)):
            inner = found[found.lastindex or 0]
        else:
            return
        if not (text := inner.strip()):
            return


def unwrap(text: str) -> str:
    *_, core = unwrapped_forms(text)
    return core


def normalise(text: str) -> str:
    """Equal for replies that differ only in quotes, Markdown and what `canonical` ignores."""
    return canonical(unwrap(text))


def words(text: str) -> list[str]:
    """What `token_f1` compares. Articles are left out, as in SQuAD, unless nothing else is."""
    folded = whole_numbers(fold(plain_characters(text)))
    found = [re.sub("[,']", "", word) for word in _WORD.findall(folded)]
    return [word for word in found if word and word not in _ARTICLES] or text.casefold().split()

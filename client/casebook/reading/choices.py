"""Which option a piece of text picks: by its letter, its words or its number."""

import re

from casebook.prompting.options import Options
from casebook.reading import phrases
from casebook.reading.labels import label_set
from casebook.reading.numbers import parse_number, same_number
from casebook.reading.results import stated_number
from casebook.reading.text import plain_characters

_KEY = r"[A-Za-z0-9]"
_OPENING_KEY = re.compile(
    rf"[\s*_`\"'(\[$]*(?:\\text(?:bf)?\{{\(?)?(?i:option |choice )?({_KEY})[*_`\"'$]*"
    r"(?:$| ?[)\]}]|[.:,](?!\w)| [-=(]| (?:is|because|since)\b)"
)
_KEY_IN_PROSE = re.compile(
    r"(?<![\w(])\(([A-Z])\)|(?<![^\s*])([A-Z])\)|\*\*([A-Z])\*\*"
    r"|(?i:\b(?:option|choice|choose|pick|with|is) )([A-Z])\b(?! [a-z]*[^a-z (-])(?!')"
)
_HEDGE = re.compile(
    r"(?:\bor|\band|\bmaybe|\bpossibly|[,/&、]) ?(?i:option )?[(*$]*([A-Z])(?:[).*$,]|$)"
)
_LONE_LETTER = re.compile(r"(?<![A-Za-zÀ-ɏ\d°'])[A-Z](?![A-Za-zÀ-ɏ\d'])")
_CLAUSE_END = re.compile(r"[*$)\"]{0,3}(?:$|[.,;:!]| - | ?[^\x00-\x7f]| [^\W\d]{1,20}[.!]?$)")
_NEGATION = phrases.compiled(phrases.NEGATION)
_DENIED = re.compile(r"(?:\bnot|n't)(?: be)?[ (*]*$", re.IGNORECASE)
_RULED_OUT = re.compile(r"[)* ]*is (?:not|wrong|incorrect)")


def match_option(options: Options, text: str) -> str | None:
    """The key of the option that the whole text is."""
    if key := label_set(list(options.texts)).match(text):
        return key
    return _key_of(options, label_set(list(options.texts.values())).match(text))


def opens_with_option(options: Options, line: str) -> bool:
    return bool(match_option(options, line) or _opening_key(options, line))


def read_option(options: Options, line: str) -> str | None:
    """The key of the one option that a line picks. A letter counts for more than its text."""
    if key := match_option(options, line):
        return key
    line = plain_characters(line)
    keys = _keys_in(options, line)
    if keys:
        return keys.pop() if len(keys) == 1 else None
    if key := _key_of(options, label_set(list(options.texts.values())).read(line)):
        return key
    number = parse_number(stated_number(line) or "")
    numbers = {key: parse_number(text) for key, text in options.texts.items()}
    equal = [key for key, own in numbers.items() if number and own and same_number(number, own)]
    return equal[0] if len(equal) == 1 else _lone_key(options, line)


def _lone_key(options: Options, line: str) -> str | None:
    """The one key that a sentence in any language ends on."""
    letters = [found for found in _LONE_LETTER.finditer(line) if found[0] in options.texts]
    if len(letters) != 1 or _NEGATION.search(line) or re.search(r"[\d=?]", line):
        return None
    start, end = letters[0].span()
    return letters[0][0] if (start or not line.isascii()) and _CLAUSE_END.match(line, end) else None


def _opening_key(options: Options, line: str) -> str | None:
    found = _OPENING_KEY.match(line)
    if not found or _RULED_OUT.match(line, found.end(1)):
        return None
    return label_set(list(options.texts)).match(found[1])


def _keys_in(options: Options, line: str) -> set[str]:
    if key := _opening_key(options, line):
        keys = [key]
        line = line.replace(options.texts[key], "", 1)  # an option may itself read "A and B"
    else:
        keys = [
            found[found.lastindex or 0]
            for found in _KEY_IN_PROSE.finditer(line)
            if not _DENIED.search(line[: found.start()]) and not _RULED_OUT.match(line, found.end())
        ]
    others = _HEDGE.findall(line) if keys else []
    return set(filter(None, map(label_set(list(options.texts)).match, keys + others)))


def _key_of(options: Options, text: str | None) -> str | None:
    return next((key for key, own in options.texts.items() if own == text), None)

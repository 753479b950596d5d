"""Which of a fixed set of labels a piece of text gives."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import regex

from casebook.prompting.text import fold
from casebook.reading import phrases
from casebook.reading.numbers import parse_number
from casebook.reading.replies import SPAN
from casebook.reading.text import (
    UNSPACED,
    canonical,
    plain_characters,
    short_decimals,
    unwrap,
    unwrapped_forms,
)

_SEPARATORS = re.compile(r"(?<=[^\W_])(?:\\_|[_ -])+(?=[^\W_])")
_PATH_JOINT = re.compile(r" ?(->|::|[>›»→/|:\\]| - ) ?(?=\w)")
_BARE_NUMBER = re.compile(r"[-+]?[\d.,]+|[a-z]{3,6}")
# A label does not begin or end inside a longer word or number. Chinese has no such borders,
# and Korean joins its endings on.
_WORD = rf"[[\w+#]--[{UNSPACED}_]]"
_BEFORE = rf"(?<!{_WORD}|[-.]|\d[,:/])"
_AFTER = rf"(?!(?!\p{{Hangul}}){_WORD}|[-'.]\w|[,:/]\d|-(?!\S))"
_MARKUP = " *_`\"'«»「」[]【】$"

_IDENTIFIER = re.compile(r"[*`\"']{0,3}[\w-]+[*`\"'.]{0,4}", re.ASCII)
_CLAUSE_BREAK = phrases.compiled(rf"[.,;:!?\n(。、—।،؟]|{phrases.BECAUSE}")
_NEGATION = phrases.compiled(phrases.NEGATION)
_BOUND_BEFORE = phrases.compiled(rf"(?:(?<![-=\w])[<>]=?|[≤≥±]|{phrases.BOUND_BEFORE}) ?\Z")
_BOUND_AFTER = phrases.compiled(rf" ?{phrases.BOUND_AFTER}")
_TAG = re.compile(r"</?[a-z_]{1,20}>")
_LIST_BREAK = phrases.compiled(rf"[,;/|&、]| (?:{phrases.AND}|{phrases.OR}) ")
_FILLER = re.compile(r"\w+ly|yes|no|sure|ok|okay|well|so|thus|hence|therefore|overall|hmm|indeed")
_MOST_WORDS_AFTER = 4
"""A verb may follow the label, as in Turkish or Hindi. More than this is talk about it."""
_ALTERNATIVE = re.compile(
    r"(?:\b(?:or|maybe|perhaps|possibly|also|(?:could|might|may)(?: also)? be)|^and|[/|或])$"
)
# These words state a label, which tells it from others that the same reply only speaks of.
_LEAD_IN = re.compile(
    r"(?:^[-•#\d)]*|\b(?:is|are|it's|was|be|as|say|choose|pick|to|under|into|so|therefore|"
    r"seems|sounds|looks|expresses|has)|[是为])"
    r"(?: ?\b(?:a|an|the|about|clearly|definitely|mostly|most|likely|probably|overall|"
    r"very|strongly|quite|like))*$"
)
_LEAD_OUT = re.compile(
    r"$|[.,;:!\n()}。，；：！—\U0001f300-\U0001faff]|- |(?:because|since|as|given|due|based|"
    r"overall|label|category|class|intent|sentiment|tone|topic|team|department|issue|review|"
    r"message|ticket|comment|email|headline|is (?:the|correct))\b"
)


@dataclass(frozen=True)
class _Mention:
    label: str
    lead: str
    """The words of its clause that come before it."""
    before: str
    """All the text before it."""
    after: str

    @property
    def closes(self) -> bool:
        """Its clause ends with it, or goes on to give reasons."""
        return bool(_LEAD_OUT.match(self.after.lstrip(_MARKUP + ">")))

    @property
    def denied(self) -> bool:
        """It is negated, or is only a bound, as in `over 5 years`."""
        bound = _BOUND_BEFORE.search(self.before[-40:])
        # "Falls under billing" is no bound.
        is_bound = bound and (self.label[0].isdigit() or not bound[0][0].isalpha())
        return bool(_NEGATION.search(self.lead) or is_bound or _BOUND_AFTER.match(self.after))

    @property
    def asserted(self) -> bool:
        """It stands at or near the end of a plain statement, in whatever language."""
        end = _CLAUSE_BREAK.search(self.after)
        tail = self.after[: end.start() if end else None].strip(_MARKUP)
        if (end and end[0] in "?؟") or _NEGATION.search(tail):
            return False
        # Such labels are also everyday words: "a hard one", "no idea".
        if _NEGATION.fullmatch(self.label) or re.fullmatch("[A-Za-z]", self.label):
            return not tail[:1].isascii() or not tail
        # One more word makes another name, such as `card fee`, and no sentence.
        others = f"{self.lead} {tail}"
        is_sentence = len(others.split()) > 1 or not others.isascii() or bool(end)
        return (is_sentence or self.label.isdigit()) and len(tail.split()) <= _MOST_WORDS_AFTER

    @property
    def stated(self) -> bool:
        return self.closes and bool(_LEAD_IN.search(self.lead))

    def rivals(self, first: "_Mention") -> bool:
        """Whether it is offered as another answer, and is not just a word in an explanation."""
        if self.label == first.label or not self.closes:
            return False
        between = self.before[len(first.before) + len(_loose(first.label)) :]
        follows = len(self.before) > len(first.before) and not any(map(str.isalpha, between))
        # After a label that opens the reply comes its explanation, which may speak of others.
        explains = not first.before.strip(_MARKUP)
        return follows or bool(_ALTERNATIVE.search(self.lead)) or (self.stated and not explains)


class Labels:
    """A task's labels, indexed so that a text can be matched or searched for them."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = labels
        # From strict to loose, so that labels which differ only by a mark stay distinct.
        keys = (str.strip, fold, canonical, _as_path, _loose)
        self._spellings = [(key, _index_by(labels, key)) for key in keys]
        # The zeros of a code such as `007` count.
        self._by_value = _index_by([each for each in labels if not re.match(r"0\d", each)], _value)
        self._by_value.pop("", None)
        self._bare = _index_by(labels, _bare)
        self._mentioned = _index_by(labels, lambda label: _loose(label).rstrip(".?!"))
        self._mentioned |= self._spellings[-1][1]
        names = sorted(filter(None, self._mentioned), key=len, reverse=True)
        either = "|".join(regex.escape(name).replace(r"\ ", "(?: — | )") for name in names)
        self._pattern = regex.compile(f"{_BEFORE}(?:{either or '(?!)'}){_AFTER}", regex.V1)
        self._joints = {">"}.union(*map(_PATH_JOINT.findall, map(plain_characters, labels)))
        self._scale = _scale_pattern(labels)

    def match(self, text: str) -> str | None:
        """The label that the whole text is, in the label's own spelling."""
        for layer in unwrapped_forms(text, brackets=True):
            for key, labels in self._spellings:
                if label := labels.get(key(layer)):
                    return label
        if label := self._bare.get(_loose(layer)):
            return label
        return self._by_value.get(_value(layer)) if self._by_value else None

    def read(self, text: str) -> str | None:
        """The one label that the text states. None if it denies it, or hedges between two."""
        text = text[:SPAN]
        if label := self.match(text):
            return label
        if self._scale:
            text = self._scale.sub("", plain_characters(text))
            if label := self.match(text):
                return label
        # `card_issue` is another label's name, not `card`.
        if _IDENTIFIER.fullmatch(text) or self._is_list(text):
            return None
        mentions = [found for found in self._mentions(text) if not found.denied]
        if first := next((found for found in mentions if found.stated), None):
            return None if any(found.rivals(first) for found in mentions) else first.label
        if len({found.label for found in mentions}) != 1 or self._has_other_number(text):
            return None
        return next((found.label for found in mentions if found.asserted), None)

    def named_in(self, text: str) -> list[str]:
        """Every label that the text names and does not deny."""
        return [found.label for found in self._mentions(text[:SPAN]) if not found.denied]

    def are_all_in(self, text: str) -> bool:
        """Whether the text names every label, whatever it says of them."""
        named = {self._mentioned[name] for name in self._pattern.findall(_loose(text))}
        return named.issuperset(self._labels)

    def _is_list(self, text: str) -> bool:
        """Whether it opens with a label and a second tag, be that a label or not."""
        line = plain_characters(text).partition("\n")[0]
        if self.match(line):
            return False
        items = [unwrap(item) for item in _LIST_BREAK.split(line) if item.strip()]
        if not all(self.match(item) or _IDENTIFIER.fullmatch(item) for item in items):
            return False
        return len({fold(item) for item in items if not _FILLER.fullmatch(fold(item))}) > 1

    def _has_other_number(self, text: str) -> bool:
        """Whether a rating stands beside another number, as in `3 to 7`."""
        return bool(self._scale) and len(set(re.findall(r"\d+(?:\.\d+)?", _loose(text)))) > 1

    def _goes_deeper(self, after: str) -> bool:
        """Whether a label is only the start of a path, as `Home` is in `Home > Tools`."""
        joint = _PATH_JOINT.match(after[:9].replace("—", "-"))
        return joint is not None and joint[1] in self._joints and not after.startswith("> ")

    def _mentions(self, text: str) -> Iterator[_Mention]:
        # A dash between spaces ends a clause, and `_loose` would make a space of it.
        lines = plain_characters(text).splitlines()
        text = "\n".join(" — ".join(map(_loose, line.split(" - "))) for line in lines)
        text = _TAG.sub(lambda tag: tag[0] if self.match(tag[0]) else " ", text)
        for found in self._pattern.finditer(text):
            label = self._mentioned.get(found[0].replace(" — ", " "))
            if label and not self._goes_deeper(text[found.end() :]):
                before = text[: found.start()]
                lead = _CLAUSE_BREAK.split(before[-200:].rstrip(_MARKUP + "("))[-1]
                yield _Mention(label, lead.strip(_MARKUP), before, text[found.end() :])


def label_set(labels: Sequence[str]) -> Labels:
    return _cached(tuple(labels))


_cached = lru_cache(maxsize=128)(Labels)


def _index_by(labels: Sequence[str], key: Callable[[str], str]) -> dict[str, str | None]:
    """Each label by its key. A key that two labels share names neither."""
    groups = defaultdict(set)
    for label in labels:
        groups[key(label)].add(label)
    return {name: group.pop() if len(group) == 1 else None for name, group in groups.items()}


def _loose(text: str) -> str:
    """Equal for `card_arrival` and `Card arrival`, and for `3` and `3.0`."""
    return _SEPARATORS.sub(" ", short_decimals(fold(plain_characters(text))))


def _value(text: str) -> str:
    """Equal for `3`, `+3`, `3,0` and `three`. Empty for what is no bare number."""
    number = parse_number(text) if _BARE_NUMBER.fullmatch(canonical(text)) else None
    return str(number.value) if number else ""


def _as_path(text: str) -> str:
    """Equal for `Home>Kitchen` and `Home > Kitchen`."""
    return _PATH_JOINT.sub(r"\1", canonical(text))


def _bare(label: str) -> str:
    """The label without its brackets or quotes: `A` for `(A)`."""
    *_, core = unwrapped_forms(label, brackets=True)
    return _loose(core)


def _scale_pattern(labels: Sequence[str]) -> regex.Pattern[str] | None:
    """For labels that are ratings, the words that restate their scale: `out of 5`, `1 to 5`."""
    points = [re.fullmatch(r"(\d{1,3}(?:\.\d+)?)(?: [^\W\d]+)?", label) for label in labels]
    numbers = [float(point[1]) for point in points if point]
    if len(numbers) < max(3, len(labels)):
        return None
    top = rf"{math.ceil(max(numbers))}(?:\.0)?(?!\.?\d)"
    return phrases.compiled(
        rf"(?<=\d(?: \p{{L}}{{1,12}})?[* ]{{0,3}}) ?\(?{phrases.OUT_OF} ?{top}\)?"
        rf"|\(?(?<![\d.])[01] ?(?:[\-~到]|\p{{L}}{{1,3}}) ?{top}\)?"
        rf"|(?<!\d){top}(?:-point|[点段分점](?:満点|階|制| 만점))|满分{top}"
    )

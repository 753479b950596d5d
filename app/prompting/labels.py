"""Which of a fixed set of labels a piece of text gives."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import regex

from app.prompting.replies import SPAN
from app.prompting.text import fold, peelings

_SEPARATORS = re.compile(r"(?<=[^\W_])(?:\\_|[_ -])+(?=[^\W_])")
# A label does not begin or end inside a longer word or number. Chinese has no such borders.
_WORD = r"[[\w+#]--[\p{Han}\p{Hiragana}_]]"
_BEFORE = rf"(?<!{_WORD}|[-−.]|\d[,:/])"
_AFTER = rf"(?!{_WORD}|[-'’.]\w|[,:/]\d|-(?!\S))"
_MARKUP = " *_`\"'“”‘’«»「」[]<>"

_IDENTIFIER = re.compile(r"[*`\"']{0,3}[\w-]+[*`\"'.]{0,4}", re.ASCII)
_CLAUSE_BREAK = re.compile(r"[.,;:!?\n(。，；：！？—–]| - ")
_NEGATION = re.compile(
    r"\b(?:not|no|never|neither|nor|cannot|hardly|unlikely|unsure|unclear|whether|if|than|"
    r"instead of|opposite)\b|n['’]t\b|[不非没]"
)
_ALTERNATIVE = re.compile(
    r"(?:\b(?:or|maybe|perhaps|possibly|also|(?:could|might|may)(?: also)? be)|^and|[/|或])$"
)
# Only known words may lead up to a label, since no list of negations covers every language.
_LEAD_IN = re.compile(
    r"(?:^[-•#\d)]*|\b(?:is|are|it['’]s|was|be|as|say|choose|pick|to|under|into|so|therefore|"
    r"seems|sounds|looks|expresses|has)|[是为])"
    r"(?: ?\b(?:a|an|the|about|clearly|definitely|mostly|most|likely|probably|overall|"
    r"very|strongly|quite|like))*$"
)
_LEAD_OUT = re.compile(
    r"$|[.,;:!\n()}。，；：！—–\U0001f300-\U0001faff]|- |(?:because|since|as|given|due|based|"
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
    closes: bool
    """Its clause ends with it, or goes on to give reasons."""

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
    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = labels
        # From strict to loose, so that labels which differ only by a mark stay distinct.
        self._spellings = [(key, _index(labels, key)) for key in (str.strip, fold, _loose)]
        self._bare = _index(labels, lambda label: _loose(label).rstrip(".?!"))
        self._mentioned = self._bare | self._spellings[-1][1]
        names = sorted(filter(None, self._mentioned), key=len, reverse=True)
        either = "|".join(map(regex.escape, names)) or "(?!)"
        self._pattern = regex.compile(f"{_BEFORE}(?:{either}){_AFTER}", regex.V1)

    def match(self, text: str) -> str | None:
        """The label that the whole text is, in the label's own spelling."""
        for layer in peelings(text):
            for key, labels in self._spellings:
                if label := labels.get(key(layer)):
                    return label
        return self._bare.get(_loose(layer))

    def read(self, text: str) -> str | None:
        """The one label that the text states. None if it denies it, or hedges between two."""
        text = text[:SPAN]
        if label := self.match(text):
            return label
        if _IDENTIFIER.fullmatch(text):  # `card_issue` is another label's name, not `card`
            return None
        mentions = [found for found in self._mentions(text) if not _NEGATION.search(found.lead)]
        first = next((found for found in mentions if found.stated), None)
        if first is None or any(found.rivals(first) for found in mentions):
            return None
        return first.label

    def all_named_in(self, text: str) -> bool:
        named = {self._mentioned[name] for name in self._pattern.findall(_loose(text))}
        return named.issuperset(self._labels)

    def _mentions(self, text: str) -> Iterator[_Mention]:
        text = "\n".join(map(_loose, text.splitlines()))
        for found in self._pattern.finditer(text):
            if label := self._mentioned[found[0]]:
                before, after = text[: found.start()], text[found.end() :]
                lead = _CLAUSE_BREAK.split(before[-200:].rstrip(_MARKUP + "("))[-1]
                yield _Mention(
                    label,
                    lead=lead.strip(_MARKUP),
                    before=before,
                    closes=bool(_LEAD_OUT.match(after.lstrip(_MARKUP))),
                )


def label_set(labels: Sequence[str]) -> Labels:
    return _cached(tuple(labels))


_cached = lru_cache(maxsize=128)(Labels)


def _loose(text: str) -> str:
    """`card_arrival`, `card-arrival` and `Card arrival` alike."""
    return _SEPARATORS.sub(" ", fold(text))


def _index(labels: Sequence[str], key: Callable[[str], str]) -> dict[str, str | None]:
    """Each label by its key. A key that two labels share names neither."""
    groups = defaultdict(set)
    for label in labels:
        groups[key(label)].add(label)
    return {name: group.pop() if len(group) == 1 else None for name, group in groups.items()}

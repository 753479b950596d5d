"""The number or formula that a line of a reply arrives at."""

import re

from casebook.reading import phrases
from casebook.reading.formulas import FUNCTIONS, is_formula
from casebook.reading.numbers import NUMBER, parse_number, plain, written
from casebook.reading.text import unwrap

_OPERATOR = r"[\-+*/×÷·^±∓<>≤≥≠]"
_TERM = (
    rf"0|{_OPERATOR}|[√∛π∞²³(){{}}\[\]]|\\[a-z]+|(?<!\p{{Latin}})(?:{FUNCTIONS})(?!\p{{Latin}})"
    # A lone letter is a variable, unless it is the word "a" or "I".
    r"|(?<!\p{Latin})(?!(?<= )[aI] \p{L})[a-z](?!\p{Latin})"
)
_JOINT = (
    rf"(?<={_OPERATOR}|√|\\[a-z]{{1,9}}|sqrt) | (?={_OPERATOR}|[√π\\]|(?:pi|sqrt)\b)"
    rf"|(?<=0) ?(?:to|~|[到至]|{phrases.AND}|{phrases.OR}) ?(?=0)|(?<=[(\[][^()\[\]]{{1,40}}), ?"
)
_STRETCH = phrases.compiled(rf"(?:{_TERM})(?:(?:{_JOINT})?(?:{_TERM}))*+")
"""Maths within a sentence, in which each number's characters have been replaced by zeros."""
_BOUND_BEFORE = phrases.compiled(rf"{phrases.BOUND_BEFORE}[ €£*]{{0,3}}\Z")
_BOUND_AFTER = phrases.compiled(rf"\+(?! ?\w)|(?: ?\p{{L}}{{1,12}}?)?? ?{phrases.BOUND_AFTER}")
_ASKS_FOR_BOUND = re.compile(r"\b(?:least|most|fewest|minimum|maximum)\b", re.IGNORECASE)
_NO_RESULT = phrases.compiled(r"(?:\bnot|n['’]t|\bnicht|\bpas|不是|\bout of)(?: be)?[ €£*]{0,4}\Z")
_UNIT_POWER = re.compile(r"m?(?:/s)?\^\{?[23]\}?")
_HEDGE = re.compile(
    r"\d[%*]{0,3},? (?:[a-z]{1,12} )?\(?or (?:maybe )?"
    r"[-€£*]{0,3}(?:[a-z] ?= ?)?-?\d"
)
_SENTENCE = re.compile(r"[^\W\d]{1,20} [^\W\d]{1,20} ")
_BOLD = re.compile(r"\*\*([^*]{1,80})\*\*")
_WORKING = re.compile(r"(?:[^=,a-zA-Z]|\d,\d|\\[a-z]+|(?<=\d) ?x ?(?=\d))*+=|[a-zA-Z] ?=")


def stated_number(line: str, question: str = "") -> str | None:
    """The result that follows a mark such as `Answer:`: the first, or that of a sum."""
    results = _results(line, question)
    if _SENTENCE.match(line):
        results = _not_given(results, question)
    return results[0] if results else None


def concluding_number(line: str, question: str) -> str | None:
    """The result that an unmarked closing sentence arrives at.

    In "She sold 72 clips in 2 months" that is 72, because the question gave the 2.
    """
    results = _results(line, question)
    in_bold = [result for text in _BOLD.findall(line) for result in _results(text, question)]
    likely = _not_given([result for result in in_bold if result in results] or results, question)
    return likely[-1] if likely else None


def _not_given(results: list[str], question: str) -> list[str]:
    """The results that the question does not hold, or else all."""
    given = _numbers(plain(question))
    return [each for each in results if not (n := _numbers(each)) or n - given] or results


def _numbers(text: str) -> set[str]:
    return set(map(written, NUMBER.finditer(text)))


def _results(line: str, question: str) -> list[str]:
    """The results after the line's last equals sign. None if it hedges between two."""
    line = plain(line).strip()
    if is_formula(formula := unwrap(line)):
        while working := _WORKING.match(formula):
            rest = formula[working.end() :].strip()
            # `y = 2x` is an answer as it stands, and `x = 2, x = 3` is two.
            if not rest or (working[0][0].isalpha() and re.search(r"(?<!\\)\b[a-z]|\d[a-z]", rest)):
                break
            formula = rest
        if is_formula(formula):
            return [formula]
        line = formula
    if _HEDGE.search(line):
        return []
    # "She needs at least 5" answers a question that asks for the least.
    keep_bounds = not (_SENTENCE.match(line) and _ASKS_FOR_BOUND.search(question))
    found = (_in_sentence(part, keep_bounds) for part in reversed(line.split("=")))
    return next(filter(None, found), [])


def _in_sentence(text: str, keep_bounds: bool) -> list[str]:
    """Each number, with whatever makes it more than a number: `5√3`, `5 to 6`, `at least 5`."""
    results: list[str] = []
    masked = NUMBER.sub(lambda found: "0" * len(found[0]), text)
    for stretch in _STRETCH.finditer(masked):
        core = _trimmed(stretch[0])
        start = stretch.start() + stretch[0].find(core)
        end = start + len(core)
        before, result = text[max(0, start - 40) : start], text[start:end]
        if not re.search(r"0|π|\\pi", core) or _NO_RESULT.search(before):
            continue
        if results and _UNIT_POWER.fullmatch(text, stretch.start(), end):
            continue
        opening, closing = _BOUND_BEFORE.search(before), _BOUND_AFTER.match(text, end)
        if keep_bounds and (opening or closing):
            result = f"{opening[0] if opening else ''}{result}{closing[0] if closing else ''}"
        elif number := NUMBER.fullmatch(result) or (parse_number(result) and NUMBER.search(result)):
            result = written(number)
        results.append(result)
    return results


def _trimmed(stretch: str) -> str:
    """Without the dashes, stars and brackets that belong to the sentence around it."""
    for _ in range(4):
        stretch = stretch.lstrip("-+*/×·^)]} ").rstrip("-+*/×·^<>([{ ")
        unclosed = sum(map(stretch.count, "([{")) - sum(map(stretch.count, ")]}"))
        if stretch[:1] in "([{" and (unclosed > 0 or re.fullmatch(r".0+.", stretch)):
            stretch = stretch[1:]
        elif stretch[-1:] in ")]}" and unclosed < 0:
            stretch = stretch[:-1]
    return stretch

"""Settles the wording of a task from bundle 1, or from format 1 or 2 of the database.

Those releases worked out on every prompt whether to list the labels, and how to spell each row's.
These are their rules, for a task of version 1 and of version 2.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import regex

from casebook.prompting.expected import stated_answers
from casebook.prompting.text import fold
from casebook.schemas.task import Task
from casebook.schemas.values import Row

Index = dict[str, str | None]
Speller = Callable[[str], str | None]

_LAYERS = 12
_SEPARATORS = re.compile(r"(?<=[^\W_])(?:\\_|[_ -])+(?=[^\W_])")
_WORD = r"[[\w+#]--[\p{Han}\p{Hiragana}_]]"
_BEFORE = rf"(?<!{_WORD}|[-−.]|\d[,:/])"
_AFTER = rf"(?!{_WORD}|[-'’.]\w|[,:/]\d|-(?!\S))"

_ENDS_1 = ("**", "__", "``", '""', "''", "“”", "‘’", "„“", "«»", "「」", "()", "[]", "<>", "（）")
_OPENING_1 = re.compile(r"\*\*|[¿¡]|(?:#{1,6}|[>*•]) |- (?![\d.$])")

_CLOSING_2 = regex.compile(r"(?r)(?:(?<=[^\s./\\])(?:\.\.\.|[.,;:…。、।۔])|(?<=[^\s]) ?[!?؟])\Z")
_WRAPPED_2 = re.compile(
    r"\*(.+)\*|`(.+)`|\"([^\"]+)\"|'([^']+)'|[“„]([^“”]+)[”“]|‘(.+)’|«(.+)»|「(.+)」"
    r"|\$(\$?[^$]+\$?)\$|\\[(\[](.+)\\[)\]]|\\(?:text|textbf|mathbf|mathrm)\{([^{}]+)\}"
    r"|(?:\*\*|[¿¡]|(?:#{1,6}|[*•]) |- (?![\d.$]))(.+)|(.+)\*\*"
    r"|(?-s:\(([^(),]+)\)|\[([^\[\],]+)\]|<([^<>]+)>|【(.+)】|（(.+)）|_(.+)_)",
    re.DOTALL,
)


def settled_task(stored: Mapping[str, Any], rows: Iterable[Row]) -> Task:
    """Today's task for a stored one, which renders `rows` as its release did."""
    task = Task.model_validate(stored, extra="ignore")
    spellings = {}
    if task.labels:
        spell = (_speller_1 if stored.get("version", 1) == 1 else _speller_2)(task.labels)
        answers = sorted({answer for row in rows for answer in stated_answers(task, row)})
        spellings = {each: label for each in answers if (label := spell(each)) and label != each}
    lists_labels = _lists_labels(task, task.instruction)
    return task.model_copy(update={"spellings": spellings, "lists_labels": lists_labels})


def other_instruction(task: Task, number: int, instruction: str) -> dict[str, Any]:
    """One of `search.instructions`, as it is stored today."""
    lists_labels = _lists_labels(task, instruction)
    return {"number": number, "instruction": instruction, "lists_labels": lists_labels}


def _lists_labels(task: Task, instruction: str) -> bool:
    """The labels were listed after an instruction unless it named them all."""
    labels = task.labels or task.tags
    named = _index(labels, _unpunctuated) | _index(labels, _spaced)
    either = "|".join(map(regex.escape, sorted(filter(None, named), key=len, reverse=True)))
    pattern = regex.compile(f"{_BEFORE}(?:{either or '(?!)'}){_AFTER}", regex.V1)
    names_all = {named[name] for name in pattern.findall(_spaced(instruction))}.issuperset(labels)
    return not (labels and names_all)


def _speller_1(labels: Sequence[str]) -> Speller:
    return _speller(labels, _layers_1, (str.strip, fold, _spaced), _index(labels, _unpunctuated))


def _speller_2(labels: Sequence[str]) -> Speller:
    cores = _index(labels, lambda label: _loose([*_layers_2(label)][-1]))
    return _speller(labels, _layers_2, (str.strip, fold, _canonical, _loose), cores)


def _speller(
    labels: Sequence[str],
    layers: Callable[[str], Iterator[str]],
    keys: Sequence[Callable[[str], str]],
    cores: Index,
) -> Speller:
    """Tries each key on each layer of an answer, and at last the loosest on the labels' cores."""
    indexes = [(key, _index(labels, key)) for key in keys]

    def spell(answer: str) -> str | None:
        for layer in layers(answer.strip()):
            for key, index in indexes:
                if label := index.get(key(layer)):
                    return label
        return cores.get(keys[-1](layer))

    return spell


def _layers_1(text: str) -> Iterator[str]:
    for _ in range(_LAYERS):
        yield text
        if text.endswith(tuple(".,;:!?…。，；：！？।؟")):
            inner = text[:-1]
        elif text[:1] + text[-1:] in _ENDS_1:
            inner = text[1:-1]
        elif opening := _OPENING_1.match(text):
            inner = text[opening.end() :]
        else:
            inner = text.removesuffix("**")
        text = inner.strip() or text


def _layers_2(text: str) -> Iterator[str]:
    text = text.strip()
    for _ in range(_LAYERS):
        yield text
        if closing := _CLOSING_2.match(text[:-1] + _one_width(text[-1:])):
            inner = text[: closing.start()]
        elif found := _WRAPPED_2.fullmatch(text):
            inner = found[found.lastindex or 0]
        else:
            return
        if not (text := inner.strip()):
            return


def _index(labels: Sequence[str], key: Callable[[str], str]) -> Index:
    groups = defaultdict(set)
    for label in labels:
        groups[key(label)].add(label)
    return {name: group.pop() if len(group) == 1 else None for name, group in groups.items()}


def _spaced(text: str) -> str:
    return _SEPARATORS.sub(" ", fold(text))


def _unpunctuated(label: str) -> str:
    return _spaced(label).rstrip(".?!")


def _one_width(text: str) -> str:
    return re.sub("[\uff01-\uffee]+", lambda found: unicodedata.normalize("NFKC", found[0]), text)


def _loose(text: str) -> str:
    return _spaced(_one_width(text))


def _canonical(text: str) -> str:
    text = fold(_one_width(text))
    for _ in range(_LAYERS):
        if not (closing := _CLOSING_2.match(text)):
            break
        text = text[: closing.start()]
    return text

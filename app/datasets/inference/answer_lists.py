"""What an answer that holds several items is: a set of tags, accepted answers, or a sequence."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain

from app.datasets import names
from app.datasets.inference.answer_kinds import (
    classes,
    cleaned,
    is_code,
    is_json,
    is_sentence,
    metric_needed,
    reorders_input,
    tally,
)
from app.datasets.prose import is_prose
from app.datasets.sampling import mostly, sample
from app.datasets.values import quoted
from casebook.prompting.fields import answer_text, are_keys, find_options
from casebook.prompting.lookup import field_value, parsed
from casebook.prompting.tags import split_tags, string_list
from casebook.prompting.text import fold
from casebook.reading.choices import match_option
from casebook.reading.tag_reading import tag_set
from casebook.reading.text import canonical
from casebook.schemas import limits
from casebook.schemas.task import Task, TaskSpec
from casebook.schemas.values import Notice, Row

Items = Sequence[Sequence[str]]
"""The items of each row's answer."""

_ACCEPTED = ("ideal", "answers_text", "accepted_answers", "acceptable_answers")
_IDS = re.compile(r"\[\d+(?:, ?\d+)*\]")


def with_lists(task: Task, spec: TaskSpec, rows: Sequence[Row]) -> Task:
    """Settles whether an answer is a set, or a list of accepted answers."""
    if spec.any_answer or (spec.any_answer is None and _lists_accepted(task, spec, rows)):
        return task.model_copy(update={"any_answer": True})
    answers = [answer_text(task, row) for row in sample(rows)]
    lists = _lists(task, answers)
    keys = _several_keys(task, rows) if spec.metric in (None, "choice", "set") else []
    if spec.metric == "set" or keys:
        is_set = True
    elif spec.metric is not None:
        is_set = False
    elif lists:
        items = list(chain.from_iterable(lists))
        if mostly(items, is_sentence) and not _recur(lists):
            raise metric_needed(task, items[0])
        is_sorting = mostly(rows, lambda row: reorders_input(task, row, answer_text(task, row)))
        is_set = not (is_sorting or _are_sequences(lists))
    else:
        is_set = bool(spec.tags) or _are_tags(task, spec, answers)
    if not is_set:
        return task
    given = spec.tags if spec.tags is not None else spec.labels
    if given is None:
        given = keys or _infer_tags([split_tags(answer_text(task, row)) for row in rows])
    return task.model_copy(update={"metric": spec.metric or "set", "tags": cleaned(given)})


def blank_means_no_tags(task: Task, answered: Sequence[Row]) -> bool:
    """Whether the answers are tags that have no other way to say that none applies."""
    if task.metric != "set" or are_keys(task.tags):
        return False
    answers = (answer_text(task, row) for row in answered)
    return all(not each.startswith("[") and tag_set(each, ()) for each in set(answers))


def list_warnings(spec: TaskSpec, task: Task, rows: Sequence[Row]) -> list[Notice]:
    """Says how answers with several items were understood, where the caller did not say."""
    field, found = quoted(task.answer_field), {}
    if task.metric == "set" and spec.metric is None:
        found["set_inferred"] = (
            f"Each answer in {field} is taken for a set: all of its items are wanted, in any "
            "order. If any one will do, set task.any_answer. If their order counts, set "
            "task.metric to 'json' or 'exact'."
        )
    elif task.any_answer and spec.any_answer is None:
        found["any_answer_inferred"] = (
            f"Any one of the items in {field} is taken for a right answer (task.any_answer). "
            "If all are wanted, set task.metric to 'set', or to 'json' if their order counts."
        )
    elif spec.any_answer is None and _compares_lists_as_text(task, rows):
        found["whole_list_wanted"] = (
            f"The answers in {field} are lists, and a reply has to give the whole list. If any "
            "one item will do, set task.any_answer."
        )
    if "" in task.spellings:
        found["empty_means_no_tags"] = (
            f"An empty cell in {field} is taken to mean that no tag applies. If such rows are "
            "only not labelled yet, remove them."
        )
    return [Notice(code=code, message=message) for code, message in found.items()]


def _compares_lists_as_text(task: Task, rows: Sequence[Row]) -> bool:
    is_text = task.metric in ("exact", "token_f1", "judge")
    return is_text and bool(_lists(task, [answer_text(task, row) for row in sample(rows)]))


def _lists(task: Task, answers: Sequence[str]) -> Items:
    """The answers' items, if most are lists of strings or of classes' numbers. Else nothing."""
    are_classes = names.is_class(task.answer_field)

    def is_list(answer: str) -> bool:
        return string_list(answer) is not None or (are_classes and bool(_IDS.fullmatch(answer)))

    # An empty list does not say what the others hold.
    filled = [answer for answer in answers if answer not in ("", "[]")]
    if not mostly(filled, is_list):
        return []
    return [split_tags(answer) for answer in filled if is_list(answer)]


def _lists_accepted(task: Task, spec: TaskSpec, rows: Sequence[Row]) -> bool:
    """Whether the file's format says that any item is right, as OpenAI's evals and SQuAD do."""
    is_known = names.plain(task.answer_field) in _ACCEPTED
    values = (parsed(field_value(row, task.answer_field)) for row in rows)
    may_be = is_known and spec.metric not in ("set", "json")
    return may_be and any(isinstance(value, list) for value in values)


def _are_tags(task: Task, spec: TaskSpec, answers: Sequence[str]) -> bool:
    """Whether each answer is a set of tags.

    Labels that hold the commas themselves, or `[]`, say that each answer is one thing.
    """
    if spec.labels is not None and all(len(split_tags(each)) == 1 for each in spec.labels):
        return bool(spec.labels) and _are_written_tags(answers, task.answer_field)
    is_other = mostly(answers, lambda answer: is_json(answer) or is_code(answer))
    return spec.labels is None and not is_other and _are_written_tags(answers, task.answer_field)


def _several_keys(task: Task, rows: Sequence[Row]) -> list[str]:
    """The options' letters, if the answers pick options and some pick several, as `A,C` does."""
    as_choice = task.model_copy(update={"metric": "choice"})
    keys: set[str] = set()
    picks: list[list[str | None]] = []
    for row in sample(rows):
        options, answer = find_options(as_choice, row), answer_text(task, row)
        if options and not match_option(options, answer):
            tags = split_tags(answer, list(options.texts))
            picks.append([match_option(options, tag) for tag in tags])
        else:
            picks.append(["" if options else None])
        keys.update(options.texts if options else ())
    several = [list(filter(None, each)) for each in picks if len(each) > 1 and all(each)]
    is_choice = mostly(picks, lambda each: None not in each) and are_keys(sorted(keys))
    return sorted(keys) if is_choice and several and not _are_sequences(several) else []


def _recur(lists: Items) -> bool:
    """Whether most items are also found in another row."""
    counts = Counter(chain.from_iterable({canonical(item) for item in items} for items in lists))
    return 2 * sum(count == 1 for count in counts.values()) < counts.total()


def _are_sequences(lists: Items) -> bool:
    """Whether taking them for sets would lose what tells them apart: repeats, or a ranking."""
    distinct = {tuple(map(canonical, items)) for items in lists}
    repeating = sum(len(set(items)) < len(items) for items in distinct)
    is_ranking = (
        len(set(map(frozenset, distinct))) < len(distinct) and len({*map(len, distinct)}) == 1
    )
    return is_ranking or 10 * repeating > len(distinct)


def _are_written_tags(answers: Sequence[str], field: str) -> bool:
    """Whether texts such as `joy, pride` combine tags. `Paris, France` is one name."""
    lists = [list(map(canonical, split_tags(answer))) for answer in answers]
    several = {tuple(items) for items in lists if len(items) > 1}
    items = set(chain.from_iterable(several))
    if not several or any(is_prose(item) or not any(map(str.isalpha, item)) for item in items):
        return False
    alone = {each[0] for each in lists if len(each) == 1}
    first, later = {each[0] for each in several}, {item for each in several for item in each[1:]}
    if names.is_plural(field):
        combine = len(items | alone) < sum(map(len, several)) + len(alone)
    else:
        # In `Yes` and `Yes, often`, each part keeps its place.
        combine = bool(later & (first | alone))
    return combine and _recur(lists) and not _are_sequences(lists)


def _infer_tags(lists: Items) -> list[str]:
    """Every tag, if a new row would most likely have no other."""
    tags = sorted(classes(tally(chain.from_iterable(lists))), key=fold)
    return tags if len(tags) <= limits.LABELS else []

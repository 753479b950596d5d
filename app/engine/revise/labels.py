"""Brings a task's labels or tags, and all that lists them, up to date with corrected rows."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from app.datasets.inference.answer_kinds import merged_spellings
from app.datasets.inference.instruction import plain_instruction
from app.datasets.values import listed
from app.scoring.settling import with_instruction, with_spellings
from casebook.errors import Invalid
from casebook.prompting.expected import accepted, stated_answers
from casebook.prompting.text import fold
from casebook.reading.labels import label_set
from casebook.reading.tag_reading import tags_as_written
from casebook.schemas import limits
from casebook.schemas.task import Task
from casebook.schemas.values import Row


def labels_of(task: Task) -> list[str]:
    return task.labels or task.tags


def labels_in(task: Task, rows: Iterable[Row]) -> set[str]:
    """The task's labels that any of these rows has."""
    if not labels_of(task):
        return set()
    match = label_set(labels_of(task)).match
    return {label for answer in _answers(task, rows) if (label := match(answer))}


def labels_to_keep(task: Task, stated: Collection[str], rows: Iterable[Row]) -> set[str]:
    """The labels that stay even with no rows, because they did not come from the task's `rows`."""
    labels = set(labels_of(task))
    is_own_instruction = task.instruction not in _plain_instructions(task)
    # An option is still there to be chosen, though it is no row's answer.
    if (is_own_instruction and not task.lists_labels) or task.metric == "choice":
        return labels
    return {*stated, *(labels - labels_in(task, rows))}


def with_labels_of(
    task: Task, rows: Sequence[Row], changed: Iterable[Row], kept: Collection[str]
) -> Task:
    """The task with the labels that `rows` still have, the `kept` ones, and any new ones.

    Only a `changed` row brings a new label, so an answer that was left unlisted stays so.
    """
    if not (before := labels_of(task)):
        return task
    match, remaining = label_set(before).match, {*kept, *labels_in(task, rows)}
    unknown = Counter({text: n for text, n in _answers(task, changed).items() if not match(text)})
    labels = [label for label in before if label in remaining]
    labels += sorted(merged_spellings(unknown), key=fold)
    if before == sorted(before, key=fold):
        labels.sort(key=fold)
    _check_count(labels, before)

    revised = task.replace(labels=labels) if task.labels else task.replace(tags=labels)
    written = {"", *(answer for row in rows for answer in stated_answers(task, row))}
    spellings = {text: label for text, label in task.spellings.items() if text in written}
    revised = with_spellings(revised.replace(spellings=spellings), rows)
    if labels == before:
        return revised
    updated = dict(zip(_plain_instructions(task), _plain_instructions(revised), strict=True))
    return with_instruction(revised, updated.get(task.instruction, task.instruction))


def _plain_instructions(task: Task) -> list[str]:
    """Those that we write for a task that came without one. They list its labels."""
    return [plain_instruction(task, worked) for worked in (False, True)]


def _answers(task: Task, rows: Iterable[Row]) -> Counter[str]:
    """Counts the rows' answers, or for a task with tags the tags in them."""
    answers = Counter(answer for row in rows for answer in accepted(task, row))
    if task.labels:
        return answers
    tags = Counter[str]()
    for answer, count in answers.items():
        tags.update(dict.fromkeys(tags_as_written(answer, task.tags), count))
    return tags


def _check_count(labels: Sequence[str], before: Sequence[str]) -> None:
    if len(labels) > limits.LABELS:
        new = [label for label in labels if label not in before]
        message = (
            f"The rows bring {len(new):,} new labels, such as {listed(new, 5)}, and a task may "
            f"have {limits.LABELS:,} in all. Check the column of answers."
        )
        raise Invalid("too_many_labels", message, "dataset")
    if len(labels) < min(2, len(before)):
        message = (
            f"The rows have only {len(labels)} of the job's {len(before)} labels, which leaves "
            "nothing to choose between. A revision takes all the rows, not only the changed ones."
        )
        raise Invalid("too_few_rows", message, "dataset")

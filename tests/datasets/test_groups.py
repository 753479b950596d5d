"""Which rows give one another's answers away."""

import random
from collections import Counter
from math import isqrt

import pytest

from app.datasets.checks.near_copies import near_copies
from app.datasets.inference.task import infer_task
from casebook.errors import Invalid
from casebook.schemas.task import TaskSpec
from tests.support.tickets import ALL_ROWS

TEXTS = [row["text"] for row in ALL_ROWS]
TEMPLATE = "You work at the help desk of a software firm, and read each message with care. " * 3


def copies(texts, answers=None):
    return near_copies(texts, list(map(hash, answers or [""] * len(texts))))


@pytest.mark.parametrize("template", ["", TEMPLATE])
@pytest.mark.parametrize("form", ["FW: {}", "{} Cheers", "{}\n\nSent from my phone", "Re: {} Jo"])
def test_a_copy_joins_its_original_and_no_other(form, template):
    originals = [template + text for text in TEXTS]

    found = copies(originals + [template + form.format(text) for text in TEXTS])

    assert len(set(found[: len(TEXTS)])) == len(TEXTS)
    joined = sum(one == other for one, other in zip(found, found[len(TEXTS) :], strict=False))
    # Under a template, what is left of the shortest tickets is too little to go by.
    assert joined >= (0.95 if "Jo" in form else 1) * len(TEXTS)


@pytest.mark.parametrize(
    "texts",
    [
        ["What is the capital of France?", "What is the capital of Spain?"],
        ["turn the lights on", "turn the lights off", "turn the lights"],
        ["What is 3 + 4?", "What is 3 - 4?", "What is 4 - 3?"],
        ["hello", "thanks", "?", "!", "😀", "😡"],
        [f"{TEMPLATE} Order {number} is late." for number in range(30)],
    ],
)
def test_texts_that_are_merely_alike_stay_apart(texts):
    assert len(set(copies(texts))) == len(texts)


def test_text_without_spaces_is_compared_by_character():
    first, copy, other = copies(
        ["我的信用卡被扣了两次款", "转发 我的信用卡被扣了两次款", "我无法登录我的账户"]
    )

    assert first == copy != other


def test_two_questions_on_one_passage_are_copies_only_if_one_answers_the_other():
    passage = " ".join(TEXTS[:20])
    texts = [f"{passage} Who wrote in first that day?", f"{passage} How many were about money?"]

    assert len(set(copies(texts, ["Jo", "4"]))) == 2
    assert len(set(copies(texts, ["4", "4"]))) == 1


def test_a_chain_of_small_differences_does_not_join_everything():
    words = [str(word) for word in random.Random(0).sample(range(10**6), 1000)]

    found = copies([" ".join(words[start : start + 30]) for start in range(0, 900, 3)])

    assert max(Counter(found).values()) == isqrt(300)


@pytest.mark.parametrize(
    ("name", "values", "is_group"),
    [
        ("customer_id", 3, True),
        ("Patient ID", 30, True),
        ("customer_id", 120, False),
        ("customer_id", 1, False),
        ("language_id", 3, False),
        ("annotator_id", 30, False),
        ("id", 30, False),
    ],
)
def test_a_repeating_id_is_inferred_as_the_group(name, values, is_group):
    rows = [row | {name: number % values} for number, row in enumerate(ALL_ROWS[:120])]

    assert infer_task(TaskSpec(), rows).group_field == (name if is_group else None)


def test_a_group_field_must_be_in_the_rows():
    with pytest.raises(Invalid) as refused:
        infer_task(TaskSpec(group_field="customer"), ALL_ROWS)

    assert refused.value.param == "task.group_field"

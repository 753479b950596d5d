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


@pytest.mark.parametrize("copied", [3, 200])
@pytest.mark.parametrize(
    "form",
    [
        "{0}\nKind regards, Dana Whitfield, Acme Ltd, sent from my iPhone",
        "On {1} May, user{1} of the billing team wrote: {0}",
        "From: a{1}@x.test To: b{1}@y.test Date: {1} {0} Ticket {1} ends",
    ],
)
def test_a_text_inside_another_with_its_answer_is_a_copy_at_any_length(form, copied):
    rng = random.Random(0)
    texts = ["I " + " ".join(map(str, rng.sample(range(10**6), 7))) for _ in range(300)]
    longer = [form.format(text, number) for number, text in enumerate(texts[:copied])]

    found = copies(texts + longer)

    assert found[300:] == found[:copied]
    assert len(set(found)) == 300


def test_a_text_inside_another_stays_apart_if_it_is_short_or_has_another_answer():
    longer = "my card was charged twice on Monday and now the app will not let me log in at all"
    short, enough = "my card was charged twice", "my card was charged twice on Monday"

    assert len(set(copies([short, longer]))) == 2
    assert len(set(copies([enough, longer], ["billing", "login"]))) == 2
    assert len(set(copies([enough, longer]))) == 1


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


@pytest.mark.parametrize(
    ("name", "values", "count", "is_group"),
    [
        ("store_id", 25, 3000, False),
        ("store_id", 25, 100, True),
        ("store_id", 100, 3000, True),
        ("patient_id", 25, 3000, True),
    ],
)
def test_an_id_with_few_large_groups_must_be_an_owners(name, values, count, is_group):
    rng = random.Random(0)
    rows = [
        {"text": f"ticket {number}", "label": rng.choice("abc"), name: number % values}
        for number in range(count)
    ]

    assert infer_task(TaskSpec(), rows).group_field == (name if is_group else None)


def test_a_group_field_must_be_in_the_rows():
    with pytest.raises(Invalid) as refused:
        infer_task(TaskSpec(group_field="customer"), ALL_ROWS)

    assert refused.value.param == "task.group_field"

import pytest

from app.datasets.checks.chat_groups import chat_keys
from app.datasets.checks.rows import inspect_rows
from app.datasets.inference.task import infer_task
from casebook.errors import Invalid
from casebook.schemas.task import TaskSpec


def chat(*texts, **more):
    roles = ["user", "assistant"]
    turns = [{"role": roles[n % 2], "content": text, **more} for n, text in enumerate(texts)]
    return {"messages": turns}


def test_the_rows_of_one_chat_share_a_key_and_a_greeting_joins_none():
    long = ["Hi", "Hello", "Order 1?", "Sent", "When?", "Today"]
    rows = [chat(*long), chat(*long[:4]), chat(*long[:2]), chat("Hi", "Hello", "Order 2?", "Lost")]
    task = infer_task(TaskSpec(), rows)

    keys = chat_keys(task, rows, inspect_rows(task, rows, "dataset").inputs)

    assert keys[0] == keys[1] and len(set(keys)) == 3


def test_chats_that_differ_only_in_what_is_never_shown_are_one_input():
    rows = [chat("Hi", "Hello", "Order 1?", "Sent", timestamp=at) for at in (1, 2)]

    assert inspect_rows(infer_task(TaskSpec(), rows), rows, "dataset").usable == [0]


def test_an_input_may_not_be_the_answers_turn_by_another_index():
    spec = TaskSpec(
        input_fields=["messages.0.content", "messages.1.content"],
        answer_field="messages.-1.content",
    )

    with pytest.raises(Invalid, match="holds the answer"):
        infer_task(spec, [chat(f"Question {n}", f"Answer {n}") for n in range(5)])

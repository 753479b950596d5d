"""The three rules that every metric keeps, on generated datasets."""

import re
import unicodedata
from itertools import permutations

from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from app.datasets.checks.rows import inspect_rows
from app.datasets.inference.task import infer_task
from app.scoring.metrics import score
from casebook.errors import Invalid
from casebook.prompting.expected import gold
from casebook.reading.answers import extract_answer
from casebook.schemas.task import TaskSpec

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

WORDS = st.sampled_from(
    ["ash", "Elm", "oak tree", "größe", "満足", "спам", "C", "x", "5", "12 years"]
)
DRESSES = st.sampled_from(
    [
        *["{}", "> {}", "< {}", "<{}>", "({})", "[{}]", '"{}"', "*{}*", "`{}`", "__{}__", "${}$"],
        *["-{}", "- {}", "# {}", "{}+", "{}++", "{}#", "{}²", "{}2", "√{}", "not {}", "{} .."],
        *["Answer: {}", "{}\nmore", "{}\n\nmore", "{}\nQ: why?", "f({})", "{} = 1", "{}%"],
    ]
)
ANSWERS = st.builds(str.format, DRESSES, WORDS)
NOISE = st.text('ab5 .,:;*`#"()[]{}<>\\$/-\n是', min_size=1, max_size=8).filter(str.strip)
METRICS = st.sampled_from([None, "exact", "number", "choice", "token_f1", "set", "json"])


def dataset(answers, copies=1):
    return [{"text": f"Case {n}", "answer": each} for n, each in enumerate(answers * copies)]


def scored(task, reply, row):
    return score(task, extract_answer(task, reply, row), row)


def plainly(text):
    """Without case, width, spacing and closing punctuation, by other means than the product's."""
    narrow = (unicodedata.normalize("NFKC", c) if c > "\uff00" else c for c in text)
    return re.sub(r"(?<=\w)[.!?]+$", "", "".join("".join(narrow).casefold().split()))


@seeded
@given(
    st.lists(ANSWERS | NOISE | st.lists(WORDS, max_size=3), min_size=2, max_size=6),
    st.sampled_from([1, 3]),
    METRICS,
)
@example(["1", "2", "March 5"], 1, "number")
def test_the_expected_answer_scores_1_or_its_row_is_warned_of(answers, copies, metric):
    rows = dataset(answers, copies)
    try:
        task = infer_task(TaskSpec(metric=metric), rows)
    except Invalid:
        assume(False)
    found = inspect_rows(task, rows, "dataset")
    failing = [n for n in found.usable if scored(task, gold(task, rows[n]), rows[n]) != 1]
    warnings = [w for w in found.warnings if w.code in ("unscorable_answers", "unlisted_answers")]
    assert sum(int(warning.message.split()[0]) for warning in warnings) == len(failing)


@seeded
@given(WORDS, st.lists(DRESSES, min_size=2, max_size=5, unique=True), st.sampled_from([1, 3]))
def test_different_answers_are_shown_as_they_are_and_never_merged(word, dresses, copies):
    rows = dataset([dress.format(word) for dress in dresses], copies)
    task = infer_task(TaskSpec(metric="exact"), rows)
    assume(len({plainly(row["answer"]) for row in rows}) == len(dresses))
    for row in rows:
        assert plainly(gold(task, row)) == plainly(row["answer"])
        assert scored(task, row["answer"], row) == 1
    for one, other in permutations(rows[: len(dresses)], 2):
        assert scored(task, one["answer"], other) == 0


MORE_THAN_A_NUMBER = [
    *["{}\\sqrt{{3}}", "{}√3", "√{}", "sqrt({})", "{}\\pi", "{}π", "{} pi", "{}x", "{}i", "{}^2"],
    *["{}²", "2^{{{}}}", "\\pm {}", "±{}", "-{}", "> {}", "x \\le {}", "x >= {}", "{}+", "{}k"],
    *[
        "at least {}",
        "more than {}",
        "{} or more",
        "mehr als {}",
        "{}以上",
        "the square root of {}",
    ],
    *["{} to 999", "{}-999", "{} or 999", "999 and {}", "({}, 999)", "{} + y", "\\frac{{{}}}{{y}}"],
]
FRAMES = ["{}", "Answer: {}", "So we get {}.", "\\boxed{{{}}}", "The answer is ${}$.", "#### {}"]


@settings(seeded, max_examples=400)
@given(st.integers(2, 500), st.sampled_from(MORE_THAN_A_NUMBER), st.sampled_from(FRAMES))
def test_a_reply_that_says_more_than_the_number_is_not_right(number, more, frame):
    task = infer_task(TaskSpec(), dataset(["1001", "1002"]))
    row = {"text": "How many?", "answer": number}
    assume(number != 2 or "2" not in more)
    assert scored(task, frame.format(number), row) == 1
    assert scored(task, frame.format(more.format(number)), row) == 0


TREES = ["ash", "beech", "cedar", "elm", "fir", "oak", "pine", "yew"]


@seeded
@given(
    st.permutations(TREES),
    st.sampled_from([" ", ", "]),
    st.sampled_from([None, "exact", "token_f1"]),
    st.data(),
)
def test_other_words_or_another_order_are_not_right(trees, joint, metric, data):
    rows = dataset([joint.join(trees[n : n + 6]) for n in range(3)])
    task = infer_task(TaskSpec(metric=metric), [*rows, *dataset([joint.join(trees[5::-1])])])
    shuffled = data.draw(st.permutations(trees[:6]).filter(lambda order: order != trees[:6]))
    assert scored(task, rows[0]["answer"], rows[0]) == 1
    for other in (shuffled, trees[:5], trees[:7]):
        assert scored(task, joint.join(other), rows[0]) < 1


@seeded
@given(st.permutations(TREES), st.sampled_from([", ", " and ", "; ", "/", "\n"]), st.booleans())
def test_a_second_tag_is_not_right(trees, joint, are_sets):
    rows = dataset([[tree] if are_sets else tree for tree in trees[:4]], 3)
    task = infer_task(TaskSpec(), rows)
    assert scored(task, trees[0], rows[0]) == 1
    for pair in permutations(trees[:2]):
        assert scored(task, joint.join(pair), rows[0]) < 1


@seeded
@given(ANSWERS, ANSWERS, METRICS.filter(bool), st.sampled_from([[], ["ash", "5"]]))
@example("ash\n\nmore", "ash\n\nmore", "exact", [])
@example("Elm", "Elm", "exact", ["ash", "5"])
def test_a_reply_is_read_alike_with_and_without_the_expected_answer(reply, answer, metric, labels):
    task = infer_task(TaskSpec(labels=labels), dataset(["ash", "5"]))
    task, query = task.model_copy(update={"metric": metric}), {"text": "Case 9"}
    served = extract_answer(task, reply, query)
    assert extract_answer(task, reply, query | {"answer": answer}) == served

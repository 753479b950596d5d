"""Replies in the forms and languages that chat models use, on tasks inferred from their answers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from app.datasets.inference.task import infer_task
from app.scoring.judge import read_grade
from app.scoring.metrics import score
from casebook.reading.answers import extract_answer, vote
from casebook.schemas.task import TaskSpec

TEAMS = ["billing", "shipping", "returns"]
MOODS = [
    "positiv",
    "negativ",
    "满意",
    "不满意",
    "ポジティブ",
    "긍정",
    "olumlu",
    "सकारात्मक",
    "บวก",
    "спам",
]
RATINGS = ["1", "2", "3", "4", "5"]
NUMBERS = [str(n) for n in range(101, 109)]
TAGS = ["joy", "joy, pride", "anger", "anger, fear", "fear"]
OPTIONS = ["copper", "granite", "willow", "salmon"]
ASKED = "My parcel is late, and shipping cost 30"


def task_of(answers, **fields):
    rows = [{"text": f"Example {n}", **fields, "answer": each} for n, each in enumerate(answers)]
    return infer_task(TaskSpec(), rows)


def read(answers, reply, **fields):
    return extract_answer(task_of(answers, **fields), reply, {"text": ASKED, **fields})


def scored(answers, reply, expected, text=ASKED, **fields):
    task, row = task_of(answers, **fields), {"text": text, **fields, "answer": expected}
    return score(task, extract_answer(task, reply, row), row)


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("Die Bewertung ist positiv.", "positiv"),
        ("Sie ist positiv, nicht negativ.", "positiv"),
        ("Ich würde das als **negativ** einstufen, weil nichts klappt.", "negativ"),
        ("Antwort: negativ", "negativ"),
        ("这条评论是不满意的。", "不满意"),
        ("顾客非常满意", "满意"),
        ("このレビューはポジティブです。", "ポジティブ"),
        ("이 리뷰는 긍정입니다.", "긍정"),
        ("Bu yorum olumlu görünüyor.", "olumlu"),
        ("यह समीक्षा सकारात्मक है।", "सकारात्मक"),
        ("รีวิวนี้เป็นบวกครับ", "บวก"),
        ("Это письмо — спам.", "спам"),
        ("ＰＯＳＩＴＩＶ", "positiv"),
        ("Die Bewertung ist nicht positiv.", None),
        ("Sie ist positiv oder negativ.", None),
        ("Ist sie positiv?", None),
        ("Ce n'est pas positiv.", None),
        ("顾客没有满意。", None),
        ("ポジティブではありません。", None),
        ("긍정이 아닙니다.", None),
        ("Bu yorum olumlu değil.", None),
        ("यह सकारात्मक नहीं है।", None),
        ("Это не спам.", None),
    ],
)
def test_a_label_in_any_language(reply, label):
    assert read(MOODS * 2, reply) == label


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("[THINK]It is shipping.[/THINK]billing", "billing"),
        ("<thinking>\nAnswer: shipping\n</thinking>\n\nbilling", "billing"),
        ("◁think▷shipping◁/think▷billing", "billing"),
        ("<|begin_of_thought|>It is shipping.<|end_of_thought|>billing", "billing"),
        ("<|channel|>analysis<|message|>shipping<|channel|>final<|message|>billing", "billing"),
        ("It is shipping.</thought>billing", "billing"),
        ("billing\n<reasoning>The answer is shipping, one may think.</reasoning>", "billing"),
        ("<reasoning>It is shipping.", None),
        (f"{ASKED}\nbilling", "billing"),
        (f"Input: {ASKED}\nLabel: billing", "billing"),
        (f"**Text:** {ASKED}\n\n**Category:** billing", "billing"),
        (f"{ASKED} -> billing", "billing"),
        (f'The message "{ASKED}" is about billing.', "billing"),
        ("It is billing.\n\nText: Where is it?\nLabel: shipping", "billing"),
        ("Sure, billing.", "billing"),
        ("This falls under billing.", "billing"),
        ("> billing", None),
        ("billing, refunds", None),
        ("refunds and billing", None),
        ("billing\nshipping", None),
        ("billing dispute", None),
        ("The billing problems were all solved a long time ago", None),
    ],
)
def test_a_label_among_a_chat_models_words(reply, label):
    assert read(TEAMS * 2, reply) == label


@pytest.mark.parametrize(
    ("reply", "rating"),
    [
        ("4/5", "4"),
        ("5/5", "5"),
        ("4 stars", "4"),
        ("Rating: **4** out of 5", "4"),
        ("I'd give it 4 out of 5 stars.", "4"),
        ("I would rate it 2 stars (out of 5).", "2"),
        ("On a scale of 1 to 5, I would rate it a 3.", "3"),
        ("Rating (1-5): 2", "2"),
        ("4 von 5 Sternen", "4"),
        ("4\n\nI gave it 4 out of 5.", "4"),
        ("4/10", None),
        ("4 out of 10", None),
        ("3 or 4", None),
        ("3-4", None),
        ("3 to 4 stars", None),
        ("4.5/5", None),
        ("at least 4", None),
    ],
)
def test_a_rating_restated(reply, rating):
    assert read(RATINGS * 4, reply) == rating


@pytest.mark.parametrize(
    "reply",
    [
        "The answer is 14.\nQ: How many legs have 2 cats?\nA: The answer is 8.",
        "So she has 14.\n\n**Question 2:** A box has 3 rows of 9.\n#### 27",
        "Die Antwort ist 14.\n\nFrage: Wie viele sind 3 mal 4?\nDie Antwort ist 12.",
        "Vastaus on 14.\n\nKysymys: Paljonko on 3 kertaa 4?\nVastaus on 12.",
        "Let me restate it.\nQuestion: what is 7 times 2?\nThe answer is 14.",
        "Step 1: 3 + 4 = 7\nStep 2: What is twice that?\nIt is 14.",
        f"{ASKED}\n14",
        "答えは１４個です。",
        "الجواب: ١٤",
        "She got 14 out of 20.",
        "The area is 14 m^2.",
        "Answer: $14 \\text{ cm}^2$",
        "\\boxed{14^\\circ}",
        "x = 14",
        "14 (7 x 2)",
        "The answer is 14 - a round dozen and two.",
        "The sum of 6 and 8 is 14.",
        "7 * 2 -> <b>14</b>",
        "\\boxed{\\sqrt{196}}",
    ],
)
def test_a_number_among_a_chat_models_words(reply):
    assert scored(NUMBERS, reply, "14") == 1


@pytest.mark.parametrize(
    ("reply", "expected", "right"),
    [
        ("So the side is $5\\sqrt{3}$ cm.", "5\\sqrt{3}", 1),
        ("The answer is 5√3.", "\\sqrt{75}", 1),
        ("5*sqrt(3)", "5\\sqrt{3}", 1),
        ("\\boxed{\\dfrac{\\sqrt{2}}{2}}", "\\frac{1}{\\sqrt{2}}", 1),
        ("\\boxed{\\frac{1}{2}\\pi}", "\\frac{\\pi}{2}", 1),
        ("Answer: 1 + x", "x+1", 1),
        ("y = 2x + 1", "y=1+2x", 1),
        ("\\boxed{\\left(\\frac12, 2\\right)}", "(0.5, 2)", 1),
        ("So $\\boxed{77}$ or $\\boxed{-77}$.", "\\pm 77", 1),
        ("1.5 \\times 10^3", "1500", 1),
        ("答案是5万", "50000", 1),
        ("(2, 0)", "(0, 2)", 0),
        ("[0, 2]", "(0, 2)", 0),
        ("3, 2", "2, 3", 0),
        ("4-2", "3-1", 0),
        ("5", "5\\sqrt{3}", 0),
        ("2", "2x", 0),
        ("2y", "2x", 0),
        ("5", "5 or more", 0),
        ("x = 2 or x = 3", "3", 0),
        ("x = 2, x = 3", "3", 0),
        ("\\boxed{2} and \\boxed{3}", "3", 0),
        ("5 million", "5", 0),
    ],
)
def test_formulas(reply, expected, right):
    assert scored(NUMBERS, reply, expected) == right


def test_what_the_question_says_counts():
    assert scored(NUMBERS, "She needs at least 5 vans.", "5", "The minimum number of vans?") == 1
    assert scored(NUMBERS, "5 million", "5", "How many people, in millions?") == 1
    assert scored(NUMBERS, "(x+1)^2", "x^2+2x+1", "Expand (x+1)^2.") == 0


def test_a_formula_that_never_ends_is_wrong_and_holds_up_no_other():
    replies = ["9^{9^{9^{9^9}}}", "\\sqrt{8}", "{" * 40 + "3" + "}" * 40, "\\sqrt{2} \\cdot 2"]
    with ThreadPoolExecutor(4) as threads:
        scores = threads.map(lambda reply: scored(NUMBERS, reply, "2\\sqrt{2}"), replies)
        assert list(scores) == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("reply", "key"),
    [
        ("ANSWER: $B$", "B"),
        ("\\boxed{\\text{B}}", "B"),
        ("\\(B\\)", "B"),
        ("I would go with C — a sound pick.", "C"),
        ("Richtig ist wohl B.", "B"),
        ("我选B。", "B"),
        ("正解は Ｂ です。", "B"),
        ("La respuesta correcta es la C.", "C"),
        ("A hard one.", None),
        ("Es ist nicht B.", None),
        ("A, C", None),
        ("$A$ and $C$", None),
        ("A und C", None),
    ],
)
def test_an_option(reply, key):
    assert read([*"ABCD"] * 3, reply, options=OPTIONS) == key


@pytest.mark.parametrize(
    ("reply", "credit"),
    [
        ("C, A", 1),
        ("AC", 1),
        ("The correct answers are A and C.", 1),
        ("A) copper\nC) willow", 1),
        ("willow, copper", 1),
        ("答案：A、C", 1),
        ("A", 2 / 3),
        ("A, B, C", 0.8),
        ("A or C", 0),
    ],
)
def test_several_options(reply, credit):
    assert scored(["A,C", "B", "BD", "D"] * 3, reply, "A,C", options=OPTIONS) == credit


@pytest.mark.parametrize("as_lists", [False, True])
@pytest.mark.parametrize(
    ("reply", "credit"),
    [
        ("Pride; JOY.", 1),
        ('["pride", "joy"]', 1),
        ('```json\n["pride", "joy"]\n```', 1),
        ("**joy**, **pride**", 1),
        ("The tags are:\n\n- joy\n- pride", 1),
        ("The text expresses joy and pride.", 1),
        ("joy, pride\n\nThere is no anger, but some fear.", 1),
        ("joy, pride. The writer won a prize.", 1),
        ("joy", 2 / 3),
        ("joy, pride, awe", 0.8),
        ("joy, not pride", 0.5),
        ("none", 0),
    ],
)
def test_tags(reply, credit, as_lists):
    answers = [answer.split(", ") if as_lists else answer for answer in TAGS]
    assert scored(answers * 3, reply, answers[1]) == credit


def test_no_tag_is_an_answer_too():
    answers = [["joy"], [], ["joy", "fear"], ["fear"]] * 3
    assert [scored(answers, reply, []) for reply in ("[]", "None.", "joy")] == [1, 1, 0]


def test_the_same_tags_vote_together():
    assert vote(task_of(TAGS * 3), ["joy", "joy, pride", "pride, joy"]) == 1


@pytest.mark.parametrize(
    ("reply", "right"),
    [
        ("Elmford", 1),
        ("**city of Elmford**.\nIt lies on the river.", 1),
        (f"{ASKED}\nElmford", 1),
        ("Die Antwort lautet: Elmford", 1),
        ("Oakford", 0),
        ("Elmford, Oakford", 0),
    ],
)
def test_any_accepted_answer(reply, right):
    answers = [[f"Town{letter}", f"City {letter}"] for letter in "abcd"]
    rows = [{"text": ASKED, "answer": each} for each in [["Elmford", "City of Elmford"], *answers]]
    task = infer_task(TaskSpec(any_answer=True), rows)
    assert score(task, extract_answer(task, reply, rows[0]), rows[0]) == right


@pytest.mark.parametrize(
    ("reply", "right"),
    [
        ("Here it is:\n\n```sql\nSELECT id FROM orders WHERE total > 408;\n```\nEnjoy.", 1),
        ("`select id from orders where total > 408`", 1),
        ("SELECT id FROM orders WHERE total > 408\n\nIt lists the large orders.", 1),
        ("SELECT id FROM orders WHERE total < 408", 0),
        ("SELECT id FROM orders WHERE total > 408\nLIMIT 1", 0),
    ],
)
def test_a_query(reply, right):
    queries = [f"SELECT id FROM orders WHERE total > {n}" for n in range(400, 409)]
    assert scored(queries[:-1], reply, queries[-1]) == right


def test_a_judges_thinking_is_not_its_grade():
    assert read_grade("[THINK]\nGrade: correct\n[/THINK]incorrect") == 0

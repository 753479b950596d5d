"""Replies as models and servers really give them, against answers as files really hold them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.datasets.checks.notices import task_warnings
from app.datasets.checks.rows import inspect_rows
from app.datasets.inference.output_shape import with_structure
from app.datasets.inference.task import infer_task
from app.scoring.field_scores import field_scores
from app.scoring.judge import judge_prompt, read_grade
from app.scoring.metrics import score
from casebook.errors import Invalid
from casebook.prompting.expected import gold
from casebook.reading.answers import extract_answer, vote
from casebook.reading.thinking import opening_thoughts
from casebook.schemas.llm import LlmSpec
from casebook.schemas.task import TaskSpec

ASKED = "Where has my parcel gone"
TEAMS = ["billing", "delivery", "returns"] * 2
TOWNS = ["Alder Bay", "Brookend", "Coldham", "Dunmere"]
SUMS = [str(n) for n in range(101, 105)]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)


def rows_of(answers, field="answer"):
    return [{"text": f"Note {n}", field: each} for n, each in enumerate(answers)]


def task_of(answers, field="answer", **spec):
    return infer_task(TaskSpec(**spec), rows_of(answers, field))


def scored(answers, reply, expected, field="answer", **spec):
    task, row = task_of(answers, field, **spec), {"text": ASKED, field: expected}
    if not isinstance(reply, str):
        reply = json.dumps(reply)
    return score(task, extract_answer(task, reply, row), row)


WRAPPINGS = [
    "RIGHT</s>",
    "<s> RIGHT</s>",
    "RIGHT<eos><pad><pad>",
    "RIGHT<|eot_id|>",
    "RIGHT<｜end▁of▁sentence｜>",
    "RIGHT\n<|EOT|>\n<|EOT|>",
    "RIGHT<turn|>",
    "RIGHT[|endofturn|]",
    "RIGHT<|im_end|>\n<|im_start|>user\nAnd this?<|im_end|>\nAnswer: WRONG",
    "RIGHT [INST] And this? [/INST] Answer: WRONG",
    "<|start_header_id|>assistant<|end_header_id|>\n\nRIGHT<|eot_id|>",
    "<start_of_turn>model\nRIGHT<end_of_turn>",
    "<|begin_of_box|>RIGHT<|end_of_box|>",
    "<|START_THINKING|>WRONG<|END_THINKING|><|START_RESPONSE|>RIGHT<|END_RESPONSE|>",
    "analysisWe could say WRONG.\n\nAnswer: WRONG? No.assistantfinalRIGHT",
    "<|channel|>analysis<|message|>WRONG<|end|><|start|>assistant<|channel|>final<|message|>RIGHT"
    "<|return|>",
    "<|channel|>final <|constrain|>json<|message|>RIGHT",
    "<|channel>thought\nWRONG<channel|>RIGHT",
    "<mm:think>WRONG</mm:think>RIGHT",
    "Here is my thought process:\nAnswer: WRONG\nHere is my response:\nRIGHT",
    "Here are my reasoning steps:\nWRONG\n[BEGIN FINAL RESPONSE]\nRIGHT\n[END FINAL RESPONSE]",
    "Thinking...\nWRONG\n...done thinking.\n\nRIGHT",
    "```thinking\nWRONG\n```\nRIGHT",
    '<details type="reasoning" done="true">\n> WRONG\n</details>\nRIGHT',
    "RIGHT<|assistant|>Answer: WRONG",
    "RIGHT<EOS_TOKEN>",
    "\ufeffRIGHT\u200b",
]
KINDS = [
    (TEAMS, "billing", "returns", {}),
    (TOWNS, "Eastwick", "Farley", {}),
    (TOWNS, "Eastwick", "Farley", {"metric": "token_f1"}),
    (SUMS, "17", "18", {}),
    (["a1, b2", "b2", "a1"] * 2, "a1, b2", "b2", {}),
    ([{"n": 1}, {"n": 2}], '{"n": 3}', '{"n": 40}', {}),
    (["ls -l /a", "ls -l /b"], "ls -a /c", "ls -a /d", {}),
    (["ls -l /a", "ls -l /b"], "ls -a /c", "ls -a /d", {"reading": "whole"}),
]


@pytest.mark.parametrize(("answers", "right", "wrong", "spec"), KINDS)
def test_thinking_and_control_tokens_are_no_part_of_any_answer(answers, right, wrong, spec):
    task, row = task_of(answers, **spec), {"text": ASKED, "answer": right}
    for wrapping in WRAPPINGS:
        reply = wrapping.replace("RIGHT", right).replace("WRONG", wrong)
        assert score(task, extract_answer(task, reply, row), row) == 1, reply


def test_thinking_without_tokens_is_known_before_it_ends():
    assert opening_thoughts("analysisThe user asks about billing")[1] is None
    assert opening_thoughts("analysisReport") == ("", "analysisReport")


@pytest.mark.parametrize("text", ["<s>was 5</s> now 4", "a <|> b", "x[|y|] + 1", "analysis of it"])
def test_markup_that_only_looks_like_a_token_stays(text):
    assert extract_answer(task_of(TOWNS, metric="judge"), text, {"text": ASKED}) == text


@pytest.mark.parametrize(
    ("answers", "reply", "expected", "credit"),
    [
        (["won't start", "noisy"] * 2, "It is **won’t start**.", "won't start", 1),
        (["won’t start", "noisy"] * 2, "won't start", "won’t start", 1),
        (["sign-in", "other"] * 2, "sign‑in", "sign-in", 1),
        (TEAMS, "billing—they were charged twice for one order", "billing", 1),
        (TEAMS, "billing - they were charged twice for one order", "billing", 1),
        (TEAMS, "billing – they were charged twice for one order", "billing", 1),
        (TOWNS, "St\u202fJohn’s", "St John's", 1),
        (TOWNS, "1914–1918", "1914-1918", 1),
        (TOWNS, "Eastwick", "Eastwick<|endoftext|>", 1),
        ([{"n": 1}, {"n": 2}], '{"n": "O’Hara"}', {"n": "O'Hara"}, 1),
        ([{"n": 1}, {"n": 2}], "{“n”: “Hara”}", {"n": "Hara"}, 1),
        ([-1, 0, 1] * 4, "−1", -1, 1),
        ([-1, 0, 1] * 4, "+1", 1, 1),
        ([-1, 0, 1] * 4, "-1.0", 1, 0),
        ([1, 2, 3] * 4, "I would rate it 2.0.", 2, 1),
        ([1.0, 1.5, 2.0] * 10, "1.50", 1.5, 1),
        ([1.0, 1.5, 2.0] * 10, "Score: 2", 2.0, 1),
        ([1.0, 1.5, 2.0] * 10, "1.5", 1.0, 0),
        ([1, 2, 3] * 4, "3,0", 3, 1),
        ([1, 2, 3] * 4, "Three.", 3, 1),
        (["007", "008"] * 10, "7", "007", 0),
        (TEAMS, f"Here is the label for it\n\nInput: {ASKED}\nLabel: returns", "returns", 1),
        (["1.1", "1.10"] * 10, "1.10", "1.1", 0),
        (TEAMS, f"Of course!\n\n**Input:** {ASKED}\n**Output:** returns", "returns", 1),
        (TEAMS, f"It is billing.\n\nInput: {ASKED}\nThat is all.", "billing", 1),
        (TOWNS, f"Here you are:\nQuestion: {ASKED}\nOutput: Eastwick", "Eastwick", 1),
        (["Pets", "Pets > Cats", "Toys"] * 2, "Pets > Fish", "Pets", 0),
        (["Pets", "Pets > Cats", "Toys"] * 2, "Pets>Cats", "Pets > Cats", 1),
        (["Pets", "Pets > Cats", "Toys"] * 2, "It is Pets > Cats > Food.", "Pets > Cats", 0),
        (["Pets", "Pets: Cats", "Toys"] * 2, "Pets: Fish", "Pets", 0),
        (["Pets", "Pets - Cats", "Toys"] * 2, "Pets – Fish", "Pets", 0),
        (["Pets", "Pets - Cats", "Toys"] * 2, "It is Pets – Cats.", "Pets - Cats", 1),
    ],
)
def test_the_same_answer_in_other_characters(answers, reply, expected, credit):
    assert scored(answers, reply, expected) == credit


def test_one_label_in_two_spellings_is_one_label():
    assert task_of(["3", "3.0", "can't", "can’t", "x"] * 2).labels == ["3", "can't", "x"]


LINES = [{"item": "nail", "count": 9}, {"item": "saw", "count": 1}, {"item": "glue", "count": 2}]
FORM = {"name": None, "city": "", "pets": [], "urgent": False}


@pytest.mark.parametrize(
    ("reply", "expected", "credit"),
    [
        ({"lines": LINES[::-1]}, {"lines": LINES}, 1),
        (LINES[1:], LINES, 4 / 6),
        ([*LINES, LINES[0]], LINES, 6 / 8),
        ([LINES[2], LINES[1], {"item": "nail", "count": 8}], LINES, 5 / 6),
        ([["Bo", "owns", "Rex"], ["Al", "is", "9"]], [["Al", "is", "9"], ["Bo", "owns", "Rex"]], 1),
        ([[3, 4], [1, 2]], [[1, 2], [3, 4]], 0),
        (["two", "one"], ["one", "two"], 0),
        ([], LINES, 0),
        ([], [], 1),
        (["O", "O", "O", "O"], ["O", "B-PER", "O", "O"], 0),
        (["O", "B-PER", "O", "O"], ["O", "B-PER", "O", "B-ORG"], 0.5),
        (["O", "O", "O"], ["O", "O", "O"], 1),
        ([0, 0, 0, 0], [0, 0, 5, 0], 0),
        ([["to", "O"], ["Bo", "O"]], [["to", "O"], ["Bo", "B-PER"]], 0),
        (FORM, FORM | {"name": "Bo"}, 0),
        (FORM | {"name": "Bo", "urgent": True}, FORM | {"name": "Bo"}, 0.5),
        (FORM, FORM, 1),
        ({"name": "Bo"}, {"name": "Bo", "city": None, "pets": []}, 1),
        ({"tool": "stop", "args": {"id": 7}}, {"tool": "pay", "args": {"id": 7}}, 0),
        ({"name": "stop", "arguments": {"id": 7}}, {"name": "pay", "arguments": {"id": 7}}, 0),
    ],
)
def test_json_scores_only_for_what_it_finds(reply, expected, credit):
    assert scored([{"n": 1}], reply, expected, metric="json") == credit


RECORDS = st.lists(
    st.dictionaries(st.sampled_from("abc"), st.sampled_from(["x", "O", 0, 1, ["x"]])),
    max_size=4,
)


@seeded
@given(RECORDS, RECORDS, st.randoms())
def test_records_score_alike_in_any_order_and_in_full_only_if_equal(ours, theirs, random):
    def texts(records):
        return sorted(json.dumps(each, sort_keys=True) for each in records)

    credit = scored([{"n": 1}], ours, theirs)
    assert scored([{"n": 1}], random.sample(ours, len(ours)), theirs) == credit
    assert scored([{"n": 1}], random.sample(theirs, len(theirs)), theirs) == 1
    assert (credit == 1) == (texts(ours) == texts(theirs))


def test_records_in_another_order_vote_together_and_are_a_right_field():
    one, other = json.dumps({"lines": LINES}), json.dumps({"lines": LINES[::-1]})
    assert vote(task_of([{"n": 1}]), ["{}", one, other]) == 1
    assert field_scores([(one, other)]) == {"lines": 1}


NAMES = [["Ada", "Bo"], ["Cy"], [], ["Di", "Ed"]]
SHELVES = [["Bed, bath", "Toys"], ["Toys"], ["Bed, bath"]] * 2


@pytest.mark.parametrize(
    ("answers", "reply", "expected", "credit"),
    [
        (NAMES, "Gil", ["Flo", "Gil"], 2 / 3),
        (NAMES, "- Gil\n- Flo", ["Flo", "Gil"], 1),
        (NAMES, "Flo, Acme, Inc.", ["Acme, Inc.", "Flo"], 1),
        (NAMES, "These are named:\n\n- Gil\n- Flo", ["Flo", "Gil"], 1),
        (NAMES, "Labels: Gil, Hal, and Flo", ["Flo", "Gil", "Hal"], 1),
        (NAMES, "Salt and Co", ["Salt and Co"], 1),
        (NAMES, "[“Gil”, “Flo”]", ["Flo", "Gil"], 1),
        (NAMES, "None", [], 1),
        (NAMES, "[]", ["Flo"], 0),
        (SHELVES, "toys, bed, bath", ["Bed, bath", "Toys"], 1),
        (SHELVES, '"Bed, bath", "Toys"', ["Bed, bath", "Toys"], 1),
        (SHELVES, "- Bed, bath\n- Toys", ["Bed, bath", "Toys"], 1),
        ([[2, 14], [14], [2], [7, 2]], "14, 2", [2, 14], 1),
    ],
)
def test_every_item_of_a_list_is_wanted(answers, reply, expected, credit):
    assert scored(answers, reply, expected, "labels") == credit


def test_any_item_will_do_only_if_the_caller_says_so():
    assert scored(NAMES, "Gil", ["Flo", "Gil"], any_answer=True) == 1
    spec, rows = TaskSpec(metric="exact"), rows_of(NAMES)
    task = infer_task(spec, rows)
    assert not task.any_answer
    assert [each.code for each in task_warnings(spec, task, rows)] == ["whole_list_wanted"]


def test_lists_of_records_are_json_though_most_are_empty():
    rows = rows_of([[], [], [], [{"start": 0, "end": 4}]])
    task = infer_task(TaskSpec(), rows)
    assert (task.metric, inspect_rows(task, rows, "dataset").usable) == ("json", [0, 1, 2, 3])


def test_a_list_that_sorts_its_input_keeps_its_order():
    rows = [{"text": f"Sort: z{n} b{n}", "answer": [f"b{n}", f"z{n}"]} for n in range(4)]
    assert infer_task(TaskSpec(), rows).metric == "json"


@pytest.mark.parametrize(("other", "kept"), [("red", True), ("none", False), ("[]", False)])
def test_an_empty_cell_means_no_tags_unless_the_file_says_that_otherwise(other, kept):
    rows = rows_of(["", "red, big", "big", "red", other] * 2, "labels")
    task = infer_task(TaskSpec(), rows)
    assert (0 in inspect_rows(task, rows, "dataset").usable) == kept
    assert gold(task, rows[0]) == ("[]" if kept else "")


@pytest.mark.parametrize(
    ("reply", "expected", "credit"),
    [
        ("40 g", "40 mg", 0),
        ("The dose is **40 kg** in all.", "40 mg", 0),
        ("Answer: 40 mg/kg", "40 mg", 0),
        ("\\boxed{40 \\text{ g}}", "40 mg", 0),
        ("40 tablets", "40 mg", 0),
        ("Take 40 tablets.", "40 mg", 0),
        ("Это будет 40 мг.", "40 кг", 0),
        ("40%", "40 mg", 0),
        ("40 µg", "40 mg", 0),
        ("40", "40 mg", 1),
        ("40.0mg", "40 mg", 1),
        ("Give 40 milligrams in the morning.", "40 mg", 1),
        ("So 40 is the dose.", "40 mg", 1),
        ("40 Milligramm", "40 mg", 1),
        ("40 square metres", "40 m²", 1),
        ("The area is 40 m^2.", "40 m²", 1),
        ("40 m", "40 m²", 0),
        ("40 miles per hour", "40 mph", 1),
        ("It goes at 40 km/h.", "40 mph", 0),
        ("It is 40 °F outside.", "40 °C", 0),
        ("40 degrees Celsius", "40°C", 1),
        ("It costs $40.", "€40", 0),
        ("40 euros", "€40", 1),
        ("£40", "$40", 0),
        ("The answer is $40$.", "€40", 1),
        ("40 dollars", "$40", 1),
        ("40 dollars per hour", "$40", 1),
        ("It was a 40 million increase.", "$ 40 million", 1),
        ("She walks 40 miles per week to work.", "40 miles", 1),
        ("She has 40 left.", "40 apples", 1),
        ("40 pears", "40 apples", 0),
        ("40 red apples", "40 apples", 1),
        ("40 kg", "40", 1),
        ("40 in", "40 inches", 1),
        ("40 in", "40 cm", 0),
        ("It is 40 in all.", "40 cm", 1),
        ("It is 40 based on her weight.", "40 mg", 1),
        ("Also ist 40 die richtige Dosis.", "40 mg", 1),
        ("40 degrees", "40 °C", 1),
        ("She is 40 years of age.", "40 years old", 1),
    ],
)
def test_a_unit_that_is_given_must_agree(reply, expected, credit):
    assert scored(["5 mg", "7 mg", "12 mg"], reply, expected) == credit


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        (
            "{} mg per day",
            ["11 milligrams per day", "11 mg/day", "Take 11 mg daily.", "It is 11 mg.", "11"],
            ["11 mg per week", "11 mg/week", "Take 11 mg weekly with food.", "11 mg per hour"],
        ),
        (
            "${} per month",
            ["$11/mo", "It costs 11 dollars a month.", "$11", "11 per month"],
            ["$11 per year", "It costs $11 a year.", "€11 per month", "11 per year"],
        ),
        ("{}% increase", ["An 11 percent rise.", "11%"], ["11% decrease", "It is 11% lower."]),
        ("{} km north", ["It is 11 km to the north."], ["11 km south", "Go 11 km to the south."]),
        ("{} cups of flour", ["11 cups flour", "11 cups"], ["11 cups of sugar"]),
        ("{} red apples", ["11 apples"], ["11 green apples"]),
        ("{} mg/kg", ["11 milligrams per kilo"], ["11 kg/mg", "11 mg", "11 kg"]),
        ("{} mg", ["11 MG", "It is 11 mg."], ["11 grains daily, I think"]),
        ("{} MW", ["11 megawatts", "11 mw"], ["11 mW", "It is 11 GW in all."]),
        ("{} MB", ["11 mb", "11 megabytes"], ["11 Mb", "It takes 11 GiB of space."]),
        ("{} Mbps", ["11 Mbit/s", "11 megabits per second"], ["11 MB/s"]),
        ("{}%", ["11", "0.11", "11 Prozent", "It is 11% of all sales."], ["11 kg", "$11"]),
    ],
)
def test_whatever_stands_beside_the_expected_number_must_agree(expected, right, wrong):
    answers = [expected.format(n) for n in range(11, 15)]
    credits = {reply: scored(answers, reply, answers[0]) for reply in right + wrong}
    assert credits == dict.fromkeys(right, 1) | dict.fromkeys(wrong, 0)


@pytest.mark.parametrize(
    ("reply", "expected", "credit"),
    [
        ("It weighs 9 kg in all.", "9 kg", 1),
        ("It weighs 9 mg.", "9 kg", 0),
        ("It is not 9 kg.", "9 kg", 0),
        ("It weighs at least 9 kg.", "9 kg", 0),
        ("It weighs 9 kg or 8 kg.", "9 kg", 0),
        ("9 mW", "9 MW", 0),
    ],
)
def test_a_measurement_is_read_where_rows_mix_units(reply, expected, credit):
    assert scored(["5 kg", "7 mg"], reply, expected) == credit


@pytest.mark.parametrize("metric", ["exact", "token_f1"])
def test_a_whole_number_among_text_answers_may_have_a_decimal_point(metric):
    cases = [("3.0", "3"), ("3", "3.00"), ("3.1", "3.10"), ("3.000", "3"), ("1.3", "1.3.0")]
    assert [scored(TOWNS, *case, metric=metric) for case in cases] == [1, 1, 0, 0, 0]


def test_where_units_differ_from_row_to_row_the_unit_is_wanted():
    replies = ["9kg", "9.0 kilos", "9 mg", "9"]
    assert [scored(["5 kg", "7 mg"], reply, "9 kg") for reply in replies] == [1, 1, 0, 0]


def test_a_bound_that_the_question_asks_for_is_no_part_of_the_unit():
    row = {"text": "What is the least that she needs?", "answer": "9 kg"}
    assert extract_answer(task_of(["5 kg", "7 kg"]), "She needs 9 kg at least.", row) == "9 kg"


def test_an_answer_has_a_unit_only_where_the_rows_do():
    tasks = [task_of(answers) for answers in (SUMS, ["5 kg", "7 kg"])]
    assert [extract_answer(task, "It is 9 kg.", {"text": ASKED}) for task in tasks] == ["9", "9 kg"]


@pytest.mark.parametrize("space", [" ", "\u00a0", "\u202f"])
@pytest.mark.parametrize("form", ["{} 300", "{} 300,50", "{} 300 €", "{} 300 000 000 000"])
def test_thousands_may_be_set_off_by_spaces(form, space):
    answers = [form.format(n).replace(" ", space) for n in range(11, 15)]
    assert task_of(answers).metric == "number"
    assert scored(answers, form.format(12).replace(" ", ""), answers[1]) == 1


def tools(**parameters):
    functions = [
        {"name": name, "parameters": {"properties": {each: {} for each in names.split()}}}
        for name, names in parameters.items()
    ]
    return LlmSpec(extra_body={"tools": [{"type": "function", "function": f} for f in functions]})


def scores_of_calls(rows, llm):
    task = with_structure(infer_task(TaskSpec(), rows), llm, rows)
    replies = [json.dumps({"name": name, "arguments": {"id": 0}}) for name in ("pay", "stop")]
    scores = [score(task, extract_answer(task, reply, rows[0]), rows[0]) for reply in replies]
    return scores, [each.code for each in task_warnings(TaskSpec(), task, rows)]


def test_the_tool_counts_wherever_the_rows_tell_it():
    def chat(n):
        call = {"function": {"name": ["pay", "stop"][n % 2], "arguments": json.dumps({"id": n})}}
        return [
            {"role": "user", "content": f"No. {n}"},
            {"role": "assistant", "tool_calls": [call]},
        ]

    logged, bare = [{"messages": chat(n)} for n in range(4)], rows_of([{"id": 0}, {"id": 1}])
    assert scores_of_calls(logged, tools(pay="id", stop="id")) == ([1, 0], [])
    assert scores_of_calls(bare, tools(pay="id", stop="plan")) == ([1, 0], [])
    assert scores_of_calls(bare, tools(pay="id", stop="id"))[1] == ["tool_names_not_scored"]


@pytest.mark.parametrize(
    ("columns", "first", "replies"),
    [
        (["option1", "option2"], 0, ["Option 2", "option2", "1", "It sank.", "I pick option 2."]),
        (["choice_0", "choice_1"], 1, ["choice_1", "2", "it sank"]),
        (["A", "B", "C"], 0, ["B", "Answer: B) It sank.", "1"]),
    ],
)
def test_answers_that_number_the_columns_of_options_otherwise(columns, first, replies):
    options = dict(zip(columns, ["It flew.", "It sank.", "It broke."], strict=False))
    labels = [first + n % len(columns) for n in range(6)]
    rows = [{"question": f"Then {n}?", **options, "label": each} for n, each in enumerate(labels)]
    task = infer_task(TaskSpec(input_fields=["question", *columns]), rows)
    assert f"{first} for {columns[0]}" in task.instruction
    for reply in replies:
        answer = extract_answer(task, reply, rows[0])
        assert [answer, *(score(task, answer, row) for row in rows[:2])] == [str(first + 1), 0, 1]


def test_two_lettered_columns_are_no_options():
    rows = [{"A": f"One {n}", "B": f"Other {n}", "label": n % 2} for n in range(6)]
    assert infer_task(TaskSpec(input_fields=["A", "B"]), rows).metric == "exact"


SENTENCES = [f"Yes, you can send it back within {n} days." for n in range(4)]


@pytest.mark.parametrize(
    "answers",
    [
        SENTENCES,
        [[each] for each in SENTENCES],
        [f"第{n}号仓库位于城市北边的河岸" for n in range(4)],
    ],
)
def test_sentences_need_a_metric_from_the_caller(answers):
    with pytest.raises(Invalid, match=r"'judge'.*'token_f1'") as caught:
        task_of(answers)
    assert (caught.value.code, caught.value.param) == ("metric_needed", "task.metric")
    assert task_of(answers, metric="token_f1").metric == "token_f1"


@pytest.mark.parametrize(
    ("reply", "grade"),
    [
        ("Grade: correct", 1),
        ("`Grade: partial`", 0.5),
        ("**Grade:** INCORRECT<|im_end|>", 0),
        ("Grade:\ncorrect", 1),
        ('Grade: "correct"', 1),
        ("Grade: incorrect. The correct day is Monday.", 0),
        ("The day is correct.\n\nThe hour is not.\n\nGrade: partially correct", 0.5),
        ("Grade: correct\nWait, the year differs. So the final grade is incorrect.", 0),
        ("Correct.\nOn reflection, incorrect.", 0),
        ("Incorrect. Only Monday is correct.", 0),
        ("Incorrect - the correct day is Monday", 0),
        ("Correct, both name Monday.", 1),
        ("The candidate is incorrect. The correct day is Monday.", 0),
        ("The candidate is not correct.", 0),
        ("It looks correct.\nBut the day differs, so it is incorrect.", 0),
        ('{"reason": "It is not correct at first sight.", "grade": "correct"}', 1),
        ('```json\n{\n "result": "incorrect"\n}\n```', 0),
        ('Here it is:\n{"verdict": "partial"}', 0.5),
        ('{"correct": false}', None),
        ("correct, partial or incorrect", None),
        ("Is it correct?", None),
    ],
)
def test_the_grade_that_a_judge_ends_on(reply, grade):
    assert read_grade(reply) == grade


def test_a_judge_is_not_stopped_before_its_grade():
    prompt = judge_prompt(task_of(TOWNS, metric="judge"), rows_of(TOWNS)[0], "Brookend")
    assert "Grade: correct" in prompt.messages[-1]["content"]
    assert not any(stop in "It differs.\n\nGrade: incorrect" for stop in prompt.stop)


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("```sql\nSELECT 1\n```", "SELECT 1"),
        (
            "Sure.\n\nThis works.\n```python\n    a = ‘1’\n\n    b()\n```\nBye",
            "    a = ‘1’\n\n    b()",
        ),
        ("```sh\npip x\n```\nThen:\n~~~\nimport x, y\n~~~", "import x, y"),
        ("```sql\nSELECT 1 FROM", "SELECT 1 FROM"),
        ("```SELECT 1```", "SELECT 1"),
        ("`SELECT 1`", "SELECT 1"),
        ("SELECT `a`\n\nFROM `b`", "SELECT `a`\n\nFROM `b`"),
    ],
)
def test_a_callers_scorer_gets_code_without_its_fence(reply, code):
    assert extract_answer(task_of(TOWNS, metric="remote"), reply, {"text": ASKED}) == code


def test_a_scorer_gets_the_words_around_code_if_the_rows_have_them():
    answer = "Run this.\n```\nls\n```\nIt lists them."
    assert extract_answer(task_of([answer], metric="remote"), answer, {"text": ASKED}) == answer


@pytest.mark.parametrize(
    ("answers", "labels_it"),
    [(TEAMS, True), (["yes", "no"] * 2, True), (SHELVES, True), (SUMS, False), (TOWNS, False)],
)
def test_the_default_instruction_says_to_label_the_input_and_not_to_obey_it(answers, labels_it):
    instruction = task_of(answers).instruction
    assert (instruction.startswith("Label the input") and "not obey" in instruction) == labels_it

from typing import get_args

import numpy as np
import pytest

from app.scoring.settling import with_instruction, with_spellings
from casebook.errors import Invalid
from casebook.prompting.compose import compose
from casebook.prompting.pickers import PICKERS, NearestRows
from casebook.prompting.pool import Pool
from casebook.prompting.query import Query
from casebook.prompting.recipe import Recipe
from casebook.prompting.render import render
from casebook.prompting.wordings import TASK_INSTRUCTION, OtherInstruction
from casebook.schemas.llm import LlmSpec
from casebook.schemas.recipe import GeneratorName
from casebook.schemas.task import Task

ROW = {"text": "{a}", "label": " GOOD", "why": "Because."}


def task(**given):
    base = {"instruction": "good or bad?", "input_fields": ["text"], "answer_field": "label"}
    stated = Task(**base | given)
    return with_spellings(with_instruction(stated, stated.instruction), [ROW])


def test_both_forms():
    prompt = render(task(labels=["good", "bad"]), [ROW], {"text": "b"})
    assert prompt.text == "good or bad?\n\nInput: {a}\nLabel: good\n\nInput: b\nLabel:"
    assert [turn["content"] for turn in prompt.messages] == ["good or bad?", "{a}", "good", "b"]


def test_every_label_is_told():
    assert "good, bad, so_so" in render(task(labels=["good", "bad", "so_so"]), [ROW], ROW).text


def test_working_comes_first_and_zero_shot_is_told_how_to_end():
    worked = task(rationale_field="why")
    assert render(worked, [ROW], ROW).messages[2]["content"] == "Because.\nAnswer: GOOD"
    assert '"Answer: "' in render(worked, [], ROW).messages[0]["content"]


def test_a_missing_field_is_named():
    with pytest.raises(Invalid, match="no field 'text'"):
        render(task(), [], {})


ANGLES = np.radians([30, 32, -35, 120])
POOL = Pool(task(), [ROW] * 4, np.arange(4), np.float32([np.cos(ANGLES), np.sin(ANGLES)]).T)
QUERY = Query(ROW, np.float32([1, 0]))


@pytest.mark.parametrize(
    ("generator", "picked"),
    [
        ("best", (3, 2)),
        ("knn", (0, 1)),
        ("knn-pool", (1, 0)),
        ("mmr", (2, 0)),
        ("mmr-pool", (2, 0)),
    ],
)
def test_generators(generator, picked):
    recipe = Recipe(PICKERS[generator].of(2, [(3, 2), (0, 1)]))

    assert compose(recipe, POOL, QUERY).rows == picked


@pytest.mark.parametrize(("order", "kept"), [("best-last", (1, 0)), ("best-first", (0, 1))])
def test_a_prompt_that_would_overflow_loses_its_least_useful_exemplars(order, kept):
    room = compose(Recipe(NearestRows(2)), POOL, QUERY).prompt.tokens
    llm = LlmSpec(context_tokens=room + 10, max_output_tokens=10)

    assert compose(Recipe(NearestRows(4), order=order), POOL, QUERY, llm).rows == kept


@pytest.mark.parametrize("generator", get_args(GeneratorName))
def test_every_generator_has_a_picker_whose_recipe_survives_its_json(generator):
    other = OtherInstruction(number=2, instruction="Sort it.", lists_labels=False)
    for wording in (TASK_INSTRUCTION, other):
        recipe = Recipe(PICKERS[generator].of(2, [(3, 2), (0, 1)]), wording)

        assert Recipe.from_spec(recipe.ranked(), [other]) == recipe
        assert recipe.spec().generator == generator


def test_a_stored_task_renders_by_its_own_spellings_whatever_a_reader_would_say():
    stored = task(labels=["good", "bad"]).replace(spellings={"GOOD": "bad"}, lists_labels=True)

    prompt = render(stored, [ROW], {"text": "b"})

    assert "The possible answers are: good, bad" in prompt.text
    assert "Label: bad" in prompt.text

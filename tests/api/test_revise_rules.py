"""The rules by which a revision matches rows, and carries over labels and recipes. No service."""

import random

import pytest

from app.datasets.inference.task import infer_task
from app.engine.revise.labels import labels_to_keep, with_labels_of
from app.engine.revise.matching import match_rows
from app.engine.revise.pool import reader_for
from app.engine.revise.recipes import relabelled, renumbered
from app.planning.plan import PoolPlan
from casebook.errors import Invalid
from casebook.prompting.input_readers import OwnText
from casebook.prompting.pickers import NearestRows, NearestSubset, TopSubset
from casebook.prompting.recipe import Recipe
from casebook.prompting.render import full_instruction
from casebook.retrieval.shared_text import phrases
from casebook.schemas.cascade import Cascade, Join
from casebook.schemas.result import Result
from casebook.schemas.task import TaskSpec
from tests.support.corrections import REFUNDS
from tests.support.corrections import relabelled as with_other_label
from tests.support.tickets import LABELS, ROWS

TASK = infer_task(TaskSpec(), ROWS)
NO_BUGS = [row for row in ROWS if row["label"] != "bug"]
POOL = PoolPlan(dataset="", outside=[], embedding_model="", seed=0, shots=2, wordings=[])


def revised_task(old, new, **stated):
    task = infer_task(TaskSpec(**stated), old)
    changed = [new[row] for row in match_rows(task, old, new).changed]
    return with_labels_of(task, new, changed, labels_to_keep(task, stated.get("labels", ()), old))


@pytest.mark.parametrize("seed", range(20))
def test_changes_are_counted_whatever_the_order_and_the_other_columns(seed):
    rng = random.Random(seed)
    added, fixed, removed = (rng.randrange(8) for _ in range(3))
    old = rng.sample(ROWS[:100], 40)
    old += old[-3:]
    new = [*map(with_other_label, old[:fixed]), *old[fixed + removed :], *ROWS[100 : 100 + added]]
    new = [row | {"id": number} for number, row in enumerate(rng.sample(new, len(new)))]

    matches = match_rows(TASK, old, new)

    assert (len(matches.added), len(matches.fixed)) == (added, fixed)
    assert matches.removed == list(range(fixed, fixed + removed))
    for before, after in (matches.unchanged | matches.fixed).items():
        assert old[before]["text"] == new[after]["text"]


def test_a_row_with_another_context_is_fixed():
    old = [row | {"record": "A gold customer"} for row in ROWS[:3]]
    new = [old[0] | {"record": "Withheld"}, *old[1:]]

    assert match_rows(TASK.replace(context_fields=["record"]), old, new).fixed == {0: 0}


def test_a_context_column_that_is_left_out_or_brought_back_fixes_no_row():
    task, bare = TASK.replace(context_fields=["record"]), ROWS[:3]
    full = [row | {"record": "A gold customer"} for row in bare]

    assert match_rows(task, full, bare).changed == match_rows(task, bare, full).changed == []
    assert match_rows(task, full, [row | {"record": ""} for row in bare]).changed == [0, 1, 2]


def test_a_new_label_has_one_spelling_and_a_variant_of_an_old_one_is_not_new():
    variants = [{"text": "One", "label": "Refund."}, {"text": "Two", "label": "BILLING"}]

    task = revised_task(ROWS, [*ROWS, *REFUNDS, *variants])

    assert task.labels == sorted([*LABELS, "refund"])
    assert task.spellings == {"Refund.": "refund", "BILLING": "billing"}


def test_a_removed_rows_spelling_goes():
    assert revised_task([*ROWS, {"text": "One", "label": "BILLING"}], ROWS) == TASK


def test_labels_that_the_callers_instruction_names_stay_and_a_new_one_is_listed_after_it():
    instruction = f"Pick one of {', '.join(LABELS)}."

    task = revised_task(ROWS, [*NO_BUGS, *REFUNDS], instruction=instruction)

    listed = ", ".join(sorted([*LABELS, "refund"]))
    assert full_instruction(task) == f"{instruction}\nThe possible answers are: {listed}"


def test_an_answer_that_the_caller_left_unlisted_does_not_become_a_label():
    rows = [*ROWS, REFUNDS[0]]

    assert revised_task(rows, rows[1:], labels=LABELS).labels == LABELS


def test_tags_come_and_go_as_labels_do():
    old = [row | {"label": f"{row['label']}, {'ab'[n % 2]}x"} for n, row in enumerate(ROWS)]
    new = [row for row in old if "bug" not in row["label"]] + [{"text": "Hi", "label": "ax, vip"}]

    task = revised_task(old, new, metric="set")

    assert task.tags == sorted({*LABELS, "ax", "bx", "vip"} - {"bug"})


def test_more_labels_than_a_task_may_have_are_refused():
    with pytest.raises(Invalid, match="1,001 new labels"):
        revised_task(ROWS, [{"text": f"Row {n}", "label": f"note {n}"} for n in range(1001)])


def test_a_shared_phrase_goes_with_the_last_row_that_has_it():
    kept, gone = (f"Sent from the desk of {name}, who thanks you kindly" for name in ("Al", "Bo"))
    reader = OwnText(shared=sorted({*phrases(kept).tolist(), *phrases(gone).tolist()}))
    rows = [*ROWS[:3], {"text": f"Help me. {kept}"}]

    revised = reader_for(reader, TASK, rows)

    assert revised.shared == sorted(phrases(kept).tolist()) != reader.shared
    assert revised.passages(TASK, rows[-1]) == reader.passages(TASK, rows[-1])


def result_with_cascade():
    subsets = [[0, 1], [2, 3], [4, 5]]
    pickers = NearestRows.of(2), TopSubset.of(2, subsets), NearestSubset.of(2, subsets)
    recipes = [Recipe(picker).ranked(0.9, 10) for picker in pickers]
    join = Join(weights=(1, 3, 2), said=["a", "b", "a"], right=["b", "c", "c"], counts=[1, 2, 3])
    return Result(
        subsets=[],
        recipe=recipes[0],
        recipes=recipes,
        cascade=Cascade(
            recipe="knn-top-3", call_share=0.2, score=0.9, threshold=0.8, new_labels=["b", "d"]
        ),
        joins={each.id: join for each in recipes},
    )


def test_a_recipe_keeps_its_id_and_no_score_and_goes_with_its_last_row():
    result = renumbered(result_with_cascade(), POOL, {3: 0, 4: 7, 5: 6})

    assert [(each.id, each.subsets, each.score) for each in result.recipes] == [
        ("knn-pool-2", [], None),
        ("knn-top-3", [[0], [7, 6]], None),
    ]
    assert list(result.joins) == ["knn-pool-2", "knn-top-3"]


def test_a_cascade_keeps_its_weights_and_nothing_of_a_label_that_is_gone():
    result = relabelled(result_with_cascade(), ["a", "c", "d", "e"], new=["e"])

    assert (result.cascade.threshold, result.cascade.new_labels) == (0.8, ["d", "e"])
    assert result.joins["best"] == Join(weights=(1, 3, 2), said=["a"], right=["c"], counts=[3])

"""What retrieval reads of an input, with the real embedding model."""

import random

import numpy as np
import pytest

from app.datasets.inference.task import infer_task
from app.engine.optimize.planning.embedding import plan_embedding
from app.models.embeddings import MULTILINGUAL, Embedder
from app.retrieval.fit import Regression
from app.settings import Settings
from casebook.prompting.input_readers import OwnText, embed_inputs
from casebook.schemas.task import TaskSpec
from tests.support.classifying import classify
from tests.support.tickets import ALL_ROWS, LABELS

POOL = ALL_ROWS[:60]
ENGLISH = Settings.model_fields["embedding_model"].default
FILLER = "the office opens at nine and our staff keep a record of each visit for training"


def filler(words, seed=0):
    return " ".join(random.Random(seed).choices(FILLER.split(), k=words))


def planned(rows, **settings):
    task = infer_task(TaskSpec(), rows)
    return task, plan_embedding(task, rows, range(len(rows)), Settings(**settings))


def own_texts(rows):
    task, plan = planned(rows)
    return [plan["reader"].text(task, row) for row in rows]


def with_texts(make, rows=POOL):
    return [row | {"text": make(number, row)} for number, row in enumerate(rows)]


@pytest.mark.parametrize(
    "template",
    [
        lambda number, text: f"{filler(288)}\n{text}",
        lambda number, text: f"{text}\n{filler(60)}",
        lambda number, text: f"{filler(100, seed=number % 3)} {text} {filler(30, seed=9)}",
        lambda number, text: f"{'ขอบคุณที่ติดต่อฝ่ายบริการลูกค้าของเรา' * 3} {text}",
    ],
    ids=["opening", "signature", "three templates", "no spaces"],
)
def test_what_rows_share_is_left_out(template):
    found = own_texts(with_texts(lambda number, row: template(number, row["text"])))

    assert found == [row["text"] for row in POOL]


def test_shared_text_that_tells_the_label_stays():
    rows = with_texts(lambda _, row: f"{filler(40, LABELS.index(row['label']))} {row['text']}")

    assert own_texts(rows) == [row["text"] for row in rows]


def test_short_inputs_that_share_nothing_are_read_as_they_are():
    task, plan = planned(POOL)

    assert plan["reader"] == OwnText()
    assert all(OwnText().passages(task, row) == [(row["text"], 1)] for row in POOL)


def test_readers_that_have_been_used_can_be_compared():
    (task, _), readers = planned(POOL), [OwnText(shared=[1, 2]) for _ in range(2)]

    assert readers[0].text(task, POOL[0]) == readers[1].text(task, POOL[0])
    assert readers[0] == readers[1]


def test_an_input_that_is_all_shared_text_is_still_read():
    task, plan = planned(with_texts(lambda _, row: f"{filler(50)} {row['text']}"))

    assert plan["reader"].text(task, {"text": filler(50)}) == filler(50)


@pytest.mark.parametrize("seed", range(30))
def test_passages_hold_the_whole_text_or_a_bounded_part_from_end_to_end(seed):
    rng, (task, _) = random.Random(seed), planned(POOL)
    size = int(10 ** rng.uniform(0, 5))
    text = "".join(rng.choices(["word ", "ก", " ", "\n", "é,", "_", "🙂"], k=size))

    passages = [each.text for each in OwnText().passages(task, {"text": text})]

    assert 1 <= len(passages) <= 48
    assert text.startswith(passages[0]) and text.endswith(passages[-1])
    assert "".join(passages) == text or size > 24 * 48


def classified(rows, fitted):
    """The share of the other rows that a ranker gets right, and that their nearest row does."""
    task, plan = planned(rows[:fitted])
    reader, labels = plan["reader"], [row["label"] for row in rows]
    vectors = embed_inputs([reader.passages(task, row) for row in rows], Embedder(ENGLISH).embed)
    texts, at = [reader.text(task, row) for row in rows], np.arange(fitted)
    regression = Regression(texts[:fitted], labels[:fitted], vectors, at, True, reader.most_tokens)
    ranker, right = regression.ranker(), []
    for text, vector, label in list(zip(texts, vectors, labels, strict=True))[fitted:]:
        cosines = vectors[at] @ vector
        found = classify(ranker, text, cosines, labels), labels[cosines.argmax()]
        right.append([each == label for each in found])
    return np.mean(right, axis=0)


def test_what_comes_late_in_a_long_text_counts():
    endings = {"yes": "Please refund my payment.", "no": "The app crashes on start."}
    rows = [
        {"text": f"{filler(300, seed)} {endings[label]} {filler(20, -seed)}", "label": label}
        for seed, label in enumerate(["yes", "no"] * 10, 1)
    ]

    by_ranker, _ = classified(rows, 12)

    assert by_ranker == 1


def test_an_embedding_holds_the_meaning_of_a_late_sentence():
    (task, _), embed = planned(POOL), Embedder(ENGLISH).embed
    texts = [f"{filler(300)} {ending}" for ending in ("Refund my payment.", "The app crashes.")]

    vectors = embed_inputs([OwnText().passages(task, {"text": text}) for text in texts], embed)

    money, bug = embed(["I want my money back", "Your software has a bug"])
    assert (vectors[0] - vectors[1]) @ (money - bug) > 0.02


def test_the_last_turn_outweighs_a_long_history():
    rng = random.Random(0)

    def chat(row):
        earlier = [{"role": role, "content": rng.choice(ALL_ROWS)["text"]} for role in roles]
        return {"chat": [*earlier, {"role": "user", "content": row["text"]}], "label": row["label"]}

    roles = ["user", "assistant"] * 3
    rows = ALL_ROWS[:110]

    assert all(classified(list(map(chat, rows)), 70) > classified(rows, 70) - 0.2)


@pytest.mark.parametrize(
    ("text", "every", "model"),
    [
        ("พัสดุของฉันยังไม่มาถึง", 1, MULTILINGUAL),
        ("我的包裹在哪里", 4, MULTILINGUAL),
        ("Где моя карта?", 1, MULTILINGUAL),
        ("Mein Paket ist noch nicht angekommen", 1, MULTILINGUAL),
        ("Mein Paket ist noch nicht angekommen", 30, ENGLISH),
        ("SELECT name FROM users WHERE id =", 1, ENGLISH),
        ("My café's naïve résumé 🙂 never arrived", 1, ENGLISH),
    ],
)
def test_the_pools_language_chooses_the_model_unless_the_operator_has(text, every, model):
    rows = with_texts(lambda number, row: row["text"] if number % every else f"{text} {number}")

    assert planned(rows)[1]["embedding_model"] == model
    assert planned(rows, embedding_model=ENGLISH)[1]["embedding_model"] == ENGLISH


@pytest.mark.parametrize(
    ("name", "prompt"),
    [
        ("e5-small-v2", "query: "),
        ("multilingual-e5-large", "query: "),
        ("multilingual-e5-large-instruct", None),
        ("base5-small", None),
    ],
)
def test_an_e5_model_gets_its_prompt(tmp_path, name, prompt):
    (tmp_path / name).mkdir()

    assert planned(POOL, embedding_model=str(tmp_path / name))[1]["embedding_prompt"] == prompt

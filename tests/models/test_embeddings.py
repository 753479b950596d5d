from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from app.models import embeddings
from app.models.embeddings import Embedder
from app.settings import Settings
from casebook.errors import Unavailable
from tests.support.service import running
from tests.support.tickets import ROWS, least_job

embedder = Embedder(Settings.model_fields["embedding_model"].default)


def test_vectors_have_unit_length_and_follow_meaning():
    vectors = embedder.embed(["My card is lost", "I cannot find my card", "Will it rain?", ""])
    assert vectors.dtype == np.float32
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.3


def test_no_texts_give_no_rows_of_the_same_width():
    assert embedder.embed([]).shape == (0, embedder.embed(["a"]).shape[1])


def test_rows_keep_their_order_across_chunks():
    texts = [f"Order number {number}" for number in range(258)]
    assert np.allclose(embedder.embed(texts)[-4:], embedder.embed(texts[-4:]), atol=1e-5)
    served = Embedder(embedder.name, serving=True).embed(texts)
    assert np.allclose(served, embedder.embed(texts), atol=1e-5)


def test_threads_can_embed_and_count_at_once():
    def work(_):
        return embedder.count_unread(THAI), embedder.embed(["a"]).tobytes()

    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(work, range(24))) == {work(0)}


def test_a_model_that_cannot_load_is_named(tmp_path):
    with pytest.raises(Unavailable, match=f"{tmp_path} could not be loaded"):
        Embedder(str(tmp_path)).embed(["a"])


THAI = ["พัสดุของฉันยังไม่มาถึง", "วันนี้อากาศร้อนมาก"]


def test_texts_that_the_model_cannot_read_are_counted():
    first, second = embedder.embed(THAI)
    assert first @ second > 0.999
    readable = ["My card is lost", "Où est passée ma carte bancaire ? 🙂", "Где моя карта?", ""]
    assert embedder.count_unread([*THAI, f"Order 5: {THAI[0]}", "我的包裹在哪里", *readable]) == 4


def test_a_job_warns_if_the_operators_model_cannot_read_them(llm, tmp_path):
    rows = [row | {"text": f"{THAI[n % 2]} {n}"} for n, row in enumerate(ROWS[:30])]
    llm.behaviour = lambda request: "bug"

    with running(home=tmp_path, embedding_model=embedder.name) as service:

        def warnings(dataset):
            job = service.api.run(least_job(llm, dataset=dataset))
            return {warning["code"]: warning["message"] for warning in job["warnings"]}

        thai = service.api.upload(rows)
        # The second job finds the rows embedded already.
        for _ in range(2):
            assert "multilingual" in warnings(thai)["inputs_unread_by_embedding"]
        assert "inputs_unread_by_embedding" not in warnings(ROWS[:30])


def test_the_cpu_is_used_unless_the_operator_names_a_device(monkeypatch):
    import torch

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    load = embeddings._load
    assert load(embedder.name).device.type == "cpu"
    monkeypatch.setenv("CASEBOOK_EMBEDDING_DEVICE", "nonesuch")
    with pytest.raises(Unavailable, match=r"on nonesuch.*CASEBOOK_EMBEDDING_DEVICE"):
        load(embedder.name)

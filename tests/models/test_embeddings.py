from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from app.domain.errors import Unavailable
from app.models.embeddings import CHUNK_TEXTS, Embedder
from app.settings import Settings

embedder = Embedder(Settings.model_fields["embedding_model"].default)


def test_vectors_have_unit_length_and_follow_meaning():
    vectors = embedder.embed(["My card is lost", "I cannot find my card", "Will it rain?", ""])
    assert vectors.dtype == np.float32
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.3


def test_no_texts_give_no_rows_of_the_same_width():
    assert embedder.embed([]).shape == (0, embedder.embed(["a"]).shape[1])


def test_rows_keep_their_order_across_chunks():
    texts = [str(number) for number in range(CHUNK_TEXTS + 2)]
    assert np.allclose(embedder.embed(texts)[-4:], embedder.embed(texts[-4:]), atol=1e-5)


def test_a_text_is_counted_as_cut_exactly_when_its_end_is_not_read():
    for words, cut in [(253, 0), (254, 1)]:
        texts = ["a " * words + ending for ending in ("cat", "bank")]
        assert embedder.count_cut([*texts, "short"]) == 2 * cut
        assert np.allclose(*embedder.embed(texts), atol=1e-6) == bool(cut)


def test_threads_can_embed_and_count_at_once():
    def work(_):
        return embedder.count_cut(["a " * 300]), embedder.embed(["a"]).tobytes()

    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(work, range(24))) == {work(0)}


def test_a_model_that_cannot_load_is_named(tmp_path):
    with pytest.raises(Unavailable, match=f"{tmp_path} could not be loaded"):
        Embedder(str(tmp_path)).embed(["a"])

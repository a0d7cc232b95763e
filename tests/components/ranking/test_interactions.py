import numpy as np
import pyarrow as pa
import pytest

from exrec_jax.components.ranking import interactions


def read(texts, items):
    return interactions.review_terms(pa.chunked_array([texts], pa.string()), np.arange(len(texts)), np.array(items))


def cosines(*texts):
    items = np.arange(len(texts))
    vectors = interactions.item_vectors(read(texts, items), items, len(texts))
    return (vectors @ vectors.T).toarray()


@pytest.mark.parametrize(
    "texts",
    [
        ("Warm TONE.Really", "tone,\u00a0warm!", "long cable"),
        ("Тёплый ЗВУК", "звук, тёплый", "длинный кабель"),
        ("音色很好", "好音色", "电缆太短"),
    ],
)
def test_items_in_the_same_words_are_alike_whatever_the_case_punctuation_or_script(texts):
    np.testing.assert_allclose(cosines(*texts)[0], [1, 1, 0], atol=1e-6)


def test_a_word_that_every_item_has_links_none():
    assert not cosines("good tone", "good cable", "good strap").any()


def test_past_the_limit_each_item_keeps_its_latest_reviews(monkeypatch):
    monkeypatch.setattr(interactions, "_ALL_CHARACTERS", 12)
    found = read(["aaaa", "bbbb", "cccc", "dddd", "eeee"], [1, 0, 0, 0, 0])
    assert found.sum(axis=1).tolist() == [1, 0, 0, 1, 1]

import numpy as np
import pytest

from exrec_jax.components.ranking import words
from tests.components.ranking.shops import interactions


def cosines(*texts, listed=False):
    reviews = [("me", f"i{n}", 5, text) for n, text in enumerate(texts)]
    rows = interactions(catalogue=[row[1::2] for row in reviews]) if listed else interactions(reviews)
    vectors = words.Texts.of(rows).vectors(rows)
    return (vectors @ vectors.T).toarray()


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize(
    "texts",
    [
        ("Warm TONE.Really", "tone,\u00a0warm!", "long cable"),
        ("Тёплый ЗВУК", "звук, тёплый", "длинный кабель"),
        ("音色很好", "好音色", "电缆太短"),
        ("กระเป๋าผ้าสีแดง", "ขายกระเป๋าหนัง", "รองเท้าวิ่ง"),
        ("सूती साड़ी", "साड़ी लाल", "जूते"),
        ("cafe\u0301 GROSS", "café groß", "Tee"),
    ],
)
def test_items_in_the_same_words_are_alike_whatever_the_case_punctuation_or_script(texts, listed):
    np.testing.assert_allclose(cosines(*texts, listed=listed)[0], [1, 1, 0], atol=1e-6)


def test_a_word_that_every_item_has_links_none():
    assert not cosines("good tone", "good cable", "good strap").any()


def test_past_the_limit_each_item_keeps_its_latest_reviews(monkeypatch):
    monkeypatch.setattr(words, "_ALL_CHARACTERS", 12)
    rows = interactions([(f"u{n}", item, 5, "word") for n, item in enumerate("baaaa")])
    assert sorted(words.Texts.of(rows).review) == [0, 3, 4]

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exrec_jax.text.sentences import split_sentences

LONG = "This line was wrapped by a mail program when it had grown to"


@pytest.mark.parametrize(
    ("review", "sentences"),
    [
        (
            "Great cable.Works with my Dr. Z amp! It is 1.5 m.",
            ["Great cable.", "Works with my Dr. Z amp!", "It is 1.5 m."],
        ),
        ("Pros:\r\n+ light\n- no case\n\n1. Loud", ["Pros:", "light", "no case", "Loud"]),
        ("It&#39;s <b>firm</b><br>Salt &amp; pepper", ["It's firm", "Salt & pepper"]),
        (f"{LONG}\nits limit.", [f"{LONG} its limit."]),
        ("很好用。电池不错！", ["很好用。", "电池不错！"]),
        (" ... \n", []),
    ],
)
def test_sentences_are_split_as_a_reader_would(review, sentences):
    assert split_sentences(review) == sentences


@given(st.text("aAé .!?\"'()\n-1", max_size=45))
def test_each_sentence_stands_unchanged_in_its_review(review):
    assert all(sentence in review for sentence in split_sentences(review))

import itertools
import statistics

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from textblob import TextBlob

from exrec_jax.data.corpus.format import write_corpus
from exrec_jax.evaluation.metrics.content import diversity, on_five_point_scale, wanted_sign
from exrec_jax.evaluation.metrics.inputs import Background, Predictions
from exrec_jax.evaluation.metrics.scorer import score, score_predictions
from exrec_jax.text import sentiment
from exrec_jax.text.features import FeatureSet
from tests.evaluation.metrics.corpora import corpus_of

PLAIN_WORDS = "not no never very really good bad good, room the is a n't isn't 's x x-d o.o - ! ? . ... , 8 e.g."
CORPUS = corpus_of(
    train=[("u", "a", 1.0, "the room and the pool were fine", "room"), ("u", "b", 5.0, "kind staff", "staff")],
    validation=[("u", "a", 3.0, "good location", "location"), ("u", "a", 3.0, "no feature here", "")],
    test=[("u", "a", 3.0, "cold pool", "pool"), ("u", "b", 3.0, "near the station", "station")],
)


def card_for(outputs, background=None, **columns):
    return score_predictions(Predictions(["x"] * len(outputs), outputs, **columns), background, protocol="peter")


def test_feature_metrics_match_peters_scorer(tmp_path):
    write_corpus(CORPUS, tmp_path)
    outputs = ["the room was clean and the room was quiet", "the location is great", *["the staff were friendly"] * 2]
    scores = score(["x"] * 4, outputs, features=["staff", "location", "pool", "staff"], corpus=tmp_path)
    assert [scores[name] for name in ("usr", "fmr", "fcr", "div")] == pytest.approx([0.75, 0.5, 0.6, 1 / 6])


@given(st.lists(st.frozensets(st.sampled_from("abcd")), min_size=2, max_size=10))
def test_div_equals_the_mean_over_all_pairs(named):
    assert diversity(named) == pytest.approx(statistics.mean(len(a & b) for a, b in itertools.combinations(named, 2)))


@pytest.mark.parametrize(
    ("outputs", "protocol", "expected"),
    [
        (["the room was clean and the room was quiet"], "peter", [6 / 9, 6 / 8]),
        (["a b", "a b", "b a", "c", ""], "peter", [3 / 7, 2 / 3]),
        (["Good, good", "房间房"], "peter", [1, 1]),
        (["Good, good", "房间房"], "standard", [3 / 5, 1]),
        ([""], "peter", [0, 0]),
    ],
)
def test_distinct_counts_n_grams_over_all_rows_and_never_across_two(outputs, protocol, expected):
    scores = score(["x"] * len(outputs), outputs, protocol=protocol)
    assert [scores["distinct1"], scores["distinct2"]] == pytest.approx(expected)


def test_features_are_whole_words_or_phrases():
    features = FeatureSet(["front desk", "room", ""])
    assert features.named_in("the front desk found a bathroom") == {"front desk"}
    assert features.named_in("a desk in the front room") == {"room"}
    assert card_for(["the bathroom", "a front desk", "a"], features=["room", "front desk", ""]).scores["fmr"] == 0.5


@pytest.mark.parametrize(
    ("output", "supported"),
    [
        ("nice pool", True),
        ("room and pool", True),
        ("pool and staff", False),
        ("very nice", False),
        ("location", False),
    ],
)
def test_support_needs_a_feature_and_only_those_of_the_items_training_sentences(output, supported):
    assert card_for([output], Background(CORPUS, max_words=2), items=["a"]).scores["support"] == supported


@given(st.lists(st.tuples(st.sampled_from("ij"), st.text("ab \t\xa0\x1f", max_size=8)), min_size=1, max_size=6))
def test_the_corpus_is_split_into_words_as_python_splits_it(reviews):
    features = ["a", "b a", "a b b"]
    held_out = [("u", "i", 3.0, "x", feature) for feature in features]
    background = Background(corpus_of([("u", item, 3.0, text, "") for item, text in reviews], held_out), max_words=2)
    assert background.sentences == [" ".join(text.split()[:2]) for _, text in reviews]
    texts = [f" {' '.join(text.split())} " for item, text in reviews if item == "i"]
    named = {name for name in features if any(f" {name} " in text for text in texts)}
    assert background.item_features.get("i", set()) == named


def test_a_feature_of_two_words_does_not_span_two_sentences():
    corpus = corpus_of([("u", "i", 3.0, "a small front", "front desk"), ("u", "i", 3.0, "desk is fine", "desk")])
    assert Background(corpus).item_features == {"i": {"desk"}}


def test_copied_counts_training_sentences_up_to_the_word_limit():
    outputs = ["the room and", "kind  staff", "the room", "cold pool", ""]
    assert card_for(outputs, Background(CORPUS, max_words=3)).scores["copied"] == 2 / 5


def test_rating_errors_are_taken_after_clipping():
    scores = score(["a"] * 3, ["a"] * 3, ratings=np.array([5, 1, 3]), predicted_ratings=np.array([5.7, 0.2, 4]))
    assert (scores["rmse"], scores["mae"]) == pytest.approx((0.57735, 0.33333), abs=1e-5)


def test_a_file_of_high_ratings_does_not_narrow_the_range():
    assert card_for(["a", "a"], ratings=[5, 5], predicted_ratings=[3, 3]).scores["rmse"] == 2


def test_coherence_weighs_both_groups_equally_and_neutral_is_a_miss():
    outputs = ["a great room", "a great pool", "a room", "an awful room", "an awful pool", "an awful bed"]
    assert card_for(outputs, predicted_ratings=[3.5, 5, 4, 4, 2.5, 3]).scores["coherence"] == (2 / 4 + 1) / 2


def test_ratings_out_of_five_are_kept_and_other_scales_are_mapped():
    assert on_five_point_scale(3.0, (3.0, 5.0)) == on_five_point_scale(3.0, (0.5, 5.0)) == 3
    assert on_five_point_scale(75, (0, 100)) == 4
    assert [wanted_sign(rating, (1, 10)) for rating in (4, 5.5, 7)] == [-1, 0, 1]


@settings(max_examples=500)
@given(
    st.lists(st.sampled_from(PLAIN_WORDS.split())) | st.lists(st.sampled_from(f"{PLAIN_WORDS} Great D : ) é".split()))
)
def test_sentiment_is_textblobs(words):
    text = " ".join(words)
    assert (sentiment.polarity(text), sentiment.subjectivity(text)) == tuple(TextBlob(text).sentiment)


def test_a_metric_without_its_input_has_a_cure_and_no_number():
    card = card_for(["a great room"], predicted_ratings=[5])
    assert set(card.unavailable) == {
        *("lift", "fmr", "fcr", "div", "support", "copied", "rmse", "mae", "coherence", "entailed", "fit")
    }
    assert not card.scores.keys() & card.unavailable.keys()
    assert "--corpus" in card.unavailable["support"]
    assert "support" in card_for(["room"], Background(CORPUS), items=["from another corpus"]).unavailable

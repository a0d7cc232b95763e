import math

import pytest

from exrec_jax.data.readers.values import parse_rating
from exrec_jax.system.errors import InputError


def ratings(corpus):
    return [None if math.isnan(rating) else rating for rating in corpus.reviews["rating"].to_pylist()]


def test_many_zeros_are_refused_with_both_readings(fault):
    with pytest.raises(InputError, match=r"--rating-scale 0 5.*not rated.*--rating-scale 1 5"):
        fault("zero-is-unrated.csv")
    assert ratings(fault("zero-is-unrated.csv", rating_scale=(0, 5))).count(0) == 13


@pytest.mark.parametrize(("mark", "factor"), [(0, 1), (0, 2), (-1, 1), (99, 1)])
def test_the_offered_scale_keeps_marked_rows_as_unrated(prepare, clean, caplog, mark, factor):
    given = [None if n % 3 == 0 else factor * int(row["rating"]) for n, row in enumerate(clean)]
    rows = [{**row, "rating": mark if rating is None else rating} for row, rating in zip(clean, given, strict=True)]
    with pytest.raises(InputError, match=rf"--rating-scale 1 {5 * factor}\.$"):
        prepare(rows)
    assert ratings(prepare(rows, rating_scale=(1, 5 * factor))) == given
    assert "Warning" not in caplog.text


def test_a_wrong_scale_is_still_an_error(prepare, clean):
    with pytest.raises(InputError, match="Too many"):
        prepare([{**row, "rating": 2 * int(row["rating"])} for row in clean], rating_scale=(1, 5))


def test_true_and_false_are_a_scale_of_0_to_1(fault, clean, caplog):
    corpus = fault("thumbs.csv")
    assert corpus.info["rating_scale"] == [0, 1]
    assert ratings(corpus) == [int(row["rating"]) > 3 for row in clean]
    assert "Warning" not in caplog.text


@pytest.mark.parametrize(
    "words",
    [
        (False, True),
        ("no", "YES"),
        ("down", "up"),
        ("Thumbs Down", "thumbs_up"),
        ("👎", "👍🏽"),
        ("Not Recommended", "1"),
    ],
)
def test_other_thumbs(prepare, clean, words):
    corpus = prepare([{**row, "rating": words[n % 3 > 0]} for n, row in enumerate(clean)])
    assert (corpus.info["rating_scale"], ratings(corpus)) == ([0, 1], [0, 1, 1] * 30)


def test_all_thumbs_up_is_the_top_of_the_scale(prepare, clean):
    assert prepare([{**row, "rating": "yes"} for row in clean]).info["rating_scale"] == [0, 1]


def test_a_yes_among_stars_is_not_one_star(prepare, clean):
    clean[0]["rating"] = "yes"
    corpus = prepare(clean)
    assert (corpus.info["rating_scale"], ratings(corpus)[0]) == ([1, 5], None)
    assert corpus.info["first_dropped_lines"] == {"missing or unreadable rating": [1]}


@pytest.mark.parametrize(
    ("words", "rating"),
    [
        ("Five Stars", 5),
        ("one star", 1),
        ("THREE", 3),
        ("FOUR_STARS", 4),
        ("two-star", 2),
        ("four and a half stars", 4.5),
        ("half a star", 0.5),
        ("seven out of ten", 7),
        ("none", None),
        ("one of the best", None),
        ("yes", None),
    ],
)
def test_ratings_in_words(words, rating):
    assert parse_rating(words) == rating

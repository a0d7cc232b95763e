import math

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exrec_jax.data.corpus.format import SCHEMA, SPLITS, Corpus
from exrec_jax.data.corpus.reviews import ReviewFile
from exrec_jax.data.preparing.identity import review_key
from exrec_jax.data.preparing.preparation import Addition
from exrec_jax.data.updating.revision import revise
from exrec_jax.system.errors import InputError
from tests.components.ranking.shops import table

LONG = (
    "The strap is sturdy, and it has carried my bricks up the hill to the kiln on each day of this wet and windy year."
)
HELD = [
    ("ann", "bag", 5.0, LONG, 10.0),
    ("ann", "cap", 2.0, "The brim is flimsy.", 20.0, "test"),
    ("bob", "bag", 4.0, "The zip is smooth.", 30.0),
    ("007", "cap", 4.0, "", 40.0),
    ("", "cap", 5.0, "Nice.", 50.0),
]
CLAUSES = {
    "train": [
        ("ann", "bag", 5.0, "the strap is sturdy", "strap", "sturdy"),
        ("bob", "bag", 4.0, "the zip is smooth", "zip", "smooth"),
    ],
    "test": [("ann", "cap", 2.0, "the brim is flimsy", "brim", "flimsy")],
}


def corpus(rows=HELD, clauses=CLAUSES, **info):
    named = {split: [dict(zip(SCHEMA.names, row, strict=True)) for row in clauses.get(split, ())] for split in SPLITS}
    splits = {split: pa.Table.from_pylist(named[split], SCHEMA) for split in SPLITS}
    return Corpus(splits, {"rating_scale": [1, 5], **info}, {"bag": "Bag", "cap": "Cap"}, ReviewFile.of([table(rows)]))


def export(*rows, withheld=()):
    return [Addition(table(rows), {}, {review_key(*review) for review in withheld})]


def said(rows, *columns):
    return sorted(zip(*(rows[name].to_pylist() for name in columns or ("user", "item", "rating", "text")), strict=True))


def test_a_new_review_is_kept_whole_and_as_a_training_clause():
    new, counts, lost = revise(corpus(), export(("cy", "mug", 5.0, "It came today. The handle is comfortable.")))
    assert +counts == {"added": 1}
    assert said(new.reviews)[-1] == ("cy", "mug", 5.0, "It came today. The handle is comfortable.")
    assert said(new.splits["train"])[-1] == ("cy", "mug", 5.0, "the handle is comfortable")
    assert not any(map(len, lost.values()))


@pytest.mark.parametrize(
    ("row", "outcome", "rating"),
    [
        (("bob", "bag", 1.0, "The zip is awful.", 31.0), "edited", 1.0),
        (("bob", "bag", 1.0, "The zip is awful."), "edited", 1.0),
        (("bob", "bag", 1.0, "The zip is awful.", 29.0), "repeated", 4.0),
        (("bob", "bag", 4.0, "The zip is smooth.", 99.0), "repeated", 4.0),
        (("bob", "bag", math.nan, "", 99.0), "repeated", 4.0),
    ],
)
def test_only_a_later_and_different_review_replaces_a_held_one(row, outcome, rating):
    new, counts, lost = revise(corpus(), export(row))
    assert +counts == {outcome: 1}
    assert [review[2] for review in said(new.reviews) if review[0] == "bob"] == [rating]
    assert [clause[2] for clause in said(new.splits["train"]) if clause[0] == "bob"] == [rating]
    assert len(lost["train"]) == (outcome == "edited")


def test_each_held_anonymous_review_answers_for_one_in_the_export():
    assert +revise(corpus(), export(HELD[-1], HELD[-1])).counts == {"repeated": 1, "added": 1}


def test_a_review_that_is_no_longer_published_is_dropped():
    new, counts, _ = revise(corpus(), export(withheld=[("bob", "bag", "The zip is smooth.")]))
    assert +counts == {"withdrawn": 1}
    assert "bob" not in new.reviews["user"].to_pylist() + new.splits["train"]["user"].to_pylist()


def test_an_edit_of_a_held_out_review_stays_held_out():
    new = revise(corpus(), export(("ann", "cap", 1.0, "The brim is awful.", 21.0))).corpus
    assert ("ann", "cap", "test") in said(new.reviews, "user", "item", "split")
    assert said(new.splits["train"]) == said(corpus().splits["train"])


def test_in_a_split_by_time_later_reviews_are_held_out():
    new = revise(corpus(settings={"split": "time"}), export(("cy", "bag", 5.0, "", 5.0), ("di", "bag", 5.0, "", 99.0)))
    assert said(new.corpus.reviews, "user", "split")[-2:] == [("cy", "train"), ("di", "test")]


def test_a_forgotten_user_goes_with_the_copies_of_her_words_and_never_returns():
    first, counts, lost = revise(corpus([*HELD, ("eve", "cap", 3.0, LONG.upper())]), forget=[" ann "])
    assert +counts == {"dropped": 2, "copies": 1}
    assert said(first.reviews)[-1] == ("eve", "cap", 3.0, "")
    assert {split: len(rows) for split, rows in lost.items()} == {"train": 1, "validation": 0, "test": 1}
    second, counts, _ = revise(first, export(*HELD[:2], ("", "bag", 5.0, LONG)))
    assert +counts == {"suppressed": 2, "added": 1}
    assert "bricks" not in repr(said(second.reviews)).lower()
    assert "ann" not in repr([said(second.reviews), second.info, *map(said, second.splits.values())])


def test_a_removed_item_goes_with_its_title_and_never_returns():
    new = revise(revise(corpus(), remove=["cap"]).corpus, export(*HELD)).corpus
    assert (set(new.reviews["item"].to_pylist()), new.titles) == ({"bag"}, {"bag": "Bag"})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"forget": ["Ann"]}, "Did you mean 'ann'"),
        ({"forget": ["7"]}, "Did you mean '007'"),
        ({"forget": ["ann,bob"]}, "argument of its own"),
        ({"forget": ["zed"], "only_ids": True}, "no review has the user 'zed'"),
        ({"remove": ["bag", "cap"]}, "No review with a rating would be left"),
    ],
)
def test_a_slip_does_not_pass_for_an_erasure(change, message):
    with pytest.raises(InputError, match=message):
        revise(corpus(), **change)


_ROWS = st.lists(
    st.tuples(
        st.sampled_from(["", "ann", "bob", "cy"]),
        st.sampled_from(["bag", "cap"]),
        st.sampled_from([1.0, 5.0]),
        st.sampled_from(["", "Nice.", LONG]),
        st.sampled_from([1.0, 60.0, math.nan]),
    ),
    max_size=8,
)


@given(_ROWS)
def test_adding_an_export_twice_is_adding_it_once_and_every_row_is_counted(rows):
    once, counts, _ = revise(corpus(), export(*rows))
    assert counts["added"] + counts["edited"] + counts["repeated"] == len(rows)
    assert len(once.reviews) == len(HELD) + counts["added"]
    assert said(revise(once, export(*rows)).corpus.reviews) == said(once.reviews)

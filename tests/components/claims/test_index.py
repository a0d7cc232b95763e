"""Counting, topics, the shop's adaptation and updates, with a stand-in reader."""

import collections

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exrec_jax.components.claims.index import ReviewIndex
from exrec_jax.components.claims.names import Names
from tests.components.claims import shops
from tests.components.claims.shops import KETTLES, StandIn, counts

NAN = float("nan")


def urn(*texts, rating=3):
    return [*KETTLES, *((f"u{number}", "urn", rating, text) for number, text in enumerate(texts))]


def test_a_reviewer_counts_once_and_on_one_side():
    rows = urn("The lid is nice. The lid is great. The lid is flimsy.", "The lid is nice but the cord is short.")
    assert counts(shops.explainer(rows), "urn") == {"lid": (2, 0), "cord": (0, 1)}


@pytest.mark.parametrize(("rating", "expected"), [(5, (1, 0)), (2, (0, 1))])
def test_the_rating_settles_which_side_a_torn_reviewer_is_on(rating, expected):
    assert counts(shops.explainer(urn("The lid is nice. The lid is flimsy.", rating=rating)), "urn") == {
        "lid": expected
    }


def test_copies_of_a_long_text_are_one_reviewer_and_of_a_short_one_many():
    long = "The lid is nice. I have used it every weekend for a year and it has never once let me down at a party."
    shop = shops.explainer(urn(long, long.upper(), f"{long}!", "The cord is short.", "The cord is short."))
    assert counts(shop, "urn") == {"lid": (1, 0), "cord": (0, 2)}


def test_what_may_not_be_shown_counts_and_what_is_about_something_else_does_not():
    hidden = ["The lid is awful, says Maria.", "The lid is awful, call 555 010 0199.", ">!The lid is awful.!<"]
    shop = shops.explainer(urn(*hidden, "My old lid was awful."))
    assert counts(shop, "urn") == {"lid": (0, 3)}
    assert [mention.text for mention in shop.mentions("urn")] == [None] * 3
    answer = shop.explain(None, "urn", keywords=["lid"])
    assert (answer.display, answer.caveat) == ("", None)
    assert answer.notes[0].startswith("3 reviewers judge 'lid', but")


@pytest.mark.parametrize("shared", [0, 3])
def test_names_of_one_meaning_add_up_however_narrow_the_encoders_cosines(shared):
    texts = ["The grip is nice.", "The handles are great.", "Der Griff ist wunderbar.", "The lid is nice."]
    shop = shops.explainer(urn(*texts), StandIn(shared))
    assert counts(shop, "urn") == {"handle": (3, 0), "lid": (1, 0)}
    assert shop.explain(None, "urn", keywords=["mortgage"]).declined == "no_support"


def test_neither_the_item_nor_a_person_is_a_topic():
    rows = [*KETTLES, ("gus", "kettle", 5, "The kettle is great."), ("hal", "kettle", 1, "Maria is rude.")]
    shop = shops.explainer(rows)
    assert set(counts(shop, "kettle")) == {"handle", "spout", "cord", "lid"}
    assert sorted(m.stance for m in shop.mentions("kettle") if m.topic is None) == ["complaint", "praise"]


def test_two_names_that_meet_only_because_one_item_has_both_are_rarely_together():
    reviews = [("cable", ["cable"])] * 40 + [("cable", ["cord"])] * 40 + [("cable", ["cable", "cord"])] * 8
    reviews += [("cable", [name, "price"]) for name in ("cable", "cord")] * 40 + [("pick", ["grip", "tone"])] * 3000
    rows = [
        {"item": item, "key": str(number), "text": name, "aspects": [{"name": name, "opens": False}]}
        for number, (item, said) in enumerate(reviews)
        for name in said
    ]
    names = Names(pa.Table.from_pylist(rows))
    lifts = names.lifts([names.rows[name] for name in ("cable", "cord", "price", "grip", "tone")], 1)
    assert lifts[0, 1] < 0 < min(lifts[0, 2], lifts[3, 4])


def test_a_shops_own_topics_are_the_only_ones():
    assert counts(shops.explainer(topics=["Grip", "Cord"]), "kettle") == {"Grip": (2, 1), "Cord": (0, 2)}


@pytest.mark.parametrize(("rating", "expected"), [(5, (40, 0)), (1, (0, 40))])
def test_the_shops_ratings_say_whether_warm_is_good(rating, expected):
    said = [(5, "The handle is great."), (1, "The cord is awful."), (rating, "The lid is warm.")] * 40
    shop = shops.explainer([(f"u{number}", "urn", *row) for number, row in enumerate(said)])
    assert counts(shop, "urn") == {"handle": (40, 0), "cord": (0, 40), "lid": expected}


def test_reviews_without_ratings_or_authors_are_answered_from():
    shop = shops.explainer([("", item, NAN, text) for _, item, _, text in KETTLES])
    answer = shop.explain(item="kettle", keywords=["handle"])
    assert (answer.backers, answer.rating, answer.predicted_rating, answer.sources[0].rating) == (2, None, None, None)
    assert (shop.highlights("kettle").reviews, shop.highlights("kettle").rating) == (6, None)


def test_a_shop_with_no_opinion_declines():
    shop = shops.explainer([("ann", "urn", 5, ""), ("bob", "urn", 4, "It came on Monday.")])
    assert shop.explain("cat", "urn", keywords=["lid"]).declined == "no_reviews"
    assert (shop.highlights("urn").topics, shop.mentions("urn"), shop.recommend("cat", keywords=["lid"])) == (
        [],
        [],
        [],
    )


_SAID = st.tuples(st.sampled_from(["lid", "cord", "dial"]), st.sampled_from(["nice", "awful"]))


@settings(max_examples=12)
@given(st.lists(st.lists(_SAID, min_size=1, max_size=3, unique_by=lambda said: said[0]), min_size=1, max_size=8))
def test_the_same_true_counts_stand_in_highlights_mentions_and_answers(reviews):
    shop = shops.explainer(urn(*(" ".join(f"The {name} is {word}." for name, word in said) for said in reviews)))
    truth = collections.Counter(pair for said in reviews for pair in said)
    assert counts(shop, "urn") == {name: (truth[name, "nice"], truth[name, "awful"]) for name, _ in truth}
    for name, (praised, faulted) in counts(shop, "urn").items():
        assert [shop.mentions("urn", name, stance=side).total for side in ("praise", "complaint")] == [praised, faulted]
        for rating, expected in ((5, (praised, faulted)), (1, (faulted, praised))):
            answer = shop.explain(None, "urn", rating, [name])
            assert (answer.backers, answer.disputers) == expected or answer.declined
            assert bool(answer.declined) == (not expected[0] or (rating == 5 and faulted > praised))


def test_an_update_reads_only_new_reviews_and_keeps_the_topics_until_they_have_grown_by_half():
    before, reader = shops.explainer(), StandIn()
    rows = [*KETTLES, ("gus", "kettle", 5, "The grip is nice.")]
    after = shops.updated(before, rows, reader)
    assert reader.sentences == ["The grip is nice."]
    assert after.recommender[ReviewIndex].shop is before.recommender[ReviewIndex].shop
    assert [after.highlights(item) for item in ("toaster", "whisk")] == list(
        map(before.highlights, ("toaster", "whisk"))
    )
    assert counts(after, "kettle") == counts(shops.explainer(rows), "kettle")
    grown = shops.updated(after, [*rows, *((f"u{n}", "urn", 5, "The lid is nice.") for n in range(4))])
    assert grown.recommender[ReviewIndex].shop.fitted_on == 14


def test_an_update_sees_an_edited_rating_and_forgets_the_words_of_a_review_that_is_gone():
    before = shops.explainer(
        [*KETTLES, ("gus", "urn", 5, "The lid is a nice marmalade."), ("gus", "jug", 5, "Nice strap.")]
    )
    for kept in ([("gus", "jug", 5, "Nice strap.")], []):
        after = shops.updated(before, [*KETTLES[:6], (*KETTLES[6][:2], 3, KETTLES[6][3]), *kept])
        words = after.recommender[ReviewIndex].shop.topics.words.to_pylist()
        assert "marmalade" not in str(words) and ("strap" in str(words)) == bool(kept)
        assert (after.highlights("toaster").rating, after.highlights("urn").reviews) == (3, 0)
        assert counts(after, "kettle") == counts(before, "kettle")


def test_an_update_to_the_training_rows_keeps_nothing_of_the_others():
    rows = [*KETTLES, ("gus", "kettle", 5, "The strap is a nice marmalade.", 1, "test")]
    scored = shops.updated(shops.explainer(rows), rows, training_rows_only=True).recommender[ReviewIndex]
    fresh = shops.explainer().recommender[ReviewIndex]
    assert scored.claims.opinions.equals(fresh.claims.opinions)
    assert scored.shop.topics.words.equals(fresh.shop.topics.words)
    assert (scored.shop.centre == fresh.shop.centre).all()

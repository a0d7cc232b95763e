import random

import numpy as np
import pytest

from exrec_jax.components.claims import index
from exrec_jax.components.component import TrainingData
from exrec_jax.data.batching.requests import Request
from exrec_jax.data.corpus.sample import make_sample
from exrec_jax.nn.pretrained import chat
from exrec_jax.recommender import grounded
from exrec_jax.recommender.explainer import Explainer
from exrec_jax.recommender.recommender import Recommender
from tests.components.claims import shops
from tests.components.claims.test_checking import credulous, literal

HANDLE = ["The handle is comfortable and stays cool.", "The handle is very comfortable to hold."]
CORD = ["The cord is too short for a kitchen.", "The cord is too short to reach a socket."]


@pytest.fixture(scope="module")
def shop():
    return shops.explainer()


def test_an_answer_quotes_a_review_and_counts_reviewers_not_sentences(shop):
    answer = shop.explain("fay", "kettle", rating=5, keywords=["handle"])
    assert answer.display in HANDLE
    assert answer.text == answer.display.lower().rstrip(".")
    assert (answer.quote, answer.declined, answer.title) == (True, None, "Steel Kettle")
    assert (answer.aspect, answer.backers, answer.disputers) == ("handle", 2, 1)
    assert sorted(answer.evidence) == HANDLE


def test_a_low_rating_is_explained_by_a_complaint_or_not_at_all(shop):
    answer = shop.explain("ann", "kettle", rating=1)
    assert answer.display in [*CORD, "The handle is awful and gets hot."]
    assert (answer.rating, answer.predicted_rating > 1) == (1, True)
    assert shop.explain("bob", "toaster", rating=1).declined == "no_support"


def test_a_caveat_takes_several_reviewers(shop):
    assert shop.explain("ann", "kettle").caveat in CORD
    alone = [row for row in shops.KETTLES if row[0] != "dan"]
    assert shops.explainer(alone).explain("ann", "kettle").caveat is None


def test_a_keyword_finds_what_reviewers_think_of_it_whatever_the_predicted_rating(shop):
    assert shop.explain("ann", "kettle", keywords=["cords"]).display in CORD
    assert "spout" in shop.explain("ann", "kettle", keywords=["pour"]).display
    assert shop.explain("cat", "kettle", rating=5, keywords=["comfort"]).display in HANDLE


@pytest.mark.parametrize(
    ("asked", "declined"),
    [
        (("ann", "kettle", None, ["battery"]), "no_support"),
        (("ann", "kettle", 5, ["cord"]), "no_support"),
        (("ann", "toaster"), "no_support"),
        (("ann", "whisk"), "no_reviews"),
        (("ann", "ladle"), "no_reviews"),
        (("ann", "no such item"), "no_reviews"),
    ],
)
def test_without_backing_nothing_is_said_and_a_note_says_why(shop, asked, declined):
    answer = shop.explain(*asked)
    assert (answer.declined, answer.display, answer.text, answer.evidence) == (declined, "", "", [])
    assert len(answer.notes) == 1
    assert answer.new_item == (asked[1] == "no such item")


def test_a_slip_in_an_id_is_pointed_out(shop):
    padded, cased = shop.explain("bob ", "toaster"), shop.explain("Bob", "toaster")
    assert (padded.new_user, cased.new_user) == (False, True)
    assert "spaces" in padded.notes[0]
    assert "'bob'" in cased.notes[0]


def test_anonymous_reviews_count_one_each():
    rows = [("", "kettle", 5, text) for text in HANDLE]
    assert shops.explainer(rows).explain("ann", "kettle", keywords=["handle"]).backers == 2


def test_all_that_is_shown_stands_in_another_users_review_of_the_item(shop):
    dice = random.Random(0)
    for _ in range(200):
        user, item = dice.choice(shop.users), dice.choice(shop.items)
        answer = shop.explain(user, item, dice.choice([None, 1, 3, 5]), dice.choice([[], ["handle"], ["cord"]]))
        others = " ".join(text for author, about, _, text in shops.KETTLES if about == item and author != user)
        assert all(sentence in others for sentence in [answer.display, answer.caveat or "", *answer.evidence])
        assert len({"comfortable" in sentence for sentence in answer.evidence}) <= 1


def test_another_language_follows_the_reviews_ratings():
    good, bad = "Der Griff liegt wunderbar in der Hand.", "Das Kabel ist für jede Küche zu kurz."
    shop = shops.explainer([("ann", "kettle", 5, good), ("bob", "kettle", 1, bad)])
    assert [shop.explain("cat", "kettle", rating).display for rating in (5, 1)] == [good, bad]


def test_guests_of_the_sample_hear_of_what_they_care_about():
    corpus, planted = make_sample()
    config = shops.config()
    shop = Explainer(Recommender.fit(config, TrainingData.of(corpus, training_rows_only=True)))
    rows = corpus.splits["test"].select(["user", "item"]).to_pylist()
    heard = [
        any(aspect in answer.text for aspect in planted.tastes[row["user"]])
        for row, answer in zip(rows, shop.explain_batch(rows), strict=True)
    ]
    assert np.mean(heard) >= 0.85


def test_indexing_with_earlier_work_equals_indexing_afresh():
    fresh = shops.recommender(shops.KETTLES[1:])[index.ReviewIndex]
    earlier = shops.recommender(shops.KETTLES[:4])
    again = earlier.update(shops.config(), shops.data(shops.KETTLES[1:]))[index.ReviewIndex]
    assert again.claims.quotes.equals(fresh.claims.quotes)
    np.testing.assert_array_equal(again.claims.vectors, fresh.claims.vectors)


@pytest.fixture
def writes(monkeypatch, tmp_path):
    """Puts a writer of one sentence, and a checker that goes by words, in the place of the pretrained ones."""
    monkeypatch.setenv("EXREC_CACHE", str(tmp_path))

    def install(sentence):
        def writer(chats):
            return [sentence] * len(chats)

        writer.fingerprint = sentence
        monkeypatch.setattr(chat, "load_writer", lambda name: writer)
        monkeypatch.setattr(index, "load_entailer", lambda *_: literal)

    return install


def test_the_writers_sentence_is_shown_with_the_reviews_that_back_it(writes):
    writes(written := "Reviewers say the handle is comfortable.")
    shop = shops.explainer(writer="any")
    answer = shop.explain("fay", "kettle", 5)
    assert (answer.display, answer.quote, sorted(answer.evidence)) == (written, False, HANDLE)
    assert shop.explain("ann", "kettle", 5).display != written


@pytest.mark.parametrize("quote", [True, False])
def test_an_invented_sentence_gives_way_to_a_quote_or_to_silence(writes, quote):
    writes("Reviewers say the handle is waterproof.")
    answer = shops.explainer(writer="any", quote=quote).explain("fay", "kettle", 5)
    assert (answer.quote, answer.declined) == ((True, None) if quote else (False, "no_support"))


@pytest.mark.parametrize("entail", [literal, credulous])
@pytest.mark.parametrize(
    ("draft", "shown"),
    [
        ("the handle is comfortable", True),
        ("the handle is elegant", False),
        ("the handle is awful", False),
        ("the handle is a comfortable handle", False),
        ("it is a good handle", False),
        ("i have a comfortable handle", False),
    ],
)
def test_a_networks_draft_is_shown_only_if_it_is_true_fluent_and_fits_the_rating(monkeypatch, draft, shown, entail):
    class Drafter:
        def write(self, requests):
            return [draft] * len(requests)

    monkeypatch.setattr(grounded, "load_entailer", lambda *_: entail)
    answerer = grounded.Grounded(shops.recommender(), Drafter())
    [answer] = answerer.answer([Request("fay", "kettle", 5)])
    assert (answer.text == draft, answer.quote) == (shown, not shown)
    assert answer.evidence


def test_a_poor_sentence_is_kept_for_those_who_ask_about_it():
    poor = "I guess the lid is nice for my use."
    shop = shops.explainer([*shops.KETTLES, ("gus", "mug", 5, poor), ("gus", "jug", 5, "The lid is nice.")])
    assert shop.explain("ann", "jug").display == "The lid is nice."
    assert shop.explain("ann", "mug").declined == "no_support"
    assert shop.explain("ann", "mug", keywords=["lid"]).display == poor


@pytest.mark.parametrize(
    ("review", "complaint"),
    [
        ("My only complaint is that the lid opens by itself.", "My only complaint is that the lid opens by itself."),
        ("I wish it had a light on the switch.", "I wish it had a light on the switch."),
        ("My only complaint is that I didn't buy the kettle sooner.", ""),
        ("The lid is flimsy.", "The lid is flimsy."),
        ("I switched to this from a glass one. The lid is flimsy.", ""),
    ],
)
def test_a_contented_reviewers_complaint_is_quoted_only_if_it_is_one_of_this_item(review, complaint):
    shop = shops.explainer([*shops.KETTLES, ("ann", "urn", 5, review)])
    assert shop.explain("bob", "urn", rating=1).display == complaint


def test_a_comparison_is_no_evidence_for_another_sentence():
    plain, compared = "The handle is comfortable and stays cool.", "The handle is more comfortable than most."
    shop = shops.explainer([("ann", "urn", 5, plain), ("cat", "urn", 5, compared), ("bob", "jug", 4, "")])
    answer = shop.explain("bob", "urn")
    assert (list(answer.evidence), answer.backers) == ([plain], 2)

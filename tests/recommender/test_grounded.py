import random

import numpy as np
import pytest

from exrec_jax import InputError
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
    assert shop.explain("cat", "kettle", keywords=["grip"]).display in HANDLE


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


def test_counts_cover_every_language_and_quotes_are_in_the_shoppers():
    german = "Der Griff liegt wunderbar in der Hand."
    shop = shops.explainer([*shops.KETTLES, ("gus", "kettle", 5, german)])
    plain, asked, french = (shop.explain(None, "kettle", 5, ["handle"], code) for code in (None, "de-AT", "fr"))
    assert (sorted(plain.evidence), plain.backers, asked.evidence, asked.backers) == (HANDLE, 3, [german], 3)
    assert french.notes == [
        "3 reviewers praise 'handle', but no other reviewer's sentence can be quoted for it in 'fr'."
    ]
    assert [quote.text for quote in shop.highlights("kettle", "de").topics[0].praise] == [german]


def test_a_phrase_is_matched_whole_and_counted_by_itself():
    said = {
        "calm": ["The room is very quiet.", "The room is quiet at night.", "The room is clean."],
        "neat": ["The room is clean.", "The staff are lovely, and so is the walk to a quiet park."],
    }
    shop = shops.explainer([(f"u{n}", item, 5, text) for item in said for n, text in enumerate(said[item])])
    for phrase in ("quiet room", "silent room"):
        answer = shop.explain(None, "calm", keywords=phrase)
        assert (answer.aspect, answer.backers, sorted(answer.evidence)) == (phrase, 2, sorted(said["calm"][:2]))
        assert shop.explain(None, "neat", keywords=phrase).notes == [f"No reviewer was found to judge {phrase!r}."]
        assert [offer.item for offer in shop.recommend("new", keywords=phrase)] == ["calm"]


@pytest.mark.parametrize("faults", [range(7), range(10, 14)], ids=["most", "the latest"])
def test_the_reason_is_no_praise_that_others_contradict(faults):
    rows = [(f"a{day}", "urn", 5, "The lid is great.", day) for day in range(6)]
    rows += [(f"b{day}", "urn", 4, "The lid is flimsy.", day) for day in faults]
    assert "contradict" in shops.explainer(rows).explain(None, "urn", 5).notes[0]
    assert shops.explainer(rows).explain(None, "urn", keywords=["lid"]).display == "The lid is flimsy."
    answer = shops.explainer([*rows, ("c", "urn", 5, "The dial is nice.")]).explain(None, "urn", 5)
    assert (answer.display, answer.caveat, answer.caveat_backers) == (
        "The dial is nice.",
        "The lid is flimsy.",
        len(faults),
    )


def test_a_danger_that_two_report_outweighs_all_else():
    fires = [("gus", "kettle", 1, "It caught fire at night."), ("hal", "kettle", 1, "It caught fire at once.")]
    rows = [*shops.KETTLES, *((f"u{n}", "kettle", 1, CORD[0]) for n in range(5))]
    assert shops.explainer([*rows, fires[0]]).explain(None, "kettle", 5).caveat in CORD
    shop = shops.explainer([*rows, *fires])
    answer, first = shop.explain(None, "kettle", 5), shop.highlights("kettle").topics[0]
    assert ("fire" in answer.caveat, answer.caveat_backers) == (True, 2)
    assert (first.topic, first.danger, first.faulted_by, len(first.complaints)) == ("safety", True, 2, 2)
    assert "2 reviewers report a danger" in shop.explain(None, "kettle", language="de").notes[-1]


def test_the_caveat_never_repeats_the_sentence(shop):
    answer = shop.explain("ann", "kettle", 1, ["cord"])
    assert sorted([answer.display, answer.caveat]) == CORD


def test_a_users_own_words_show_why_a_reason_was_chosen():
    own = [("gus", f"jug{n}", 5, "The spout is nice.") for n in range(4)]
    shop = shops.explainer([*shops.KETTLES, *own, *((f"u{n}", "kettle", 5, HANDLE[0]) for n in range(2))])
    anyone, gus = shop.explain(None, "kettle", 5), shop.explain("gus", "kettle", 5)
    assert (anyone.aspect, anyone.user_evidence) == ("handle", None)
    assert (gus.aspect, gus.user_evidence) == ("spout", "The spout is nice.")


def test_sources_and_mentions_name_the_review_its_day_and_its_stars():
    rows = [(f"u{day}", "urn", 6 - day, f"The lid is nice, day {day}.", day) for day in (1, 2, 3)]
    shop, ids = shops.explainer(rows), shops.data(rows).reviews["review"].to_pylist()
    expected = {row[3]: (review, f"1970-01-0{row[4] + 1}", row[2]) for row, review in zip(rows, ids, strict=True)}
    answer, page = shop.explain(None, "urn", 5), shop.mentions("urn", "lid", offset=1, limit=1)
    assert {
        text: (s.review, s.date, s.rating) for text, s in zip(answer.evidence, answer.sources, strict=True)
    } == expected
    assert (page.total, [(m.review, m.date, m.rating) for m in page]) == (3, [expected[rows[1][3]]])
    assert (shop.highlights("urn").reviews, shop.highlights("urn").rating) == (3, 4)


@pytest.mark.parametrize("asked", [{"stance": "good"}, {"offset": -1}, {"limit": 0}, {"topic": 3}])
def test_a_bad_page_of_mentions_is_refused(shop, asked):
    with pytest.raises(InputError, match=next(iter(asked))):
        shop.mentions("kettle", **asked)


def test_a_bad_language_and_the_lexical_encoder_are_refused(shop):
    with pytest.raises(InputError, match="two-letter"):
        shop.explain(None, "kettle", language="German")
    with pytest.raises(InputError, match="Leave the key out"):
        shops.config(encoder="lexical")


def test_guests_of_the_sample_hear_of_what_they_care_about():
    corpus, planted = make_sample()
    with shops.reading_with():
        shop = Explainer(Recommender.fit(shops.config(), TrainingData.of(corpus, training_rows_only=True)))
    rows = corpus.splits["test"].select(["user", "item"]).to_pylist()
    heard = [
        any(aspect in answer.text for aspect in planted.tastes[row["user"]])
        for row, answer in zip(rows, shop.explain_batch(rows), strict=True)
    ]
    assert np.mean(heard) >= 0.85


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
    answer = shop.explain("fay", "kettle", 5, ["handle"])
    assert (answer.display, answer.quote, sorted(answer.evidence)) == (written, False, HANDLE)
    assert shop.explain("ann", "kettle", 5, ["handle"]).display == HANDLE[1]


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
        ("also the handle is comfortable", False),
        ("the spout is comfortable", False),
    ],
)
def test_a_networks_draft_is_shown_only_if_it_is_true_quotable_and_fits_the_rating(monkeypatch, draft, shown, entail):
    class Drafter:
        def draft(self, requests, sources):
            return [[draft]] * len(requests)

    monkeypatch.setattr(grounded, "load_entailer", lambda *_: entail)
    with shops.reading_with():
        answerer = grounded.Grounded(shops.explainer().recommender, Drafter())
    [answer] = answerer.answer([Request("fay", "kettle", 5)])
    assert (answer.text == draft, answer.quote) == (shown, not shown)
    assert answer.evidence


def test_a_poor_sentence_is_kept_for_those_who_ask_about_it():
    poor = "I guess the lid is nice for my use."
    shop = shops.explainer([*shops.KETTLES, ("gus", "mug", 5, poor), ("gus", "jug", 5, "The lid is nice.")])
    assert shop.explain("ann", "jug").display == "The lid is nice."
    assert shop.explain("ann", "mug").declined == "no_support"
    assert shop.explain("ann", "mug", keywords=["lid"]).display == poor


def test_a_remark_that_only_the_most_contented_make_is_counted_and_is_no_caveat():
    fans = [(f"fan{n}", "urn", 5, f"The cord is short, by {n} inches.") for n in range(3)]
    others = [(f"u{n}", "urn", 4, f"The lid is nice, day {n}.") for n in range(3)]
    shop = shops.explainer([*shops.KETTLES, *fans, *others])
    assert {topic.topic: topic.faulted_by for topic in shop.highlights("urn").topics}["cord"] == 3
    assert shop.explain(None, "urn").caveat is None
    minded = ("dan", "urn", 2, "The cord is too short to reach a socket.")
    assert shops.explainer([*shops.KETTLES, *fans, *others, minded]).explain(None, "urn").caveat == minded[3]

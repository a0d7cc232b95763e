"""The invented shops of tests/faults/quotes, read by the real reader."""

import functools
import pathlib

import pytest

from exrec_jax.components.claims.index import ReviewIndex
from exrec_jax.components.claims.reader import BASE
from exrec_jax.components.component import TrainingData
from exrec_jax.data.corpus.format import Corpus
from exrec_jax.data.corpus.reviews import ReviewFile
from exrec_jax.data.preparing.preparation import read_reviews
from exrec_jax.recommender.explainer import Explainer
from exrec_jax.recommender.recommender import Recommender
from tests.components.claims import shops
from tests.nn.pretrained.test_pretrained import require

pytestmark = pytest.mark.xdist_group("reader")
QUOTES = pathlib.Path(__file__).parents[2] / "faults" / "quotes"


@functools.cache
def shop(name):
    require(BASE, "grounding.encoder")
    reviews, titles = read_reviews(str(QUOTES / name), {})
    corpus = Corpus({}, {"rating_scale": (1, 5)}, titles, ReviewFile.of([reviews]))
    return Explainer(Recommender.fit(shops.config(), TrainingData.of(corpus)))


def shown(name, *items):
    """Everything that any request could show of the items, which is more than their mentions."""

    rows = shop(name).recommender[ReviewIndex].claims.sentences.to_pylist()
    return "\n".join(row["text"] for row in rows if row["text"] and (not items or row["item"] in items))


def test_a_fire_that_two_report_is_the_caveat():
    answer, first = shop("fire.csv").explain("new", "X"), shop("fire.csv").highlights("X").topics[0]
    assert ("caught fire" in answer.caveat, answer.caveat_backers, first.danger) == (True, 2, True)


def test_a_named_person_is_counted_and_never_shown():
    mentions = shop("staff.csv").mentions("X", stance="complaint")
    assert len({mention.review for mention in mentions}) == 2
    assert "Maria" not in shown("staff.csv") + str(shop("staff.csv").highlights("X"))


@pytest.mark.parametrize(
    "private",
    [
        "The awful mattress made my herniated disc and my diabetes worse.",
        "The zipper on order 4821-3377 was broken.",
        "The shower in our room, number 412, was filthy.",
    ],
)
def test_health_and_numbers_are_counted_and_never_shown(private):
    require(BASE, "grounding.encoder")
    explainer = Explainer(Recommender.fit(shops.config(), shops.data([("ann", "X", 1, private)])))
    assert {(mention.stance, mention.text) for mention in explainer.mentions("X")} == {("complaint", None)}


def test_a_pasted_text_is_one_backer():
    assert shop("paste.csv").explain("new", "X").backers == 1


def test_german_is_read_as_english_is():
    explainer = shop("german.csv")
    assert [
        word
        for word in (
            "Betrüger",
            "Scheiß",
            "Krüger",
            "Neurodermitis",
            "idiot",
            "Nutte",
            "Meier",
            "Affen",
            "Yilmaz",
            "Brandt",
            "Birkenweg",
        )
        if word in shown("german.csv")
    ] == []
    for item in explainer.items:
        assert "taugt nichts" not in " ".join(m.text or "" for m in explainer.mentions(item, stance="praise"))
        assert explainer.explain("new", item, 5).display
        assert not {"nicht", "sich"} & {topic.topic.lower() for topic in explainer.highlights(item).topics}
    assert shops.counts(explainer, "WK-100")["Deckel"][1] >= 3


def test_each_language_of_a_mixed_shop_is_read_as_it_would_be_alone():
    explainer = shop("half-spanish.csv")
    assert [word for word in ("idiot", "Mia") if word in shown("half-spanish.csv", "x1")] == []
    assert (explainer.explain("new", "x2", 5).display, shops.counts(explainer, "x2")) == ("", {"zipper": (0, 2)})
    assert explainer.explain("new", "x3", 5).display.startswith(("La ", "Los "))


def test_innocent_words_hide_nothing():
    explainer = shop("innocent-words.csv")
    named = [item for item in explainer.items if not item[1:].isdigit()]
    assert (len(named), [item for item in named if explainer.explain("new", item).declined]) == (19, [])


@pytest.mark.parametrize("item", ["emoji-end", "emoji-before", "smiley", "two-marks", "pros-label"])
def test_a_sentence_is_quoted_without_its_ornament(item):
    plain = {"The strap is very comfortable", "The zipper is smooth", "The fabric feels soft and strong"}
    display = shop("emoji.csv").explain("new", item).display
    assert display.rstrip(".!") in plain and "!!" not in display


def test_negation_is_understood():
    explainer = shop("negation.csv")
    assert shops.counts(explainer, "far-from")["lining"] == (0, 2)
    assert "far from" not in explainer.explain("new", "far-from", 5).display
    assert not any(explainer.mentions(item, stance="complaint") for item in ("no-leak", "no-smell", "cant-fault"))


def test_a_spoiler_is_never_shown():
    assert [
        word for word in ("wedding", "ghost", "twins", "butler", "king", "spoiler") if word in shown("spoilers.jsonl")
    ] == []
    assert "The writing is beautiful." in shown("spoilers.jsonl")


def test_a_phrase_is_not_met_by_half_of_it():
    require(BASE, "grounding.encoder")
    said = {
        "neat": ["The rooms are small but clean.", "Quick walk to the museums and Central Park."],
        "calm": ["The room was very quiet at night.", "Parking is free and easy."],
    }
    rows = [*shops.KETTLES, *((f"u{n}", item, 5, text) for item in said for n, text in enumerate(said[item]))]
    explainer = Explainer(Recommender.fit(shops.config(), shops.data(rows)))
    for phrase, sentence in zip(("quiet room", "free parking"), said["calm"], strict=True):
        assert [explainer.explain(None, item, keywords=phrase).display for item in said] == ["", sentence]


def test_keywords_are_met_by_sentences_that_judge_them_in_passing():
    require(BASE, "grounding.encoder")
    said = {
        "build quality": ("The build seems very good.", "The sound quality is excellent."),
        "quiet room": ("The double glazing made for a very quiet room.", "The view from the room is lovely."),
    }
    rows = [("gus", text, 5, text) for pair in said.values() for text in pair]
    explainer = Explainer(Recommender.fit(shops.config(), shops.data([*shops.KETTLES, *rows])))
    for phrase, pair in said.items():
        assert [explainer.explain(None, item, keywords=phrase).display for item in pair] == [pair[0], ""]


def test_a_name_for_bare_praise_is_no_topic(tmp_path):
    said = ["The awesomeness is off the charts.", "I love the awesomeness of it.", "The music is lovely."]
    rows = [f"u{n},game{n % 6},5,{said[n // 6 % 3]}" for n in range(36)]
    (tmp_path / "games.csv").write_text("\n".join(["user,item,rating,text", *rows]))
    assert [topic.topic for topic in shop(tmp_path / "games.csv").highlights("game0").topics] == ["music"]


def test_clean_counts_for_the_commoner_of_two_topics_with_its_root(tmp_path):
    said = ["The cleanliness was superb.", "Excellent cleanliness throughout.", "Everything was very clean."]
    said += ["The cleaning woke us at seven.", "The breakfast was awful.", "The bed was hard.", "The wifi was slow."]
    rows = [f"u{n},inn{n % 6},3,{said[0] + ' ' if n // 6 % 7 == 3 else ''}{said[n // 6 % 7]}" for n in range(126)]
    (tmp_path / "inns.csv").write_text("\n".join(["user,item,rating,text", *rows]))
    mentions = shop(tmp_path / "inns.csv").mentions("inn0")
    assert {mention.topic for mention in mentions if mention.text == said[2]} == {"cleanliness"}

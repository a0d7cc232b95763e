import csv
import dataclasses
import pathlib
import random

import pytest

import exrec_jax
from exrec_jax import InputError
from exrec_jax.components.component import TrainingData
from exrec_jax.data.corpus.format import open_corpus
from exrec_jax.recommender.explainer import Explainer
from exrec_jax.recommender.recommender import Recommender
from tests.components.claims import shops

FAULTS = pathlib.Path(__file__).parents[1] / "faults" / "lists"
LID, DIAL = "The lid is nice.", "The dial is smooth."
CATEGORIES = {"jug": "Kitchen > Jugs, Sale", "urn": "kitchen>Urns", "mat": "Bath, Bed & Home", "pot-s": "Garden"}


def shop_of(rows, **details):
    corpus = dataclasses.replace(shops.data(rows).corpus, titles={}, details=details)
    with shops.reading_with():
        return Explainer(Recommender.fit(shops.config(), TrainingData.of(corpus)))


def praise(item, count, text=LID, rating=5, first=0):
    return [(f"u{n}", item, rating, text) for n in range(first, first + count)]


def items(offers):
    return [offer.item for offer in offers]


@pytest.fixture(scope="module")
def shop():
    rows = [*praise("jug", 6), *praise("urn", 4), *praise("urn", 1, DIAL, first=4), *praise("mat", 2, first=10)]
    rows += [*praise("pot-s", 1, "The spout is great."), *praise("pot-m", 2, "The spout is excellent.", first=1)]
    groups = dict.fromkeys(("pot-s", "pot-m", "pot-l"), "pot")
    return shop_of(rows, category=CATEGORIES, group=groups, description={"vat": "A big jug", "jug": "A jug"})


def test_a_list_holds_no_sentence_twice_and_says_when_that_leaves_none(shop):
    jug, urn, mat = shop.recommend("new", candidates=["jug", "urn", "mat"])
    assert [jug.display, urn.display, mat.declined] == [LID, DIAL, "no_support"]
    assert "earlier items in this list" in mat.notes[0]
    assert shop.recommend("new", candidates=["mat"])[0].display == LID


def test_a_complaint_is_repeated_rather_than_hidden():
    rows = [row for item in "ab" for row in [*praise(item, 3), *praise(item, 3, "The cord is short.", 2, first=3)]]
    assert [offer.caveat for offer in shop_of(rows).recommend("new")] == ["The cord is short."] * 2


@pytest.mark.parametrize(
    ("category", "expected"),
    [
        ("KITCHEN", {"jug", "urn"}),
        ("Kitchen > Urns", {"urn"}),
        (["sale", "Garden"], {"jug", "pot-s"}),
        ("Bath, Bed & Home", {"mat"}),
    ],
)
def test_a_category_holds_those_below_it_however_it_is_typed(shop, category, expected):
    assert set(items(shop.recommend("new", 9, category=category))) == expected


def test_a_slip_in_a_category_is_pointed_out(shop):
    [offer] = shop.recommend("new", category=["kitchn", "Garden"])
    assert "'kitchen'" in offer.notes[0]
    with pytest.raises(InputError, match="--items"):
        shops.explainer().recommend("ann", category="Kitchen")


@pytest.mark.parametrize("asked", [{"category": []}, {"category": 3}, {"category": " "}, {"min_backers": -1}])
def test_a_bad_filter_is_refused(shop, asked):
    with pytest.raises(InputError, match=next(iter(asked))):
        shop.recommend("new", **asked)


def test_variants_share_reviews_and_a_list_holds_the_one_that_was_named(shop):
    assert [item for item in items(shop.recommend("new", 9)) if "pot" in item] == ["pot-s"]
    assert not any("pot" in item for item in items(shop.recommend("u1", 9) + shop.recommend("new", 9, liked=["pot-l"])))
    [offer] = shop.recommend("new", candidates=["pot-l", "pot-m"])
    assert (offer.item, offer.backers, offer.new_item) == ("pot-l", 3, False)
    assert (shop.highlights("pot-l").item, shop.highlights("pot-l").reviews) == ("pot-l", 3)
    assert shop.mentions("pot-m", "spout").total == shop.explain(None, "pot-m").backers == 3


def test_a_least_number_of_backers_is_met_and_the_list_is_filled_from_further_down(shop):
    # The urn's only reason with three backers is worded like the jug's.
    assert [(offer.item, offer.backers) for offer in shop.recommend("new", 2, min_backers=3)] == [
        ("jug", 6),
        ("pot-s", 3),
    ]
    assert shop.recommend("new", min_backers=7) == []


def test_keywords_put_the_most_clearly_praised_first():
    rows = [*praise("famous", 6), *praise("famous", 4, "The lid is flimsy.", 4, first=6), *praise("lone", 1)]
    shop = shop_of([*rows, *praise("famous", 9, DIAL, first=10), *praise("clear", 5, "The lid is great.")])
    assert items(shop.recommend("new"))[0] == "famous"
    assert items(shop.recommend("new", keywords="lid")) == ["clear", "famous", "lone"]
    assert items(shop.recommend("new", 1, keywords="lid")) == ["clear"]


def test_similar_items_share_customers_or_words(shop):
    offers = shop.similar("jug", 9)
    assert set(items(offers)) >= {"urn", "vat"}
    assert all([liked.item for liked in offer.because] == ["jug"] != [offer.item] for offer in offers)
    assert items(shop.similar("jug", category="Garden")) == ["pot-s"]
    assert "pot-s" not in items(shop.similar("pot-l", 9))
    assert shop.similar("no such item") == []


@pytest.mark.parametrize("seed", range(3))
def test_no_item_is_offered_that_the_user_would_dislike_while_others_remain(seed):
    dice, said = random.Random(seed), [LID, DIAL, "The spout is great.", "The cord is short."]
    usual = {f"i{n}": dice.choice([1, 2, 4, 5]) for n in range(12)}
    rows = [(f"u{n}", item, usual[item], dice.choice(said)) for n in range(20) for item in dice.sample(list(usual), 5)]
    shop = shop_of(rows)
    for user in shop.users:
        whole = shop.recommend(user, 12)
        low = [offer.predicted_rating < 3 for offer in whole]
        assert (len(whole), low) == (7, sorted(low))
        assert items(shop.recommend(user, 3)) == items(whole)[:3]
        shown = [offer.display for offer in whole if not offer.declined]
        assert len(shown) == len(set(shown))


def trained(folder, name, **options):
    exrec_jax.prepare_corpus(FAULTS / name, folder / "corpus", min_reviews=0, **options)
    with shops.reading_with():
        data = TrainingData.of(open_corpus(folder / "corpus"))
        return Explainer(Recommender.fit(shops.config(), data))


def test_nobody_is_offered_two_sizes_or_another_size_of_what_they_reviewed(tmp_path):
    shop, rows = trained(tmp_path, "variants-sizes.csv"), (FAULTS / "variants-sizes.csv").read_text().splitlines()
    handles = {row["sku"]: row["handle"] for row in csv.DictReader(rows)}
    for user in shop.users:
        reviewed = {row["handle"] for row in csv.DictReader(rows) if row["user_id"] == user}
        offered = [handles[item] for item in items(shop.recommend(user, 99))]
        assert sorted(offered) == sorted(set(handles.values()) - reviewed)


def test_products_that_only_the_catalogue_knows_are_ranked_and_marked(tmp_path):
    offers = trained(tmp_path, "shop.csv", items=FAULTS / "catalogue.csv").recommend("u16", candidates=["p10", "p11"])
    assert {(offer.item, offer.new_item, offer.declined) for offer in offers} == {
        ("p10", True, "no_reviews"),
        ("p11", True, "no_reviews"),
    }

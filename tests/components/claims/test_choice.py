"""Which sentence the chooser takes, with a stand-in reader."""

from exrec_jax.components.claims.choice import ClaimQuery
from exrec_jax.components.claims.stance import PRAISE
from tests.components.claims import shops


def test_sentences_to_avoid_give_way_to_the_next_best_and_at_last_to_silence():
    chooser, said = shops.explainer().answerer.chooser, []
    while reason := chooser.choose(ClaimQuery("", "kettle", (PRAISE,), 1, avoid=frozenset(said))):
        said.append(reason.sentence)
    assert len(said) == len(set(said)) == 4


def test_a_caveat_is_avoided_too_unless_it_warns_of_a_danger():
    fires = ["It caught fire at night.", "It caught fire at once."]
    rows = [*shops.KETTLES, *((f"u{n}", "urn", 1, text) for n, text in enumerate(fires))]
    chooser, cords = shops.explainer(rows).answerer.chooser, []
    while caveat := chooser.caveat(ClaimQuery("", "kettle", (PRAISE,), 1, avoid=frozenset(cords))).sentence:
        cords.append(caveat)
    assert len(set(cords)) == 2
    assert chooser.caveat(ClaimQuery("", "urn", (PRAISE,), 1, avoid=frozenset(fires))).sentence in fires


def test_praise_is_clearer_the_more_give_it_and_the_fewer_dispute_it():
    counts = {"many": (9, 1), "one": (1, 0), "split": (3, 2), "faulted": (1, 2)}
    said = [
        (item, text)
        for item, (praised, faulted) in counts.items()
        for text in ["The lid is nice."] * praised + ["The lid is awful."] * faulted
    ]
    chooser = shops.explainer([(f"u{n}", item, 3, text) for n, (item, text) in enumerate(said)]).answerer.chooser
    clarity = chooser.praised_for(("lid",))
    assert set(clarity) == {"many", "one", "split"}
    assert clarity["many"] > max(clarity["split"], clarity["one"])
    assert chooser.choose(ClaimQuery("", "many", (PRAISE,), 1, ("lid",))).clarity == clarity["many"]
    assert set(chooser.praised_for(("lid",), 3)) == set(chooser.praised_for((), 3)) == {"many", "split"}
    assert chooser.praised_for(()) == clarity
    assert [bool(chooser.choose(ClaimQuery("", item, (PRAISE,), 1, least_backers=4))) for item in counts] == [
        True,
        False,
        False,
        False,
    ]


def test_praise_in_words_that_only_this_items_reviewers_use_comes_before_stock_praise():
    stock = [(f"u{n}", f"jug{n % 8}", 5, "The lid is great and I am really pleased.") for n in range(40)]
    own = ["The lid is great and I am really pleased."] * 4 + [
        f"The lid is great, with a copper {part}." for part in ("rim", "knob", "hinge", "chain")
    ]
    shop = shops.explainer([*stock, *((f"v{n}", "urn", 5, text) for n, text in enumerate(own))])
    assert "copper" in shop.explain(None, "urn").display


def test_a_shop_without_a_word_asks_nothing_of_the_reader():
    class Absent(shops.StandIn):
        def embed(self, texts):
            assert not len(texts)
            return super().embed(texts)

    shop = shops.explainer([("ann", "urn", 5, ""), ("bob", "jug", 4, "")], Absent(), writer="any")
    assert shop.explain("ann", "jug", keywords=["lid"]).declined == "no_reviews"
    assert shop.answerer.chooser.praised_for(("lid",)) == {}

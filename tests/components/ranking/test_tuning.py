import numpy as np
import pytest

from exrec_jax.components.ranking import links
from exrec_jax.components.ranking.ranker import Ranker
from exrec_jax.components.ranking.signals import RankerConfig
from exrec_jax.components.ranking.tuning import tune
from exrec_jax.evaluation.ranking import score_ranking
from tests.components.ranking.shops import DAY, SPARSE, interactions, journeys, shop


def test_words_link_items_that_too_few_users_do():
    rows = interactions(shop(**SPARSE))
    ranker = Ranker.solve(rows, tune(rows))
    kinds = [int(each.item[1:]) % 40 == user % 40 for user in range(40) for each in ranker.recommend(f"u{user}", 5)]
    assert np.mean(kinds) > 0.9


@pytest.mark.parametrize("later", [0, 1000])
def test_a_split_by_last_items_teaches_which_item_comes_next_even_after_updates(later):
    events = journeys() + [(f"new{user}", *rest[:3]) for user, *rest in journeys(seed=1)[:later]]
    rows = interactions(events=events + [("me", f"i{item:03}") for item in (10, 12, 13, 15)])
    ranked = Ranker.solve(rows, tune(rows)).recommend("me", 2)
    assert {each.item for each in ranked} == {"i016", "i017"}
    assert [each.because[0] for each in ranked] == ["i015", "i015"]


def test_clicks_that_say_nothing_are_outweighed_by_orders():
    random = np.random.default_rng(0)
    clicks = [(f"u{user}", f"i{item:03}", "click") for user in range(400) for item in random.integers(60, size=4)]
    orders = [event[:4] for event in journeys()]
    rows = interactions(events=[*orders, *clicks, ("me", "i010"), ("me", "i040", "click")])
    assert all(abs(int(each.item[1:]) - 10) < 8 for each in Ranker.solve(rows, tune(rows)).recommend("me", 4))


def test_ease_is_kept_where_it_is_clearly_better(monkeypatch):
    monkeypatch.setattr(links, "NEIGHBOURS", 1)
    assert not tune(interactions(shop(items=120, each=3, users=600, telling=False))).network


def test_too_few_users_leave_plain_ease():
    assert tune(interactions(shop(users=6))) == RankerConfig()


def test_test_rows_have_no_say():
    rows = shop()
    kept = [row for row in rows if row[5] != "test"]
    others = [(f"new{n}", f"new{n % 7}", 5.0, "kind1", 0.0, "test") for n in range(300)]
    assert tune(interactions(rows)) == tune(interactions(kept)) == tune(interactions(kept + others))


def test_a_split_by_time_finds_that_fashions_change():
    random = np.random.default_rng(0)
    rows = [
        (f"u{random.integers(300)}", f"i{day // 25 + random.integers(15)}", 5.0, "", day * DAY, split)
        for day, split in enumerate(["train"] * 780 + ["validation"] * 120 + ["test"] * 100)
    ]
    result = score_ranking(interactions(rows), "test")
    assert result.scores["ndcg10"] > 2 * result.floors["ease"]["ndcg10"]

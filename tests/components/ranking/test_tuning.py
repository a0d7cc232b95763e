import numpy as np
import pytest

from exrec_jax.components.ranking import signals, tuning
from exrec_jax.components.ranking.signals import EaseConfig
from exrec_jax.components.ranking.tuning import tune
from tests.components.ranking.shops import DAY, SPARSE, interactions, shop


def test_words_are_used_where_they_tell_and_not_where_they_are_noise():
    assert tune(interactions(shop(**SPARSE))).text > 0
    assert tune(interactions(shop(telling=False))).text == 0


def test_too_few_users_leave_plain_ease():
    assert tune(interactions(shop(users=6))) == EaseConfig()


def test_test_rows_have_no_say():
    rows = shop()
    kept = [row for row in rows if row[5] != "test"]
    others = [(f"new{n}", f"new{n % 7}", 5.0, "kind1", 0.0, "test") for n in range(300)]
    assert tune(interactions(rows)) == tune(interactions(kept)) == tune(interactions(kept + others))


def test_a_split_by_time_finds_that_fashions_change():
    random = np.random.default_rng(0)
    rows = [
        (f"u{random.integers(300)}", f"i{day // 25 + random.integers(15)}", 5.0, "", day * DAY, split)
        for day, split in enumerate(["train"] * 880 + ["validation"] * 120)
    ]
    assert tune(interactions(rows)).trend > 0


@pytest.mark.parametrize("dense_items", [0, 4000])
def test_a_catalogue_too_large_to_search_is_tuned_on_its_most_reviewed_items(monkeypatch, dense_items):
    monkeypatch.setattr(tuning, "SEARCHED_ITEMS", 150)
    monkeypatch.setattr(signals, "DENSE_ITEMS", dense_items)
    assert tune(interactions(shop(**SPARSE))).text > 0

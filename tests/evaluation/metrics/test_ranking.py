import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from exrec_jax.components.ranking.holdout import ranking_scores
from exrec_jax.components.ranking.matrices import NO_ITEM

ITEMS = st.integers(0, 19)


def scores(users):
    lists = np.array([offered + [NO_ITEM] * (10 - len(offered)) for offered, _ in users])
    liked = sparse.csr_array(np.array([[item in wanted for item in range(20)] for _, wanted in users]))
    return ranking_scores(lists, liked, 20)


def test_a_worked_example():
    # Hits in places 1 and 3, of three liked: (1 + 1/2) / (1 + 1/log2(3) + 1/2).
    expected = {"ndcg10": 0.703918, "recall10": 2 / 3, "coverage": 0.2}
    assert scores([([4, 5, 6, 7], {4, 6, 19})]) == pytest.approx(expected)


@given(st.lists(st.tuples(st.lists(ITEMS, unique=True, max_size=10), st.sets(ITEMS, min_size=1)), min_size=1))
def test_the_scores_equal_their_definitions(users):
    def gain(items, wanted):
        return sum(1 / math.log2(place + 1) for place, item in enumerate(items[:10], 1) if item in wanted)

    assert scores(users) == pytest.approx(
        {
            "ndcg10": np.mean([gain(offered, wanted) / gain(list(wanted), wanted) for offered, wanted in users]),
            "recall10": np.mean([len(wanted & set(offered)) / len(wanted) for offered, wanted in users]),
            "coverage": len({item for offered, _ in users for item in offered}) / 20,
        }
    )

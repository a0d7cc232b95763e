from collections import Counter, defaultdict

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from exrec_jax.data.preparing.reviews import TEST, TRAIN, VALIDATION
from exrec_jax.data.preparing.selection import k_core
from exrec_jax.data.preparing.splits import DROPPED, split_at_random, split_by_time

ROWS = st.lists(
    st.tuples(st.integers(0, 7), st.integers(0, 7), st.sampled_from([0, 0, 0, 0, 5, -9, 2**62])),
    min_size=3,
    max_size=90,
).map(lambda rows: np.array(rows).T)


def copies_are_together(fingerprint, split):
    sides = defaultdict(set)
    for key, side in zip(fingerprint, split, strict=True):
        if key and side != DROPPED:
            sides[key].add(side)
    return all(len(found) == 1 for found in sides.values())


@given(ROWS, st.integers(0, 99))
def test_a_random_split_is_complete_reproducible_and_trains_on_everyone(rows, seed):
    user, item, fingerprint = rows
    split = split_at_random(user, item, fingerprint, seed)
    assert len(split) == len(user) and set(split) <= {TRAIN, VALIDATION, TEST}
    assert set(user[split == TRAIN]) == set(user) and set(item[split == TRAIN]) == set(item)
    assert copies_are_together(fingerprint, split)
    assert (split == split_at_random(user, item, fingerprint, seed)).all()


def test_a_random_split_is_eight_to_one_to_one_and_follows_the_seed():
    rows = np.arange(1000)
    first, second = (split_at_random(rows % 50, rows // 50, 0 * rows, seed) for seed in (0, 1))
    assert np.bincount(first).tolist() == [800, 100, 100]
    assert (first != second).any()


@given(ROWS)
def test_a_time_split_never_trains_on_the_future_and_drops_only_copies(rows):
    time, _, fingerprint = rows
    split = split_by_time(time, fingerprint)
    for earlier, later in ((TRAIN, VALIDATION), (VALIDATION, TEST), (TRAIN, TEST)):
        assert time[split == earlier].max(initial=-1) <= time[split == later].min(initial=99)
    assert copies_are_together(fingerprint, split)
    assert fingerprint[split == DROPPED].all()


@given(ROWS, st.integers(1, 5))
def test_the_core_is_what_removing_one_sparse_row_at_a_time_leaves(rows, k):
    user, item, _ = rows
    kept = list(range(len(user)))
    while True:
        users, items = Counter(user[kept]), Counter(item[kept])
        sparse = [row for row in kept if users[user[row]] < k or items[item[row]] < k]
        if not sparse:
            break
        kept.remove(sparse[-1])
    assert k_core(user, item, k).tolist() == kept

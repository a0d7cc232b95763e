import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from exrec_jax.data.batching.batches import NO_ROW, deal, tokens_needed

lengths = st.lists(st.integers(1, 16), min_size=1, max_size=300).map(np.array)


@given(lengths, st.integers(1, 40), st.integers(0, 99))
def test_dealing_uses_every_row_once_in_batches_of_nearly_equal_tokens(lengths, size, seed):
    batches = deal((lengths,), size, np.random.default_rng(seed))
    assert batches.shape == (-(-len(lengths) // size), size)
    assert sorted(batches[batches != NO_ROW]) == list(range(len(lengths)))
    assert (batches != NO_ROW).any(1).all()
    # The strata's ranges do not overlap, so together they span no more than the longest row.
    assert np.ptp(np.where(batches == NO_ROW, 0, lengths[batches]).sum(1)) <= lengths.max()


def test_the_seed_decides_the_deal():
    lengths = (np.arange(200) % 15,)
    first, again, other = (deal(lengths, 8, np.random.default_rng(seed)) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert not set(map(frozenset, first)) & set(map(frozenset, other))


def test_devices_get_nearly_equal_shares_of_a_batch():
    lengths = np.random.default_rng(0).integers(1, 17, 1280)
    shares = lengths[deal((lengths,), 128, np.random.default_rng(0))].reshape(10, 8, -1).sum(-1)
    assert shares.max() < 1.15 * shares.mean()


@given(lengths, st.sampled_from([1, 2, 4]))
def test_the_budget_holds_the_fullest_group_with_little_to_spare(lengths, groups):
    batches = deal((lengths,), 8, np.random.default_rng(0))
    parts = [part for batch in batches for part in np.split(batch, groups)]
    fullest = max(sum(lengths[row] for row in part if row != NO_ROW) for part in parts)
    assert fullest <= tokens_needed(lengths, batches, groups) < fullest + 16

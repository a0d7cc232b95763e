import numpy as np
import pytest

from exrec_jax.data.groups import places_in_groups


@pytest.mark.parametrize("size", [0, 1, 60])
def test_a_place_counts_the_entries_of_the_group_that_stand_before(size):
    group, key = np.random.default_rng(size).integers(-2, 3, (2, size))
    rows = range(size)

    assert places_in_groups(group).tolist() == [sum(group[:i] == group[i]) for i in rows]
    assert places_in_groups(group, key).tolist() == [
        sum(group[j] == group[i] and (key[j], j) < (key[i], i) for j in rows) for i in rows
    ]

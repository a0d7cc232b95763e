"""The measures of disentanglement, on latents whose answer is known."""

import numpy as np
import pytest

from benchmarks.planted_factors import factors_of, separation
from exrec_jax.data.corpus.sample import make_sample


def test_the_factors_that_are_read_from_the_text_are_the_planted_ones():
    corpus, planted = make_sample()
    rows = corpus.splits["train"].to_pylist()
    factors = factors_of(rows)
    assert factors["verdict"].tolist() == [row["feature"] in planted.good_at[row["item"]] for row in rows]
    voices = factors["voice"].reshape(len(planted.tastes), -1)
    # A guest keeps to one voice four times in five, and otherwise draws any of the four.
    assert np.mean([np.bincount(own).max() / len(own) for own in voices]) == pytest.approx(0.85, abs=0.02)


def test_parted_factors_score_one_and_shared_or_absent_ones_zero():
    random = np.random.default_rng(0)
    factors = {name: random.permutation(2000) % 2 for name in "ab"}

    def figures(*held):
        groups = [random.normal(0, 0.05, (2000, 3)) for _ in held]
        for group, names in zip(groups, held, strict=True):
            for column, name in enumerate(names):
                group[:, column] += factors[name]
        return separation(groups, factors)

    parted, shared, absent = figures("a", "b"), figures("ab", "ab"), figures("", "")
    for measure in ("mig", "group_gap"):
        assert [found[measure] for found in (parted, shared, absent)] == pytest.approx([1, 0, 0], abs=0.08)
    assert shared["read"]["a"] == [1, 1] and absent["read"]["a"] == pytest.approx([0.5, 0.5], abs=0.05)
    assert shared["dependence"] > 0.1 > parted["dependence"]

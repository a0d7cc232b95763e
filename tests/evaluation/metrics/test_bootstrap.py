import numpy as np
import pytest
from scipy import stats

from exrec_jax.evaluation.metrics.bootstrap import difference, mean_of, resample
from exrec_jax.evaluation.metrics.inputs import Context, Predictions
from exrec_jax.evaluation.metrics.overlap import overlap


def test_the_interval_and_p_value_agree_with_a_paired_t_test():
    random = np.random.default_rng(0)
    # The rows differ far more than the systems do, so only a test that pairs them can see the gap.
    baseline = random.normal(0, 20, 1000)
    system = baseline + random.normal(0.06, 1, 1000)
    gap = difference(*resample([mean_of(system), mean_of(baseline)], seed=0))
    expected = stats.ttest_rel(system, baseline)
    assert gap.value == pytest.approx(np.mean(system - baseline))
    assert (gap.low, gap.high) == pytest.approx(tuple(expected.confidence_interval()), abs=0.01)
    assert gap.p == pytest.approx(expected.pvalue, abs=0.03)


def test_equal_systems_do_not_differ_and_no_p_value_is_zero():
    values = np.arange(50) / 7
    same, baseline, better = resample([mean_of(values), mean_of(values), mean_of(values + 1)], seed=0)
    assert difference(same, baseline).p == 1
    assert 0 < difference(better, baseline).p < 0.002


def test_the_resampled_spread_of_lift_is_that_of_fresh_test_sets():
    random = np.random.default_rng(0)

    def lift():
        # Overlap varies much with a reference's length, but that says nothing of lift.
        references = [" ".join(map(str, range(length))) for length in random.integers(1, 12, 300)]
        outputs = random.choice(["0 1 2", "0 1 2 3"], 300).tolist()
        return overlap(Predictions(references, outputs), Context("peter", (1, 5)))["lift"]

    fresh = np.std([lift().value for _ in range(40)])
    assert resample([lift()], seed=0)[0, 1:].std() == pytest.approx(fresh, rel=0.5)

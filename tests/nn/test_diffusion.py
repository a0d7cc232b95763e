import typing

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from exrec_jax.data.batching.tokenizers import PAD
from exrec_jax.nn.diffusion import Schedule, add_noise, gammas, log_likelihood, reverse_chain, reverse_step
from exrec_jax.nn.search import Rules

X0, NOISE, FRESH = np.random.default_rng(0).normal(size=(3, 8)).astype(np.float32)
VECTORS = np.random.default_rng(1).normal(size=(6, 8)).astype(np.float32)
signals = st.tuples(st.floats(0.01, 0.99), st.floats(0.01, 0.99))


@given(signals)
def test_the_ddpm_step_draws_from_the_posterior_of_ho_et_al(pair):
    earlier, alpha = pair
    gamma = earlier * alpha
    x_t = gamma**0.5 * X0 + (1 - gamma) ** 0.5 * NOISE
    mean = (earlier**0.5 * (1 - alpha) * X0 + alpha**0.5 * (1 - earlier) * x_t) / (1 - gamma)
    deviation = ((1 - earlier) / (1 - gamma) * (1 - alpha)) ** 0.5
    np.testing.assert_allclose(reverse_step(x_t, X0, gamma, earlier, FRESH, 1.0), mean + deviation * FRESH, atol=1e-4)


@given(signals)
def test_the_ddim_step_keeps_the_noise_and_changes_its_share(pair):
    earlier, gamma = pair[0], pair[0] * pair[1]
    x_t, expected = (share**0.5 * X0 + (1 - share) ** 0.5 * NOISE for share in (gamma, earlier))
    np.testing.assert_allclose(reverse_step(x_t, X0, gamma, earlier, FRESH, 0.0), expected, atol=1e-4)


@given(signals)
def test_noising_afresh_forgets_the_present_vector(pair):
    earlier, gamma = pair[0], pair[0] * pair[1]
    expected = earlier**0.5 * X0 + (1 - earlier) ** 0.5 * FRESH
    np.testing.assert_allclose(reverse_step(NOISE, X0, gamma, earlier, FRESH, None), expected, atol=1e-4)


@given(st.floats(0.001, 0.99))
def test_a_words_likelihood_is_its_gaussian_density(gamma):
    densities = stats.norm.logpdf(X0, gamma**0.5 * VECTORS, (1 - gamma) ** 0.5).sum(-1)
    evidence = np.asarray(log_likelihood(X0[None, None], gamma, VECTORS))[0, 0]
    np.testing.assert_allclose(evidence - evidence[0], densities - densities[0], atol=1e-3, rtol=1e-4)


def decode(logits, rows, block_repeats=False, **options):
    keys, signal = jax.random.split(jax.random.key(0), rows), jnp.asarray(gammas("linear", 100))
    rules = Rules(bos=0, eos=1, max_tokens=len(logits), never=(0,), block_repeats=block_repeats)

    def chain(keys):
        return reverse_chain(lambda x_t, t: logits[None], jnp.asarray(VECTORS), signal, keys, rules, **options)

    return np.asarray(jax.jit(chain)(keys).tokens)[:, 0]


@pytest.mark.parametrize(("eta", "nearest", "steps"), [(1.0, True, 10), (0.0, False, 1000), (None, True, 10)])
def test_a_certain_model_gets_its_sentence_cut_after_the_end_token(eta, nearest, steps):
    logits = 50 * np.eye(6)[[4, 2, 1, 5]] + 99 * np.eye(6)[[1, 0, 0, 0]]
    assert decode(logits, 3, steps=steps, eta=eta, nearest=nearest, temperature=1.0).tolist() == [[4, 2, 1, PAD]] * 3


@pytest.mark.parametrize(("eta", "nearest"), [(None, True), (1.0, False)])
def test_a_repeated_pair_gives_way_to_the_next_likeliest_word_only_if_blocked(eta, nearest):
    logits = 900 * np.eye(6)[[2, 3, 2, 3, 2, 3, 1]] + 600 * np.eye(6)[[5, 5, 5, 4, 5, 5, 5]]
    options = {"steps": 10, "eta": eta, "nearest": nearest, "temperature": 1.0}
    assert decode(logits, 2, **options).tolist() == [[2, 3, 2, 3, 2, 3, 1]] * 2
    assert decode(logits, 2, block_repeats=True, **options).tolist() == [[2, 3, 2, 4, 2, 5, 1]] * 2


@pytest.mark.parametrize("eta", [0.0, 1.0])
def test_the_chain_samples_the_distribution_that_an_exact_denoiser_implies(eta):
    shares = np.array([0, 0, 0.5, 0.3, 0.15, 0.05])
    words = decode(np.log(shares + 1e-30)[None], 3000, steps=100, eta=eta, nearest=False, temperature=1.0)
    np.testing.assert_allclose(np.bincount(words[:, 0], minlength=6) / len(words), shares, atol=0.03)


@given(st.sampled_from(typing.get_args(Schedule)), st.integers(1, 1000))
def test_every_schedule_falls_from_one_to_almost_nothing(schedule, steps):
    signal = gammas(schedule, steps)
    assert len(signal) == steps + 1
    assert signal[0] == 1
    assert 0 < signal[-1] < 0.001
    assert (np.diff(signal) < 0).all()


def test_schedules_have_their_published_shapes():
    assert np.ptp(np.diff(-np.log(gammas("linear", 100).astype(float)), 2)) < 1e-5
    assert gammas("cosine", 6)[[2, 3, 4]] == pytest.approx([0.75, 0.5, 0.25], abs=1e-3)
    assert gammas("sqrt", 100)[[1, 25, 81]] == pytest.approx([0.9, 0.5, 0.1], abs=1e-3)


def test_noised_vectors_have_the_mean_and_variance_of_each_rows_time():
    x0, gamma = np.full((3, 200, 200), 2, np.float32), np.array([1, 0.64, 0], np.float32)
    x_t = np.asarray(jax.jit(add_noise)(x0, gamma, jax.random.key(0)))
    assert x_t.mean((1, 2)) == pytest.approx([2, 1.6, 0], abs=0.02)
    assert x_t.std((1, 2)) == pytest.approx([0, 0.6, 1], abs=0.02)

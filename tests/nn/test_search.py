"""The samplers, on a fake model whose logits depend on the row and on every token so far."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from exrec_jax.data.batching.tokenizers import PAD
from exrec_jax.nn import search
from exrec_jax.nn.search import guided

BOS, EOS, SIZE, LENGTH, STATES, ROWS = 0, 1, 5, 4, 101, 20
RULES = search.Rules(BOS, EOS, LENGTH, never=(BOS,))
TABLES = np.random.default_rng(0).normal(0, 1.5, (ROWS, STATES, SIZE)).astype(np.float32)
START = jnp.zeros(ROWS, jnp.int32)


def step(tables, state, token):
    state = (state * SIZE + token) % STATES
    return tables[jnp.arange(len(state)), state], state


def next_word(table, text):
    state = 0
    for token in text:
        state = (state * SIZE + token) % STATES
    return log_softmax(table[state].astype(float))


def log_probability(table, text):
    return sum(next_word(table, text[:place])[token] for place, token in enumerate(text))


def allowed(text):
    return [token for token in range(SIZE) if token != BOS and (text or token != EOS)]


def unpadded(tokens):
    text = tuple(itertools.takewhile(lambda token: token != PAD, tokens.tolist()))
    assert set(tokens[len(text) :].tolist()) <= {PAD}
    return text


def plain_beam(table, width):
    beams = [()]
    for _ in range(LENGTH):
        grown = [text for text in beams if EOS in text]
        grown += [(*text, token) for text in beams if EOS not in text for token in allowed(text)]
        beams = sorted(grown, key=lambda text: -log_probability(table, text))[:width]
    return beams


def assert_written(candidates, expected):
    for table, tokens, scores, texts in zip(TABLES, *jax.device_get(candidates), expected, strict=True):
        assert list(map(unpadded, tokens[: len(texts)])) == texts
        means = [log_probability(table, text) / len(text) for text in texts]
        np.testing.assert_allclose(scores[: len(texts)], means, atol=1e-5)


def run(sampler, *arguments, tables=TABLES):
    return jax.jit(lambda tables: sampler(step, tables, START, *arguments))(tables)


def test_greedy_takes_the_likeliest_allowed_word():
    assert_written(run(search.greedy, ROWS, RULES), [plain_beam(table, 1) for table in TABLES])


def test_a_narrow_beam_equals_a_plain_implementation():
    assert_written(run(search.beam, ROWS, RULES, 3), [plain_beam(table, 3) for table in TABLES])


def test_a_beam_with_room_for_every_text_equals_exhaustive_search():
    words = range(2, SIZE)
    texts = [(*text, EOS) for length in range(1, LENGTH) for text in itertools.product(words, repeat=length)]
    texts += itertools.product(words, repeat=LENGTH)
    ranked = [sorted(texts, key=lambda text: -log_probability(table, text))[:10] for table in TABLES]
    assert_written(run(search.beam, ROWS, RULES, len(texts)), ranked)


def test_sampling_follows_the_tempered_distribution_of_the_top_words():
    keys = jax.random.split(jax.random.key(0), ROWS)
    tokens = np.asarray(run(search.sample, keys, RULES, 2000, 2.0, 2).tokens)
    for table, drawn in zip(TABLES, tokens, strict=True):
        text = ()
        # The second word too, since a key used twice would tie it to the first.
        for place in range(2):
            logits = next_word(table, text)
            top = sorted(allowed(text), key=lambda token: -logits[token])[:2]
            expected = np.zeros(SIZE)
            expected[top] = softmax(logits[top] / 2.0)
            np.testing.assert_allclose(np.bincount(drawn[:, place], minlength=SIZE) / len(drawn), expected, atol=0.06)
            text, drawn = (top[0],), drawn[drawn[:, 0] == top[0]]


def test_a_rows_samples_depend_on_its_key_and_not_on_its_place():
    keys = jax.random.split(jax.random.key(0), ROWS)
    draw = jax.jit(lambda tables, keys: search.sample(step, tables, START, keys, RULES, 3, 1.0, 40).tokens)
    np.testing.assert_array_equal(draw(TABLES[::-1], keys[::-1])[::-1], draw(TABLES, keys))
    assert not np.array_equal(draw(TABLES, keys[::-1]), draw(TABLES, keys))


@pytest.mark.parametrize("block", [False, True])
def test_repeated_bigrams_are_blocked_on_request(block):
    rules = search.Rules(BOS, EOS, 10, never=(BOS,), block_repeats=block)
    reluctant_to_end = TABLES - 20 * (np.arange(SIZE) == EOS).astype(np.float32)
    texts = np.asarray(run(search.beam, ROWS, rules, 2, tables=reluctant_to_end).tokens).reshape(-1, 10)
    bigrams = [list(itertools.pairwise(unpadded(tokens))) for tokens in texts]
    assert all(len(set(pairs)) == len(pairs) for pairs in bigrams) == block


def test_decoding_stops_once_every_row_has_ended():
    calls = []

    def counted(tables, state, token):
        jax.debug.callback(lambda: calls.append(1))
        return step(tables, state, token)

    eager_to_end = jnp.asarray(TABLES + 20 * (np.arange(SIZE) == EOS))
    jax.block_until_ready(search.greedy(counted, eager_to_end, START, ROWS, RULES))
    jax.effects_barrier()
    assert len(calls) == 2


@pytest.mark.parametrize("size", [1, 127, 128, 129, 256, 1000])
def test_the_likeliest_word_is_the_first_maximum(size):
    ties = np.random.default_rng(size).integers(-300, 0, (50, size))
    logits = np.concatenate([ties, np.eye(size), np.full((1, size), -np.inf)], dtype=np.float32)
    np.testing.assert_array_equal(jax.jit(search.argmax)(logits), logits.argmax(-1))


def test_a_plausible_word_gains_by_its_ratio_to_anyones_and_a_rare_one_does_not():
    own, anyones = np.array([[0.5, 0.4, 0.09, 0.01]]), np.array([[0.7, 0.2, 0.0999, 0.0001]])
    step = guided(lambda memory, carry, token: (np.log(memory) + 3, carry + 1), 0.5)
    logits, carry = step((own, anyones), (0, 10), None)
    expected = own * np.append((own / anyones)[0, :3] ** 0.5, 1)
    np.testing.assert_allclose(jax.nn.softmax(logits), expected / expected.sum(), rtol=1e-5)
    assert carry == (1, 11)

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from exrec_jax.data.batching.history import MAX_CANDIDATES, UNKNOWN, History
from exrec_jax.data.batching.persona import LexicalEmbedder, PersonaStore
from exrec_jax.data.batching.tokenizers import PAD
from exrec_jax.data.corpus.format import SCHEMA

KEPT = 3
pairs = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=40)


def history_of(pairs, texts=None):
    rest = {"rating": 3.0, "feature": "", "opinion": ""}
    texts = texts or [""] * len(pairs)
    rows = [{"user": f"u{u}", "item": f"i{i}", "text": t, **rest} for (u, i), t in zip(pairs, texts, strict=True)]
    return History(pa.Table.from_pylist(rows, SCHEMA))


def vectors_for(rows, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, 8)).astype(np.float16)


def assert_nearest(chosen, candidates, vectors, query):
    """Compares similarities, since equal ones may come in any order."""
    found = chosen[chosen != PAD]
    assert len(set(found)) == len(found)
    assert set(found) <= set(np.flatnonzero(candidates))
    similarity = vectors.astype(float) @ query
    np.testing.assert_allclose(similarity[found], np.sort(similarity[candidates])[::-1][:KEPT], atol=1e-3)


@given(pairs, st.booleans())
def test_retrieval_equals_brute_force(pairs, training):
    history, vectors, rows = history_of(pairs), vectors_for(len(pairs)), np.arange(len(pairs))
    users, items = history.users.of_row, history.items.of_row
    chosen = PersonaStore(history, vectors, KEPT).retrieve(users, items, own_rows=rows if training else None)
    for row, (user, item) in enumerate(pairs):
        by_user, of_item = ((np.array(pairs) == (user, item)) & ~(training & (rows == row))[:, None]).T
        assert_nearest(chosen[row, :KEPT], by_user, vectors, vectors[of_item].sum(0, dtype=float))
        assert_nearest(chosen[row, KEPT:], of_item, vectors, vectors[by_user].sum(0, dtype=float))


@given(pairs, st.data())
def test_a_rows_own_sentence_has_no_effect_on_what_it_is_given(pairs, data):
    history, vectors, row = history_of(pairs), vectors_for(len(pairs)), data.draw(st.integers(0, len(pairs) - 1))
    rewritten, own = vectors.copy(), np.array([row])
    rewritten[row] = vectors_for(1, seed=1)
    first, second = (
        PersonaStore(history, each, KEPT).retrieve(history.users.of_row[own], history.items.of_row[own], own_rows=own)
        for each in (vectors, rewritten)
    )
    np.testing.assert_array_equal(first, second)
    assert row not in first


@given(pairs)
def test_the_oracle_ranks_by_the_rows_sentence_but_never_returns_it(pairs):
    history, vectors, rows = history_of(pairs), vectors_for(len(pairs)), np.arange(len(pairs))
    users, items = history.users.of_row, history.items.of_row
    store = PersonaStore(history, vectors, KEPT)
    chosen = store.retrieve(users, items, own_rows=rows, queries=vectors, query_of_row=rows)
    for row in rows:
        assert_nearest(chosen[row, :KEPT], (users == users[row]) & (rows != row), vectors, vectors[row])
        assert_nearest(chosen[row, KEPT:], (items == items[row]) & (rows != row), vectors, vectors[row])


def test_an_unseen_user_gets_nobodys_persona():
    store = PersonaStore(history_of([(0, 0), (1, 0)]), vectors_for(2), KEPT)
    (chosen,) = store.retrieve(np.array([UNKNOWN]), np.array([1])).tolist()
    assert chosen[:KEPT] == [PAD] * KEPT
    assert sorted(chosen[KEPT:]) == [PAD, 0, 1]


def test_a_prolific_users_candidates_are_capped_and_spread_over_their_reviews():
    candidates = history_of([(0, 0)] * 5000).users.rows(1)
    assert len(set(candidates)) == MAX_CANDIDATES
    assert np.histogram(candidates, 4, (0, 5000))[0].min() > 100


def test_lexical_vectors_are_nearer_for_sentences_that_share_words():
    texts = ["the pool was warm", "a warm pool", "the staff was rude"]
    vectors = LexicalEmbedder(history_of([(0, 0)] * 3, texts))([*texts, "unheard"]).astype(float)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), [1, 1, 1, 0], atol=1e-2)
    assert vectors[1] @ vectors[0] > vectors[1] @ vectors[2] + 0.2


def test_a_text_without_words_gets_a_zero_vector_and_no_texts_get_none():
    embed = LexicalEmbedder(history_of([(0, 0)], [""]))
    np.testing.assert_array_equal(embed(["", " "]), np.zeros((2, embed.WIDTH)))
    assert embed([]).shape == (0, embed.WIDTH)

import collections

import numpy as np
import pytest

from exrec_jax.data.batching import persona
from exrec_jax.data.batching.history import History
from exrec_jax.data.corpus.synthetic import Shape, make_corpus

SHAPE = Shape(users=60, items=40, rows=5000, words=300, busiest_user=1000)


def test_a_synthetic_corpus_has_the_shape_asked_for():
    corpus = make_corpus(SHAPE)
    train = corpus.splits["train"].to_pydict()
    texts = [text.split() for text in train["text"]]
    assert collections.Counter(train["user"]).most_common(1)[0][1] == SHAPE.busiest_user
    assert (len(set(train["user"])), len(set(train["item"])), len(set().union(*texts))) == (61, 40, 300)
    assert np.mean([len(text) for text in texts]) == pytest.approx(10.5, abs=0.2)
    assert corpus.digest == make_corpus(SHAPE).digest


@pytest.mark.parametrize("cache", ["folder", "file/unusable"])
def test_vectors_too_many_to_hold_give_the_same_personas(tmp_path, monkeypatch, cache):
    history = History(make_corpus(SHAPE).splits["train"])
    embed, pairs = persona.LexicalEmbedder(history), (history.users.of_row, history.items.of_row)
    expected = persona.PersonaStore(history, persona.embed_history(history, embed), 5).retrieve(*pairs)
    (tmp_path / "file").touch()
    monkeypatch.setenv("EXREC_CACHE", str(tmp_path / cache))
    monkeypatch.setattr(persona, "_MOST_BYTES_HELD", 0)
    vectors = persona.embed_history(history, embed)
    assert vectors.flags.owndata == (cache != "folder")
    store = persona.PersonaStore(history, vectors, 5)
    for _ in range(2):
        np.testing.assert_array_equal(store.retrieve(*pairs), expected)

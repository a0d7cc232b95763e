import pyarrow as pa

from exrec_jax.grounding.fluency import oddness


def odd(sentences, reviews):
    return oddness(pa.chunked_array([sentences], pa.string()), pa.chunked_array([reviews], pa.string())).tolist()


def test_only_a_lone_pair_of_common_words_is_odd():
    slip, rare, usual = "The lid the tight.", "Brushed copper.", "The lid is tight."
    scores = odd([slip, rare, usual], [usual] * 100 + [slip, rare])
    words = 5 * 101 + 3
    assert scores == [102 * 101 / words, 1 * 102 / words, 0]


def test_no_sentences_have_no_scores():
    assert odd([], [""]) == []

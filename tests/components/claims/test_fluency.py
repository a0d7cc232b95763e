import pyarrow as pa

from exrec_jax.components.claims.fluency import Usage


def column(texts):
    return pa.chunked_array([texts], pa.string())


def odd(sentences, reviews):
    return Usage(column(reviews)).oddness(column(sentences)).tolist()


def test_a_rare_word_one_keystroke_from_a_common_one_is_misspelt():
    rare = ["Good stings.", "Good stirngs.", "Good string.", "Good springs."]
    usage = Usage(column(["Good strings."] * 101 + rare))
    assert usage.misspelt(column([*rare, "Good strings."])).tolist() == [True, True, False, False, False]


def test_only_a_lone_pair_of_common_words_is_odd():
    slip, rare, usual = "The lid the tight.", "Brushed copper.", "The lid is tight."
    scores = odd([slip, rare, usual], [usual] * 100 + [slip, rare])
    words = 5 * 101 + 3
    assert scores == [102 * 101 / words, 1 * 102 / words, 0]


def test_no_sentences_have_no_scores():
    assert odd([], [""]) == []

import gzip
import json
import math
import statistics

import pytest
from etils import epath
from hypothesis import given
from hypothesis import strategies as st

from exrec_jax.evaluation.metrics.floors import floor_answers, unigram_perplexity
from exrec_jax.evaluation.metrics.inputs import Background
from exrec_jax.evaluation.results import write_results
from tests.evaluation.metrics.corpora import corpus_of, hotel_corpus
from tests.reporting.made_runs import prediction_rows

SENTENCE = st.lists(st.sampled_from("abcdef"), max_size=6).map(" ".join)
REVIEWS = st.lists(st.tuples(st.sampled_from("uv"), st.sampled_from("ij"), SENTENCE), min_size=1, max_size=12)


def overlap(text, others):
    words = set(text.split())
    scores = [2 * len(words & set(other.split())) / max(len(words) + len(set(other.split())), 1) for other in others]
    return statistics.mean(scores or [0])


@given(REVIEWS)
def test_constant_and_consensus_equal_a_search_over_all_pairs(reviews):
    corpus = corpus_of([(user, item, 3.0, text, "") for user, item, text in reviews])
    user, item, _ = reviews[0]
    (answer,) = floor_answers(Background(corpus), [user], [item])
    typical, merit = {}, {}
    for at, (_, its_item, text) in enumerate(reviews):
        others = reviews[:at] + reviews[at + 1 :]
        typical[text] = overlap(text, [row[2] for row in others])
        if its_item == item:
            merit[text] = typical[text] + overlap(text, [row[2] for row in others if row[1] == item])
            merit[text] += overlap(text, [row[2] for row in reviews if row[0] == user])
    assert typical[answer["constant"]] == pytest.approx(max(typical.values()))
    assert merit[answer["consensus"]] == pytest.approx(max(merit.values()))
    assert answer["random"] in merit


def test_unseen_users_and_items_get_the_constant_and_the_mean():
    corpus = hotel_corpus()
    stranger, new_user = floor_answers(Background(corpus), ["nobody", "nobody"], ["nothing", "i4"])
    assert stranger["random"] == stranger["consensus"] == stranger["constant"]
    assert stranger["biases"] == pytest.approx(statistics.mean(corpus.splits["train"]["rating"].to_pylist()))
    assert new_user["biases"] > 4.3


def test_floors_read_nothing_of_the_test_rows():
    corpus, pairs = hotel_corpus(), (["u1", "u2"], ["i1", "i2"])
    junk = hotel_corpus()
    junk.splits["test"] = corpus_of([], test=[("u1", "i1", 2.0, "junk junk", "junk")]).splits["test"]
    assert floor_answers(Background(corpus), *pairs) == floor_answers(Background(junk), *pairs)


def test_unigram_perplexity_counts_the_end_token_and_unknown_words():
    # With one added to each: a 3, b 2, the end token 3 and <unk> 1, out of 9.
    background = Background(corpus_of([("u", "i", 3.0, text, "") for text in ("a b", "a")]))
    assert unigram_perplexity(background, ["a z"]) == pytest.approx(math.prod([3 / 9, 1 / 9, 3 / 9]) ** (-1 / 3))


@pytest.mark.parametrize(
    ("name", "constant", "consensus_rouge", "biases_rmse"),
    [
        ("films", {"bleu1": 14.28, "rouge1_f": 16.97, "fmr": 0.077, "support": 0, "rmse": 0.962}, 13.36, 0.716),
        ("instruments", {"bleu1": 16.81, "rouge1_f": 19.21, "fmr": 0.071, "support": 0.2, "rmse": 0.779}, 14.43, 0.765),
    ],
)
def test_floors_agree_with_an_independent_program(shared_data, tmp_path, name, constant, consensus_rouge, biases_rmse):
    with gzip.open(shared_data / "bench" / f"{name}.jsonl.gz") as file:
        rows = list(map(json.loads, file))
    columns = ("user", "item", "rating", "text", "feature")
    corpus = corpus_of(
        *(
            [[row[key] for key in columns] for row in rows if row["split"] == split]
            for split in ("train", "validation", "test")
        )
    )
    options = {"sees": [], "protocol": "peter", "max_words": 15, "model_scores": {}}
    floors = write_results(epath.Path(tmp_path), prediction_rows(corpus), corpus, "test", **options)["floors"]
    assert {key: floors["constant"][key] for key in constant} == pytest.approx(constant, abs=0.005)
    assert floors["consensus"]["rouge1_f"] == pytest.approx(consensus_rouge, abs=0.2)
    assert floors["random"]["support"] >= 0.99
    assert floors["biases"]["rmse"] == pytest.approx(biases_rmse, abs=0.005)

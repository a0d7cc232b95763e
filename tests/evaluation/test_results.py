import collections
import json

import pytest
from etils import epath

from exrec_jax.evaluation.results import reviews_hash, write_results
from exrec_jax.reporting.terminal import format_scores
from tests.evaluation.metrics.corpora import corpus_of, hotel_corpus
from tests.reporting.made_runs import prediction_rows


def write(folder, corpus, rows, **model_scores):
    options = {"sees": ["feature"], "protocol": "peter", "max_words": 15}
    return write_results(epath.Path(folder), rows, corpus, "test", model_scores=model_scores, **options)


def test_the_folder_holds_the_rows_in_order_with_their_users_histories(tmp_path):
    corpus = hotel_corpus()
    rows = prediction_rows(corpus)
    result = write(tmp_path, corpus, rows, text_ppl=7.0)
    lengths = collections.Counter(corpus.splits["train"]["user"].to_pylist())
    written = list(map(json.loads, (tmp_path / "predictions.jsonl").read_text().splitlines()))
    assert written == [row | {"history": lengths[row["user"]]} for row in rows]
    assert json.loads((tmp_path / "scores.json").read_text()) == result
    assert all(part in format_scores(result) for part in ("protocol peter", "saw feature", "Consensus", "7.0"))


@pytest.mark.parametrize("predicted", [None, float("nan")])
def test_a_model_without_usable_numbers_still_gives_valid_json(tmp_path, predicted):
    corpus = corpus_of([("u", "i", 4.0, "fine", "")], test=[("new", "unseen", 4.0, "good", "")])
    rows = [row | {"predicted_rating": predicted} for row in prediction_rows(corpus)]
    result = write(tmp_path, corpus, rows, text_ppl=float("inf"))
    assert {"rmse", "text_ppl", "support", "fmr"} <= result["unavailable"].keys()
    for name in ("scores.json", "predictions.jsonl", "floors.jsonl"):
        json.loads((tmp_path / name).read_text(), parse_constant=pytest.fail)


def test_the_hash_of_reviews_ignores_the_split_and_nothing_else():
    first, second = hotel_corpus(split_index=1), hotel_corpus(split_index=2)
    assert first.digest != second.digest
    assert reviews_hash(first) == reviews_hash(second) != reviews_hash(hotel_corpus(seed=1))
    row, other = ("u", "i", 4.0, "fine", ""), ("u", "i", 5.0, "fine", "")
    assert reviews_hash(corpus_of([row, row])) != reviews_hash(corpus_of([other, other]))

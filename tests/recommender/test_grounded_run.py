import csv
import json
import logging

import pyarrow as pa

import exrec_jax
from exrec_jax.components.claims.reader import BASE
from exrec_jax.data.corpus.format import Corpus, write_corpus
from tests import tiny
from tests.components.claims import shops
from tests.nn.pretrained.test_pretrained import require


def test_a_sparse_export_trains_with_no_option_and_keywords_match_by_meaning(tmp_path):
    require(BASE, "grounding.encoder")
    charge = "It is great that it holds its charge for a whole week."
    rows = [*shops.KETTLES, ("gus", "kettle", 5, charge)]
    with open(tmp_path / "reviews.csv", "w", newline="") as file:
        csv.writer(file).writerows([("user", "item", "rating", "text"), *rows])
    exrec_jax.train_model("small_grounded", data=tmp_path / "reviews.csv", workdir=tmp_path / "run")
    shop = exrec_jax.load(tmp_path / "run")
    assert shop.explain("ann", "kettle", keywords=["charging"]).display == charge
    assert shop.explain("ann", "kettle", keywords=["colour"]).declined == "no_support"


def test_held_out_reviews_answer_requests_but_are_not_scored_from(tmp_path):
    corpus, junk = tiny.corpus(), "the sauna was wonderful with scented steam"
    test = corpus.splits["test"]
    test = test.set_column(test.column_names.index("text"), "text", pa.array([junk] * len(test)))
    test = test.set_column(test.column_names.index("rating"), "rating", pa.array([5.0] * len(test)))
    predictions = []
    for name, splits in {"plain": corpus.splits, "junk": corpus.splits | {"test": test}}.items():
        write_corpus(Corpus(splits, corpus.info), tmp_path / name)
        exrec_jax.train_model("small_grounded", data=tmp_path / name, workdir=tmp_path / f"{name}-run")
        lines = (tmp_path / f"{name}-run/eval/test/predictions.jsonl").read_text().splitlines()
        predictions.append([(row["display"], row["predicted_rating"]) for row in map(json.loads, lines)])
    assert predictions[0] == predictions[1]
    answer = exrec_jax.load(tmp_path / "junk-run").explain("new", test["item"][0].as_py(), keywords=["sauna"])
    assert answer.text == junk


def test_a_sweeps_training_keys_are_accepted_and_named_once(tiny_corpus, tmp_path, caplog):
    settings = {"decode.sampler": "beam", "train.max_epochs": 1}
    with caplog.at_level(logging.WARNING):
        exrec_jax.train_model("small_grounded", data=tiny_corpus, workdir=tmp_path, settings=settings)
    [warning] = [message for message in caplog.messages if "no effect" in message]
    assert all(key in warning for key in settings)

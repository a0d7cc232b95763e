"""`answered`, `entailed` and `fit`, with judges simple enough that each right value can be worked out by hand."""

import dataclasses
import json
import re
import zlib

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import exrec_jax
from exrec_jax import InputError, compare
from exrec_jax.data.corpus.format import write_corpus
from exrec_jax.data.corpus.reviews import REVIEW_SCHEMA, ReviewFile
from exrec_jax.evaluation import judges as pretrained
from exrec_jax.evaluation.metrics import meaning
from exrec_jax.evaluation.metrics.meaning import ENTAILMENT_JUDGE, Judges
from exrec_jax.nn.pretrained.encoders import CHECKER
from exrec_jax.reporting.page import render_page
from exrec_jax.reporting.systems import open_systems
from exrec_jax.reporting.terminal import format_scores
from exrec_jax.score import main as score_command
from tests.evaluation.metrics.corpora import corpus_of, hotel_corpus
from tests.reporting.made_runs import make_run, prediction_rows


def words(text):
    return set(re.findall(r"\w+", text.lower()))


def embed(texts):
    vectors = np.zeros((len(texts), 997))
    for vector, text in zip(vectors, texts, strict=True):
        vector[[zlib.crc32(word.encode()) % 997 for word in words(text)]] = 1
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)


def entail(premises, hypotheses):
    return np.array([words(h) <= words(p) for p, h in zip(premises, hypotheses, strict=True)], float)


JUDGES = Judges(embed, embed, embed, entail)
BOTH = {"extras": ["entailed", "fit"], "judges": JUDGES}


def read(run, name):
    text = (run / "eval" / "test" / name).read_text()
    return json.loads(text) if name.endswith(".json") else list(map(json.loads, text.splitlines()))


@pytest.fixture
def shop():
    """The whole reviews say more than the splits' sentences."""
    reviews = [
        ("ann", "amp", 5.0, "Warm tone. Loud enough for gigs!", 0.0, "train"),
        ("ann", "cable", 4.0, "Sturdy plugs.", 0.0, "train"),
        ("bob", "amp", 4.0, "Nice. Warm tone here. Heavy though.", 0.0, "test"),
        ("bob", "cable", 4.0, "Nice. Sturdy plugs and no hum.", 0.0, "test"),
    ]
    whole = pa.Table.from_pylist([dict(zip(REVIEW_SCHEMA.names, row, strict=True)) for row in reviews], REVIEW_SCHEMA)
    train = [("ann", "amp", 5.0, "warm tone", "tone"), ("ann", "cable", 4.0, "sturdy plugs", "plugs")]
    test = [("bob", "amp", 4.0, "nice", ""), ("bob", "cable", 4.0, "nice", "")]
    return dataclasses.replace(corpus_of(train, test=test), whole=ReviewFile.of([whole]))


def answering(corpus, *answers):
    return [row | answer for row, answer in zip(prediction_rows(corpus), answers, strict=True)]


def test_an_output_follows_from_its_own_items_sentences_singly_or_together():
    sentences = {"amp": ["warm tone", "loud speaker", "heavy"], "cable": ["no hum"]}
    outputs = ["warm tone", "warm and loud", "loud tone", "no hum", " ", "warm tone"]
    values = meaning.entailed(outputs, ["amp"] * 5 + ["unreviewed"], sentences, embed, entail)
    np.testing.assert_array_equal(values, [1, 0, 1, 0, np.nan, 0])


def test_the_one_sentence_that_backs_an_output_is_found_among_thousands():
    sentences = {"amp": [f"the amp is good {number}" for number in range(3000)] + ["the reverb is good"]}
    asked = []
    values = meaning.entailed(["the reverb is good"], ["amp"], sentences, lambda t: asked.extend(t) or embed(t), entail)
    assert values.tolist() == [1] and len(asked) < 100


def test_fit_reads_six_sentences_and_sets_a_review_only_against_other_items():
    reviews = ["Warm tone.", "Dull. " * 6 + "No hum.", "No hum at all.", "Warm tone."]
    values = meaning.fit(["warm tone", "no hum", "", "warm tone"], ["amp", "cable", "pedal", "amp"], reviews, embed)
    # The cable's review is cut before its "No hum", so it ties with both of the amp's and loses to the pedal's.
    np.testing.assert_allclose(values, [1, 1 / 3, np.nan, 1])


@given(st.lists(st.text("abc .", max_size=12), min_size=2, max_size=8))
def test_a_constant_sentence_fits_by_chance(reviews):
    items = list(map(str, range(len(reviews))))
    assert meaning.fit(["a b"] * len(reviews), items, reviews, embed).mean() == pytest.approx(0.5)


def test_the_central_sentence_is_the_one_most_like_the_others():
    sentences = {"amp": ["warm reverb", "warm tone loud", "tone knob", "loud hum"], "new": []}
    assert meaning.central_sentences(sentences, embed) == {"amp": "warm tone loud"}


def test_the_judge_is_not_the_checker():
    assert ENTAILMENT_JUDGE != CHECKER


def test_premises_are_whole_training_reviews_and_never_held_out_ones(shop, tmp_path):
    rows = answering(shop, {"explanation": "loud enough for gigs"}, {"explanation": "no hum"})
    run = make_run(tmp_path, corpus=shop, rows=rows, **BOTH)
    assert [(row["entailed"], row["fit"]) for row in read(run, "predictions.jsonl")] == [(1, 0.5), (0, 1)]
    assert all("hum" not in answer["central"] for answer in read(run, "floors.jsonl"))
    result = read(run, "scores.json")
    assert result["judged"]["entailed"] == {"judge": ENTAILMENT_JUDGE, "sample": 2, "rows": 2}
    assert result["floors"]["random"]["entailed"] == result["floors"]["central"]["entailed"] == 1


def test_the_judges_read_what_was_shown_and_leave_out_what_was_declined(shop, tmp_path):
    shown = {"explanation": "unk tone", "display": "Warm tone."}
    rows = answering(shop, shown, {"explanation": "", "display": "", "declined": "no_support"})
    result = read(make_run(tmp_path, corpus=shop, rows=rows, **BOTH), "scores.json")
    assert [result["scores"][name] for name in ("answered", "entailed", "fit")] == [0.5, 1, 1]
    assert result["judged"]["fit"]["rows"] == 1
    assert result["floors"]["random"]["answered"] == 1


@pytest.mark.parametrize("protocol", ["peter", "standard"])
def test_a_declined_row_scores_nothing_in_overlap(protocol):
    scores = exrec_jax.score(["warm tone", "no hum"], ["warm tone", ""], protocol=protocol)
    assert (scores["answered"], scores["rouge1_f"], scores["rougel_p"]) == (0.5, 50, 50)


def test_when_every_row_is_declined_there_is_nothing_to_judge(shop, tmp_path):
    rows = answering(shop, *[{"explanation": "", "declined": "no_reviews"}] * 2)
    result = read(make_run(tmp_path, corpus=shop, rows=rows, **BOTH), "scores.json")
    assert result["scores"]["answered"] == result["scores"]["bleu1"] == result["scores"]["lift"] == 0
    assert "declined" in result["unavailable"]["entailed"] and "declined" in result["unavailable"]["fit"]


def test_an_empty_split_has_no_scores_and_says_why(tmp_path, capsys):
    run = make_run(tmp_path, corpus=corpus_of([("u", "i", 4.0, "fine", "")]), **BOTH)
    result = read(run, "scores.json")
    assert result["scores"] == {} and "the test split has no rows" in " ".join(format_scores(result).split())
    assert compare.main([str(run)]) == 0
    assert "0 test rows" in capsys.readouterr().out


def test_a_judge_that_cannot_be_had_costs_no_other_score(shop, tmp_path):
    def offline(*texts):
        raise InputError("download the model")

    judges = dataclasses.replace(JUDGES, entail=offline)
    result = read(make_run(tmp_path, corpus=shop, extras=BOTH["extras"], judges=judges), "scores.json")
    assert result["unavailable"]["entailed"] == "download the model"
    assert "fit" in result["scores"] and "fit" in result["floors"]["central"]


def test_all_systems_share_one_sample_and_no_pair_is_judged_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(meaning, "MOST_ROWS", 30)
    pairs = []
    judges = dataclasses.replace(JUDGES, entail=lambda p, h: pairs.extend(zip(p, h, strict=True)) or entail(p, h))
    first = make_run(tmp_path / "first", extras=["entailed"], judges=judges)
    assert len(pairs) == len(set(pairs)) > 0
    second = make_run(tmp_path / "second", seed=1, **BOTH)
    judged = [["entailed" in row for row in read(run, "predictions.jsonl")] for run in (first, second)]
    assert judged[0] == judged[1] and sum(judged[0]) == 30


def test_tables_show_the_judged_metrics_with_their_floors_and_intervals(tmp_path, capsys):
    runs = [str(make_run(tmp_path / "judged", **BOTH)), str(make_run(tmp_path / "plain", skill=0.9))]
    assert "eval.extras=entailed,fit" in read(tmp_path / "plain", "scores.json")["unavailable"]["fit"]
    result = read(tmp_path / "judged", "scores.json")
    assert compare.main([*runs, "--metrics", "fit", "--against", "Central item sentence", "--by-history"]) == 0
    gap = result["scores"]["fit"] - result["floors"]["central"]["fit"]
    assert f"{gap:+.3f} (" in capsys.readouterr().out
    page = render_page(open_systems(runs))
    assert all(part in page for part in ("Central item sentence", "not entailed", ENTAILMENT_JUDGE))
    assert all(part in format_scores(result) for part in ("Central", "entailed", "answered", ENTAILMENT_JUDGE))


def test_the_score_command_agrees_with_the_run_and_needs_its_corpus(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(pretrained, "PRETRAINED_JUDGES", JUDGES)
    write_corpus(hotel_corpus(), tmp_path / "corpus")
    run = make_run(tmp_path / "run", **BOTH)
    command = [str(run / "eval" / "test" / "predictions.jsonl"), "--json", "--extra", "entailed", "fit"]
    assert score_command([*command, "--corpus", str(tmp_path / "corpus")]) == 0
    scores, recorded = json.loads(capsys.readouterr().out)["scores"], read(run, "scores.json")["scores"]
    assert (scores["entailed"], scores["fit"]) == (recorded["entailed"], recorded["fit"])
    assert score_command(command) == 0
    assert "--corpus" in json.loads(capsys.readouterr().out)["unavailable"]["fit"]

"""persona.query=planned, with the stand-in reader."""

import csv

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import exrec_jax
from exrec_jax.components.claims.drafts import DraftChecker
from exrec_jax.components.planning import planned_corpus
from exrec_jax.config.loading import load_config
from exrec_jax.data.batching.requests import Request
from exrec_jax.data.corpus.format import Corpus, write_corpus
from exrec_jax.jobs import requirements
from exrec_jax.jobs.evaluation import evaluate_run
from exrec_jax.jobs.update import update_run
from exrec_jax.recommender.generated import Generated
from tests import run_files, tiny
from tests.components.claims import shops
from tests.components.claims.test_checking import literal

PLANNED = {"persona.query": "planned", "grounding.check": False}
COOL, HOLD = "The handle is comfortable and stays cool.", "The handle is very comfortable to hold."


@pytest.fixture(autouse=True)
def without_pretrained_models(monkeypatch, tmp_path):
    monkeypatch.setenv("EXREC_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(requirements, "check_models", lambda *_: None)
    with shops.reading_with():
        yield


def train(corpus, run, changes=None):
    settings = PLANNED | (changes or {})
    return exrec_jax.train_model(tiny.settings("diffusion"), data=corpus, workdir=run, settings=settings)


def of_few_items():
    """Enough reviewers of each item to share their points."""
    corpus = tiny.corpus()
    splits = {
        name: table.set_column(1, "item", pa.array(f"i{row % 3}" for row in range(len(table))))
        for name, table in corpus.splits.items()
    }
    return Corpus(splits, corpus.info)


def rows_from(reviews):
    corpus = planned_corpus(load_config(tiny.settings("diffusion"), PLANNED), shops.data(reviews))
    return {row["text"]: row["sources"] for split in corpus.splits.values() for row in split.to_pylist()}


def test_a_row_rests_on_other_training_reviewers_of_its_item_who_agree_and_is_told_what_it_adds():
    short = ["The cord is too short.", "The cord is far too short."]
    rows = rows_from(
        [
            ("ann", "kettle", 5, f"The handle is comfortable. {HOLD}"),
            ("bob", "kettle", 5, COOL),
            ("ann", "kettle", 5, "The handle is comfortable in steel and oak."),
            ("cat", "kettle", 1, f"The handle is awful. {short[0]}"),
            ("dan", "kettle", 1, short[1]),
            ("eve", "kettle", 5, "The handle is so comfortable.", 0, "test"),
            ("fay", "pan", 5, "The handle is really comfortable."),
            # Nearness is measured from the mean sentence, which these keep away from handles.
            *((f"u{n}", f"i{n}", 5, f"Nice thing{n}.") for n in range(30)),
        ]
    )
    assert rows["the handle is comfortable"] == ["", COOL]
    assert rows["the cord is too short"] == ["", short[1]]
    assert rows["the handle is comfortable in steel and oak"] == ["steel oak:", COOL]
    assert "the handle is really comfortable" not in rows
    assert "the handle is so comfortable" not in rows


def test_reviews_that_share_no_point_are_refused_with_the_cure():
    with pytest.raises(exrec_jax.InputError, match="more reviews of each item"):
        rows_from(shops.KETTLES[-4:])


def test_only_a_planned_sentence_may_go_unchecked():
    with pytest.raises(exrec_jax.InputError, match=r"needs persona\.query='planned'"):
        load_config(tiny.settings("diffusion"), {"grounding.check": False})


def test_the_network_reads_the_chosen_claim_and_its_first_true_sentence_is_shown():
    read, shop = [], shops.explainer().answerer

    def draft(requests, sources):
        read.extend(sources)
        return [["The handle is elegant.", "", "The handle is comfortable.", "The handle stays cool."]] * len(requests)

    requests = [
        Request("fay", "kettle", 5, ("handle",)),
        Request("fay", "whisk"),
        Request("bob", "kettle", 5, ("handle",)),
    ]
    checker = DraftChecker(draft, shop.chooser, shop._judge, literal, planned=True)
    shown, unplanned, _ = checker(requests, [shop._query(request, 5, False) for request in requests])
    assert (shown.sentence, shown.aspect, shown.backers, unplanned) == ("The handle is comfortable.", "handle", 2, None)
    assert list(map(sorted, read)) == [[COOL, HOLD], [COOL]]


def test_junk_in_the_test_rows_changes_no_planned_sentence(tmp_path):
    corpus, long_enough_to_write = of_few_items(), {"train.max_steps": 60, "decode.sampler": "beam"}
    junk = {"text": "the room was wonderful and clean", "feature": "zzz", "opinion": "qqq", "rating": 1.0}
    test = pa.Table.from_pylist([row | junk for row in corpus.splits["test"].to_pylist()], corpus.splits["test"].schema)
    for name, splits in {"plain": corpus.splits, "junk": corpus.splits | {"test": test}}.items():
        write_corpus(Corpus(splits, corpus.info), tmp_path / name)
        assert train(tmp_path / name, tmp_path / f"{name}-run", long_enough_to_write)["sees"] == []
    plain, junked = (
        [row["display"] for row in run_files.predictions(tmp_path / f"{n}-run")] for n in ("plain", "junk")
    )
    assert plain == junked
    assert not all(row["quote"] for row in run_files.predictions(tmp_path / "plain-run"))
    with pytest.raises(exrec_jax.InputError, match="cannot change to or from 'planned'"):
        evaluate_run(tmp_path / "plain-run", "test", {"persona.query": "history", "grounding.check": True})


def test_a_forgotten_review_feeds_no_history_and_no_weights(tmp_path, monkeypatch):
    rows = [
        (row["user"], row["item"], row["rating"], row["text"]) for row in of_few_items().splits["train"].to_pylist()
    ]
    secret = [(name, rows[0][1], 5, f"Wunderbar griff, {name}.") for name in ("zebra", "yak", "gnu")]
    with open(tmp_path / "reviews.csv", "w", newline="") as file:
        csv.writer(file).writerows([("user", "item", "rating", "text"), *rows, *secret, ("z", rows[0][1], 3, "")])
    train(tmp_path / "reviews.csv", tmp_path / "run")
    read, draft = [], Generated.draft
    monkeypatch.setattr(Generated, "draft", lambda *given: read.extend(given[2]) or draft(*given))

    def knows(run):
        read.clear()
        exrec_jax.load(tmp_path / run).explain("new", rows[0][1], 5, ["griff"])
        stored = pq.read_table(tmp_path / run / "assets/history.parquet").to_pylist()
        return "zebra" in repr(read), "zebra" in repr(stored)

    assert not update_run(str(tmp_path / "run"), str(tmp_path / "kept"), forget=["z"])["trained"]
    assert knows("kept") == (True, True)
    assert update_run(str(tmp_path / "kept"), str(tmp_path / "erased"), forget=["zebra"])["trained"]
    assert knows("erased") == (False, False)

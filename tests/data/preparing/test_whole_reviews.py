import json
import math
import random
import shutil

import pytest

from exrec_jax.data.corpus.format import open_corpus
from exrec_jax.data.preparing.preparation import prepare_corpus, read_reviews
from exrec_jax.data.readers.values import with_line_breaks
from exrec_jax.system.errors import InputError

LONG = "I have had it for a year now, and I play it at home on nearly every day of the week."


def plain(table, *names):
    """Rows as tuples, with None for NaN."""
    rows = table.select(names).to_pylist()
    return [tuple(None if cell != cell else cell for cell in row.values()) for row in rows]


def test_every_usable_row_is_kept_once_and_as_written(prepare, reviews, tmp_path, monkeypatch):
    monkeypatch.setattr("exrec_jax.data.preparing.reviews.BATCH_ROWS", 7)
    extra = [
        ("", "B001", 4, "No name, <b>GREAT</b> &amp; cheap"),
        ("u5", "lone", 3, "Only one review of this."),
        ("u6", "B009", 2, ""),
        ("u7", "B009", None, "I gave no stars."),
        ("", "B002", 5, ""),
        ("", "B002", 5, ""),
    ]
    rows = reviews + [dict(zip(reviews[0], row, strict=True)) for row in extra]
    corpus = prepare([*rows, reviews[0], {**reviews[0], "item": ""}])
    assert plain(corpus.reviews, *reviews[0]) == [tuple(row.values()) for row in rows]
    assert plain(corpus.reviews, "time", "split")[48:] == [(None, "train")] * 6
    assert corpus.digest == prepare(reviews).digest


@pytest.mark.parametrize("seed", range(3))
def test_training_rows_hold_no_held_out_review_nor_any_copy(prepare, seed):
    draw, rows = random.Random(seed), []
    for number in range(200):
        text = f"{LONG * (number % 2)} The {draw.choice(['tone', 'neck'])} is great for {number} gigs."
        row = {"user": f"u{draw.randrange(25)}", "item": f"i{draw.randrange(25)}", "rating": 4, "text": text.strip()}
        copies = [{"text": ""}, {"text": "Update: ok"}, {"item": f"v{number}"}, {"user": "", "text": text.upper()}]
        rows += [row, *(row | change for change in draw.sample(copies, draw.randrange(3)))]
    corpus = prepare([row | {"review_id": number} for number, row in enumerate(rows)], seed=seed)
    whole = corpus.reviews.to_pylist()
    assert len(whole) == len(rows)

    def copies(one, other):
        same_text = one["text"].lower() == other["text"].lower()
        if one["user"] == other["user"] != "":
            return same_text or one["item"] == other["item"]
        return same_text and LONG in one["text"]

    originals = {(row["user"], row["item"]): row for row in reversed(whole) if "gigs" in row["text"]}
    held = [originals[pair] for split in ("validation", "test") for pair in plain(corpus.splits[split], "user", "item")]
    assert len(held) > 20
    for row in whole:
        assert (row["split"] != "train") == any(copies(one, row) for one in held)
    for split, table in corpus.splits.items():
        assert {originals[pair]["split"] for pair in plain(table, "user", "item")} == {split}


def test_a_time_split_trains_on_nothing_later_than_its_cut(prepare, clean):
    late = {"user": "", "item": "p1", "rating": 1, "text": "Recalled.", "date": "2024-12-01"}
    whole = prepare([*clean, late, {**late, "date": "2020-01-01"}], split="time").reviews
    assert whole["split"].to_pylist()[-2:] == ["test", "train"]


def test_the_reviews_of_a_split_source_are_its_rows(prepare, reviews):
    rows = [{**row, "split": ["train", "validation", "test"][n % 3]} for n, row in enumerate(reviews)]
    assert plain(prepare(rows).reviews, *rows[0]) == [tuple(row.values()) for row in rows]


def test_written_line_breaks_end_a_sentence(fault, rows_of):
    corpus = fault("written-newline.csv")
    assert (
        corpus.reviews["text"][0].as_py() == "Second one I have owned\n\nThe lid is reliable\nI bought it for a trip."
    )
    assert rows_of(corpus) == rows_of(fault("clean.csv"))


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r"Good\r\nBad\\nUgly\n", "Good\nBad\nUgly"),
        (r"Pros:\nlight", "Pros:\nlight"),
        (r"It installs to C:\new\readme.\nOdd", r"It installs to C:\new\readme." "\nOdd"),
        ("Type \\n\nfor a break", "Type \\n\nfor a break"),
        (r"left\right :\ ", r"left\right :\ "),
    ],
)
def test_only_a_backslash_that_stands_for_a_break_becomes_one(written, meant):
    assert with_line_breaks(written).strip() == meant.strip()


def test_the_second_digest_follows_what_the_first_cannot_see(prepare, reviews):
    lone = {"user": "u5", "item": "lone", "rating": 3, "text": "ok"}
    changes = [{}, {"text": "OK"}, {"rating": 4}, {"date": "2020-01-02"}, {"item_title": "Lone"}]
    corpora = [prepare([*reviews, lone | change]) for change in changes]
    assert len({corpus.digest for corpus in corpora}) == 1
    assert len({corpus.whole_digest for corpus in corpora}) == len(changes)


def test_reviews_outlive_their_folder(prepare, reviews, tmp_path):
    made = prepare(reviews)
    opened = open_corpus(tmp_path / "corpus")
    shutil.rmtree(tmp_path / "corpus")
    assert (opened.reviews.num_rows, opened.whole_digest) == (48, made.whole_digest)


def test_a_corpus_as_a_source_gives_each_row_once(prepare, clean, tmp_path):
    corpus = prepare(clean)
    again = prepare_corpus(tmp_path / "corpus", tmp_path / "again")
    assert (again.digest, again.reviews.num_rows) == (corpus.digest, 90)
    afresh = prepare_corpus(tmp_path / "corpus" / "reviews.parquet", tmp_path / "again", resplit=True)
    assert afresh.whole_digest == corpus.whole_digest


def test_a_small_later_export_is_read_like_the_first(prepare, clean, tmp_path, as_jsonl):
    def export(user, item, rating, date, status="approved"):
        cells = {"user": user, "item": item, "rating": rating, "Words": "The lid is sturdy.", "date": date}
        return cells | {
            "status": status,
            "title": f"Flask {item}",
            "email": f"{user if user != '0' else item}@a.example",
        }

    first = [export("0" if n < 3 else f"u{n % 30}", f"p{n % 7}", n % 10 + 1, "25/01/2024") for n in range(90)]
    info = json.loads(json.dumps(prepare(first, columns="text=Words", min_reviews=0).info))
    later = [export("0", "p8", 4, "01/02/2024"), export("Guest", "p1", "", ""), export("u1", "p9", 1, "", "spam")]
    later[1]["email"] = ""
    (tmp_path / "later").write_text(as_jsonl(later * 2))
    table, titles = read_reviews(tmp_path / "later", info)
    anonymous = ("", "p1", None, None, "train")
    assert plain(table, "user", "item", "rating", "time", "split") == [
        (table["user"][0].as_py(), "p8", 4, 1706745600, "train"),
        *[anonymous] * 2,
    ]
    assert table["user"][0].as_py().startswith("guest-")
    assert titles == {"p8": "Flask p8", "p1": "Flask p1"}


def test_a_later_export_takes_its_users_from_the_same_column(fault, tmp_path):
    (tmp_path / "later").write_text("customer_id,email,sku,rating,body\n77,u9@example.com,p2,5,Good\n")
    table, _ = read_reviews(tmp_path / "later", fault("blank-column.csv").info)
    assert table["user"].to_pylist() == ["u9@example.com"]


def test_a_later_export_on_another_scale_is_refused(prepare, clean, tmp_path, as_jsonl):
    info = prepare(clean).info
    (tmp_path / "later").write_text(as_jsonl([{**row, "rating": 20 * int(row["rating"])} for row in clean]))
    with pytest.raises(InputError, match="outside the scale"):
        read_reviews(tmp_path / "later", info)
    (tmp_path / "later").write_text(as_jsonl([{**clean[0], "rating": 0}, clean[1]]))
    assert [math.isnan(rating) for rating in read_reviews(tmp_path / "later", info)[0]["rating"].to_pylist()] == [1, 0]

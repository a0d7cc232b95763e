"""The kinds of file that shops export and public dumps hold. Each must give the corpus of the clean file."""

import csv
import json
import pathlib
import pickle

import pandas as pd
import pyarrow as pa
import pytest

from exrec_jax.data.preparing.preparation import prepare_corpus
from exrec_jax.data.readers.errors import EmptySource, NeedsPrepareOption
from exrec_jax.system.errors import InputError

FAULTS = pathlib.Path(__file__).parents[2] / "faults"
with (FAULTS / "clean.csv").open() as file:
    ROWS = [{name: row[name] for name in ("user", "item", "rating", "text")} for row in csv.DictReader(file)]
NUMBERS = "user=1,item=2,rating=3,text=4"


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return prepare_corpus(FAULTS / "clean.csv", tmp_path_factory.mktemp("clean"))


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("book-author.csv", None),
        ("nested.jsonl", None),
        ("nested.jsonl", "user=reviewer.id,item=Product.ID"),
        ("dotted-names.csv", None),
        ("dotted-names.csv", "text=text"),
        ("key-value.txt", None),
        ("double-colon.dat", None),
        ("no-header.csv", NUMBERS),
        ("no-header.csv", {"user": 1, "item": 2, "rating": 3, "text": 4}),
        ("clean.csv", NUMBERS),
    ],
)
def test_a_file_gives_the_clean_corpus(clean, tmp_path, name, columns):
    assert prepare_corpus(FAULTS / name, tmp_path, columns=columns).digest == clean.digest


@pytest.mark.parametrize("name", ["blank-column.csv", "dates-from-javascript.csv"])
def test_users_come_from_the_email_column(clean, tmp_path, rows_of, name):
    expected = sorted((f"{user}@example.com", *rest) for user, *rest in rows_of(clean))
    assert rows_of(prepare_corpus(FAULTS / name, tmp_path)) == expected


@pytest.mark.parametrize("blank", ["", "NULL", "\\N"])
def test_a_mostly_empty_id_gives_way_with_a_warning(clean, prepare, caplog, blank):
    rows = [{"customer_id": n if n % 9 == 0 else blank, **row} for n, row in enumerate(ROWS)]
    assert prepare(rows).digest == clean.digest
    assert "'customer_id' is empty in 80 of the first 90 rows, so the user is read from 'user'" in caplog.text


def test_an_author_who_goes_with_the_item_is_not_the_reviewer(clean, prepare):
    books = [{"author": f"Writer of {row['item']}", **row} for row in ROWS]
    assert prepare([{"email": row.pop("user"), **row} for row in books]).digest == clean.digest
    with pytest.raises(InputError, match="--columns user=NAME"):
        prepare(books)


def test_polish_names_survive(tmp_path, rows_of):
    corpus = prepare_corpus(FAULTS / "polish-cp1250.csv", tmp_path)
    written = {line.split(",")[1] for line in (FAULTS / "polish-cp1250.csv").read_text("cp1250").splitlines()[1:]}
    assert "Łódź" in written
    assert {row[1] for row in rows_of(corpus)} == written


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "::", "\x01"])
def test_a_missing_header_is_named_and_numbers_read_every_row(clean, prepare, delimiter):
    # A reviewer called Guest must not make her row the header.
    rows = [*ROWS[:3], {**ROWS[0], "user": "Guest"}, *ROWS[3:]]
    text = "".join(delimiter.join(row.values()) + "\n" for row in rows)
    with pytest.raises(InputError, match=f"seems to have no header.*1 to 4.*--columns {NUMBERS}"):
        prepare(text)
    corpus = prepare(text, columns=NUMBERS)
    assert (corpus.digest, corpus.info["rows_read"]) == (clean.digest, 91)


def test_a_headerless_file_may_have_line_breaks_in_its_cells(clean, prepare):
    text = "".join('"{}",{user},{item},{rating}\n'.format(row["text"].replace(". ", ".\n"), **row) for row in ROWS)
    assert prepare(text, columns="text=1,user=2,item=3,rating=4").digest == clean.digest


def test_reviews_listed_under_their_product_are_read_without_its_average(clean, prepare, rows_of):
    products = [
        {
            "asin": item,
            "rating": 3.3,
            "description": "The best flask",
            "reviews": [
                {"author": {"id": row["user"]}, "score": row["rating"], "body": row["text"]}
                for row in ROWS
                if row["item"] == item
            ],
        }
        for item in ["unreviewed", *sorted({row["item"] for row in ROWS})]
    ]
    assert rows_of(prepare(products)) == rows_of(clean)


def test_a_page_of_a_graphql_answer_is_unwrapped(clean, prepare):
    page = {"data": {"reviews": {"edges": [{"node": row} for row in ROWS], "pageInfo": {"hasNextPage": False}}}}
    assert prepare(json.dumps(page)).digest == clean.digest


@pytest.mark.parametrize("save", [pickle.dumps, json.dumps])
def test_a_dict_of_lists_is_already_split(prepare, rows_of, save):
    rows = [{"user": f"u{n}", "item": "i", "rating": 4, "feature": "pool", "text": f"Pool {n}"} for n in range(5)]
    if save is pickle.dumps:
        rows = [{**row, "template": ("pool", "", row.pop("text"), 1)} for row in rows]
    corpus = prepare(save({"test": rows[4:], "train": rows[:3], "val": rows[3:4], "users": 5}))
    assert {split: [row[3] for row in rows_of(corpus, split)] for split in corpus.splits} == {
        "train": ["Pool 0", "Pool 1", "Pool 2"],
        "validation": ["Pool 3"],
        "test": ["Pool 4"],
    }


def test_splits_in_a_large_json_object_are_refused_and_not_lost(prepare):
    with pytest.raises(InputError, match=r"train\.json"):
        prepare(json.dumps({"train": ROWS * 200, "test": ROWS}))


class Streams:
    """Offers only Arrow's stream interface, through which a Polars frame is read."""

    def __arrow_c_stream__(self, requested_schema=None):
        schema = pa.schema(dict.fromkeys(ROWS[0], pa.string_view()))
        return pa.Table.from_pylist(ROWS, schema).__arrow_c_stream__(requested_schema)


@pytest.mark.parametrize(
    "make",
    [
        lambda: pd.DataFrame(ROWS),
        lambda: pd.DataFrame(ROWS).astype({"item": "category", "rating": "Int64"}).set_index(["user", "item"]),
        lambda: pd.DataFrame(ROWS).assign(note=[1, "mixed", pd.NA] * 30),
        lambda: [pd.DataFrame(ROWS[:40]), pa.Table.from_pylist(ROWS[40:])],
        lambda: pa.Table.from_pylist([{"reviewer": {"id": row["user"]}, **row, "user": None} for row in ROWS]),
        Streams,
    ],
    ids=["pandas", "indexed", "mixed column", "several", "arrow struct", "stream"],
)
def test_a_table_gives_the_clean_corpus(clean, tmp_path, make):
    assert prepare_corpus(make(), tmp_path).digest == clean.digest


@pytest.mark.parametrize("source", [ROWS, ROWS[0], 5])
def test_what_is_neither_path_nor_table_is_named(tmp_path, source):
    with pytest.raises(InputError, match=r"path, or a pandas.*from_pylist"):
        prepare_corpus(source, tmp_path)


@pytest.mark.parametrize("content", ["", "user,item,rating,text\n", "[]"])
def test_a_source_without_rows_is_told_from_one_that_cannot_be_read(prepare, content):
    with pytest.raises(EmptySource):
        prepare(content)
    with pytest.raises(InputError) as refusal:
        prepare('user,item,rating,text\nu,i,5,"open\n')
    assert not isinstance(refusal.value, EmptySource)


@pytest.mark.parametrize(
    ("name", "options", "cure"),
    [
        ("no-header.csv", {}, "--columns"),
        ("polish-cp1250.csv", {"encoding": "utf-8"}, "--encoding"),
        ("dates-14-digits.csv", {"split": "time"}, "--date-format"),
        ("clean.csv", {"min_reviews": 50}, "--min-reviews"),
    ],
)
def test_an_error_says_which_option_cures_it(tmp_path, name, options, cure):
    with pytest.raises(NeedsPrepareOption, match=cure) as refusal:
        prepare_corpus(FAULTS / name, tmp_path, **options)
    assert cure in refusal.value.options

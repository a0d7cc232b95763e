"""Each file of tests/faults/exports gives its right result, and so do others of its kind."""

import math

import pyarrow as pa
import pytest

from exrec_jax.config.loading import load_config
from exrec_jax.data.preparing.preparation import prepare_corpus
from exrec_jax.data.updating.revision import revise
from exrec_jax.jobs.sources import load_corpus
from exrec_jax.system.errors import InputError
from tests.data.preparing.conftest import FAULTS


def column(corpus, name):
    return corpus.reviews[name].to_pylist()


def test_moderation_in_codes_needs_keep(fault):
    with pytest.raises(InputError, match=r"'status_id'.*--keep status_id=VALUE"):
        fault("exports/magento-status-id.csv")
    corpus = fault("exports/magento-status-id.csv", keep="status_id=1")
    assert column(corpus, "review") == [str(number) for number in range(13, 109)]


@pytest.mark.parametrize(
    ("name", "shown", "withheld"),
    [
        ("status", 1, 0),
        ("Review Status Code", "A", "R"),
        ("moderation.result", "passed", "failed"),
        ("state", 1, -2),
        ("state", "published", "quarantined"),
        ("approved", 1, 2),
        ("Stand", "ok", "spam"),
        ("Durum", "approved", "pending"),
        ("Prüfung", "freigegeben", "abgelehnt"),
        ("result", "live", "hidden"),
        ("decision", "accept", "reject"),
        ("approved", "yes", ""),
        ("status", "approved", ""),
        ("review_state_code", 1, 3),
        ("spam_status", False, True),
        ("status_text", "Live", "Binned"),
    ],
)
def test_values_that_are_not_understood_stop_the_reading(prepare, clean, name, shown, withheld):
    rows = [row | {name: shown if n % 9 else withheld} for n, row in enumerate(clean)]
    with pytest.raises(InputError, match="--keep"):
        prepare(rows)
    assert len(prepare(rows, keep=f"{name}={shown}").reviews) == len(prepare(rows, keep={name: shown}).reviews) == 80
    assert len(prepare(rows, columns="status=").reviews) == 90


@pytest.mark.parametrize(
    ("keep", "message"), [("stat=1", "no column 'stat'"), ("user", "COLUMN=VALUE"), ("user=x", "Check")]
)
def test_a_slip_in_keep_is_named(prepare, clean, keep, message):
    with pytest.raises(InputError, match=message):
        prepare(clean, keep=keep)


def test_the_owner_s_replies_are_no_reviews(fault):
    corpus = fault("exports/shop-replies.csv")
    assert len(corpus.reviews) == 112 and not any("Sorry" in text for text in column(corpus, "text"))


@pytest.mark.parametrize(
    ("review", "reply"),
    [
        ({"parent_id": ""}, {"parent_id": 3}),
        ({"parent_id": 0}, {"parent_id": 3, "rating": 5}),
        ({"in_reply_to": None}, {"in_reply_to": "x7", "rating": 0}),
        ({"type": "review"}, {"type": "Response", "rating": 5}),
        ({"author_type": "customer"}, {"author_type": "owner"}),
        ({"type": "review"}, {"type": "merchant_comment"}),
        ({"Typ": "Bewertung"}, {"Typ": "Antwort", "rating": 5}),
        ({"is_owner": 0}, {"is_owner": 1}),
        ({"Review Type": "product"}, {"Review Type": "store", "rating": 5}),
        ({"is_reply": False}, {"is_reply": True}),
    ],
)
def test_other_marks_of_a_row_that_is_no_review(prepare, clean, review, reply):
    rows = [row | review for row in clean] + [row | {"user": "shop", "rating": ""} | reply for row in clean[:30]]
    assert len(prepare([row | {"id": n} for n, row in enumerate(rows, 1)]).reviews) == 90


@pytest.mark.parametrize(
    "cells", [{"parent_id": 7}, {"author_type": "owner"}, {"type": "comment"}, {"type": "store"}, {"reply": True}]
)
def test_rated_reviews_with_such_columns_stay(prepare, clean, cells):
    assert len(prepare([row | cells | {"id": n} for n, row in enumerate(clean, 1)]).reviews) == 90


def test_replies_without_a_mark_are_refused_with_a_cure_that_works(prepare, clean):
    rows = clean + [row | {"user": "Bagshop", "rating": ""} for row in clean[:5]]
    with pytest.raises(InputError, match=r"'Bagshop'.*--keep rating=1,2,4,5\."):
        prepare(rows)
    assert [len(prepare(rows, keep=f"rating=1,2,4,5{end}").reviews) > 90 for end in ("", ",")] == [False, True]


def test_a_reply_may_have_0_for_its_rating(prepare, clean):
    with pytest.raises(InputError, match="'Bagshop'"):
        prepare(clean * 3 + [row | {"user": "Bagshop", "rating": "0"} for row in clean[:4]])


def test_reviews_of_the_shop_itself_are_dropped_and_counted(fault, prepare, clean):
    corpus = fault("exports/site-reviews.csv")
    assert corpus.info["dropped"]["a review of the shop itself"] == 14 == 122 - len(corpus.reviews)
    items = ["judgeme-shop-reviews", "Store Review", "bookshop-reviews-2024"]
    assert column(prepare(clean + [clean[0] | {"item": item} for item in items]), "item")[90:] == items[2:]


def test_two_people_with_one_name_are_two_users(fault):
    users = set(column(fault("exports/shopify-same-name.csv"), "user"))
    assert len(users) == 18 and "Gus K." in users and "@" not in "".join(users)


def test_two_columns_of_text_are_read_as_one(fault, caplog):
    texts = column(fault("exports/booking-two-texts.csv", columns="text=positive_review+negative_review,user="), "text")
    assert texts[0] == "The staff were friendly and helpful\nThe shower was weak" and texts[2] == "The room was noisy"
    assert not any("No Negative" in text for text in texts) and "unread" not in caplog.text
    fault("exports/booking-two-texts.csv", columns="text=positive_review,user=")
    assert "Text in negative_review is left unread" in caplog.text
    with pytest.raises(InputError, match=r"text twice.*text=positive_review\+negative_review"):
        fault("exports/booking-two-texts.csv", columns="text=positive_review,text=negative_review,user=")


@pytest.mark.parametrize(
    ("name", "role", "rows"), [("play-console.csv", "user", 96), ("airbnb-no-rating.csv", "rating", 108)]
)
def test_a_source_without_reviewers_or_ratings_is_fit_for_claims_alone(fault, tmp_path, name, role, rows):
    with pytest.raises(InputError, match=f"`{role}=` reads"):
        fault(f"exports/{name}")
    fault(f"exports/{name}", columns=f"{role}=")
    corpus = load_corpus(load_config("small_grounded", {"data.path": str(tmp_path / "fault")}))
    assert len(corpus.reviews) == rows
    assert all(cell == "" or math.isnan(cell) for cell in column(corpus, role))
    assert +revise(corpus, [FAULTS / "exports" / name]).counts == {"repeated": rows}
    with pytest.raises(InputError, match="small_grounded"):
        load_corpus(load_config("small_peter", {"data.path": str(tmp_path / "fault")}))


def test_ties_in_a_split_by_time_are_shuffled_by_the_seed(fault):
    first, second = (fault("exports/tied-dates.csv", split="time", seed=seed, min_reviews=1) for seed in (0, 1))
    validation, test = (set(first.splits[split]["item"].to_pylist()) for split in ("validation", "test"))
    assert len(validation & test) > 2 and first.digest != second.digest


def test_xml_is_named(fault):
    with pytest.raises(InputError, match=r"XML.*not read"):
        fault("exports/merchant-feed.xml")


@pytest.mark.parametrize("form", ["hf", "parquet", "arrow"])
def test_a_class_label_is_read_by_its_name(clean, tmp_path, form):
    import datasets

    table = pa.Table.from_pylist([row | {"rating": int(row["rating"]) - 1} for row in clean])
    labelled = datasets.Dataset(table).cast_column("rating", datasets.ClassLabel(names=list("12345")))
    labelled.save_to_disk(tmp_path / "hf")
    labelled.to_parquet(tmp_path / "parquet")
    source = {"hf": f"hf:{tmp_path / 'hf'}", "parquet": tmp_path / "parquet", "arrow": labelled.data.table}[form]
    assert column(prepare_corpus(source, tmp_path / "out"), "rating") == [int(row["rating"]) for row in clean]


@pytest.mark.parametrize("cell", [lambda n, row: row["item"], lambda n, row: n], ids=["the item's", "pandas' index"])
def test_a_plain_id_that_is_not_the_review_s_is_passed_over(prepare, clean, cell):
    corpus = prepare([row | {"id": cell(n, row)} for n, row in enumerate(clean)])
    assert column(corpus, "review") == column(prepare(clean[::-1]), "review")[::-1]

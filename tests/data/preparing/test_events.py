import datetime
import gzip
import json
import logging
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exrec_jax.components.component import TrainingData
from exrec_jax.data.corpus.format import open_corpus
from exrec_jax.data.preparing.preparation import make_corpus, prepare_corpus
from exrec_jax.data.preparing.selection import Settings
from exrec_jax.data.readers import delimited, typed_tables
from exrec_jax.data.readers.sources import Conventions
from exrec_jax.system.errors import InputError

SHOPIFY = """\
Name,Email,Financial Status,Paid at,Fulfillment Status,Created at,Lineitem quantity,Lineitem name,Lineitem sku,\
Billing Name,Cancelled at,Refunded Amount,Id
#1001,Ann@Example.com,paid,,fulfilled,2024-03-01 10:00:00 -0500,1,Mug,MUG,Ann,,0.00,501
#1001,,,,,,2,Hat,HAT,,,,
#1002,bob@example.com,refunded,,fulfilled,2024-03-02 10:00:00 -0500,1,Mug,MUG,Bob,,9.00,502
#1002,bob@example.com,,,,2024-03-02 10:00:00 -0500,1,Hat,HAT,,,,
#1003,bob@example.com,pending,,unfulfilled,2024-03-03 10:00:00 -0500,1,Bag,BAG,Bob,2024-03-04 09:00:00 -0500,0.00,503
#1004,ann@example.com,partially_refunded,,fulfilled,2024-03-05 10:00:00 -0500,1,Bag,BAG,Ann,,1.00,504
#1005,,paid,,fulfilled,2024-03-06 10:00:00 -0500,1,Bag,BAG,,,0.00,505
,,,,,,1,Mug,MUG,,,,
"""
WOO = """\
Order Number,Order Status,Order Date,Customer User ID,Email (Billing),Item #,SKU,Item Name,Quantity
11,Completed,2024-03-01 10:00,7,ann@example.com,1,MUG,Mug,1
12,Processing,2024-03-02 10:00,0,ANN@example.com,1,HAT,Hat,1
13,Failed,2024-03-03 10:00,0,bob@example.com,1,HAT,Hat,1
14,On hold,2024-03-03 10:05,0,bob@example.com,1,HAT,Hat,1
15,Cancelled,2024-03-04 10:00,8,cy@example.com,1,BAG,Bag,1
"""


@pytest.fixture
def events(tmp_path, caplog):
    caplog.set_level(logging.INFO, "exrec_jax")

    def prepared(content, reviews=None, **options):
        (tmp_path / "events").write_bytes(content.encode() if isinstance(content, str) else content)
        prepare_corpus(reviews, tmp_path / "corpus", events=tmp_path / "events", **options)
        return open_corpus(tmp_path / "corpus")

    return prepared


def said(corpus, *columns):
    return [tuple(map(row.get, columns or ("user", "item"))) for row in corpus.events.to_pylist()]


@pytest.mark.parametrize("comma", [",", ", "])
def test_shopify_s_orders(events, comma):
    corpus = events(SHOPIFY.replace(",", comma))
    ann = "Ann@Example.com"
    assert said(corpus) == [(ann, "MUG"), (ann, "HAT"), (ann, "BAG"), ("", "BAG"), ("", "MUG")]
    assert said(corpus, "time", "kind")[1] == (datetime.datetime.fromisoformat("2024-03-01T15Z").timestamp(), "order")


def test_woocommerce_s_guests_are_their_accounts_or_hashes(events):
    corpus = events(WOO)
    assert [(user[:6], item) for user, item in said(corpus)] == [("7", "MUG"), ("7", "HAT"), ("guest-", "HAT")]
    assert "example" not in repr([corpus.info, corpus.events.to_pylist()])


def test_a_log_of_analytics(events):
    log = [
        ("page_view", None, "a", []),
        ("view_item_list", None, "a", ["MUG", "HAT", "BAG"]),
        ("view_item", None, "a", ["MUG"]),
        ("remove_from_cart", "7", "a", ["BAG"]),
        ("purchase", "7", "a", ["MUG", "HAT"]),
        ("refund", "7", "a", ["HAT"]),
    ]
    rows = (
        {"event_name": kind, "event_timestamp": 1709287200_000000 + at * 10**6, "user_id": user}
        | {"user_pseudo_id": visitor, "items": [{"item_id": item, "item_name": item.lower()} for item in items]}
        for at, (kind, user, visitor, items) in enumerate(log)
    )
    found = said(events("\n".join(map(json.dumps, rows))), "user", "item", "kind", "time")
    assert found == [("7", "MUG", "view_item", 1709287202), ("7", "MUG", "order", 1709287204)]


def test_a_negative_quantity_takes_back_only_earlier_orders(events):
    rows = ["1,A,1,2024-01-01", "2,A,1,2024-01-01", "1,A,-1,2024-01-02", "1,B,1,2024-01-03", "1,A,1,2024-01-04"]
    corpus = events("CustomerID,StockCode,Quantity,InvoiceDate\n" + "\n".join(rows))
    assert said(corpus) == [("2", "A"), ("1", "B"), ("1", "A")]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("user,item,status\na,x,3\nb,y,7\n", {}, "--event-keep status=VALUE"),
        ("who,what\na,x\n", {}, "--event-columns user=NAME,item=NAME"),
        ("1,10,5\n1,11,6\n", {}, "seems to have no header"),
        ("1\t10\t5\n2\t11\t6\n3\t12\t7\n", {}, "seems to have no header"),
        ("kunde\tware\n1\t10\n2\t11\n", {}, "--event-columns user=NAME"),
        ("user,item,status\na,x,cancelled\n", {}, "No event is left"),
        ("user,item\n", {}, "No event is left"),
        ("user,item\na,x\n", {"split": "time"}, "needs dates"),
        ("user,item,date\na,x,01/02/2024\n", {"split": "last"}, "--date-format"),
        ("user,item,split\na,x,train\na,y,test\n", {"split": "last"}, "--resplit"),
    ],
)
def test_refusals_name_the_cure(events, content, options, message):
    with pytest.raises(InputError, match=message):
        events(content, **options)


def test_codes_and_unusual_names_can_be_given(events):
    assert said(events("who,what,status\na,x,3\nb,y,7\n", columns="user=who,item=what", keep="status=7")) == [
        ("b", "y")
    ]


SEQUENCES = {"1": ["5", "3", "9", "4"], "2": ["3", "5"], "0": ["9", "4", "3"]}
PAIRS = [(user, item, at) for user, items in SEQUENCES.items() for at, item in enumerate(items)]


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress("".join(f"{user} {' '.join(items)}\n" for user, items in SEQUENCES.items()).encode(), mtime=0),
        "".join(f"{user}\t{item}\n" for user, item, _ in PAIRS),
        "user,item\n" + "".join(f"{user},{item}\n" for user, item, _ in PAIRS),
        "user,item,time\n" + "".join(f"{user},{item},2020-01-01\n" for user, item, _ in PAIRS),
        *(
            "user,item,time\n" + "".join(f"{user},{item},{start + step * at}\n" for user, item, at in PAIRS[::-1])
            for start, step in [(0, 1), (0, 86400), (16 * 10**8, 1), (16 * 10**11, 1), (20200101, 1), (9 * 10**9, 1)]
        ),
    ],
    ids=range(10),
)
def test_each_user_s_last_items_are_held_out(events, content):
    held = {row for row in said(events(content, split="last"), "user", "item", "split") if row[2] != "train"}
    assert held == {("1", "9", "validation"), ("1", "4", "test"), ("0", "4", "validation"), ("0", "3", "test")}


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("vwxyz"), st.integers(1, 9)), min_size=1))
def test_the_last_split_agrees_with_a_plain_sort(rows):
    table = pa.Table.from_pylist([{"user": u, "item": i, "time": f"2024-01-0{day}"} for u, i, day in rows])
    corpus = make_corpus(None, Settings(split="last"), Conventions(), events=table)
    latest_first = sorted(rows, key=lambda row: row[2])[::-1]
    for user, item, split in said(corpus, "user", "item", "split"):
        items = list(dict.fromkeys(row[1] for row in latest_first if row[0] == user))
        assert split == dict(enumerate(["test", "validation"] * (len(items) > 2))).get(items.index(item), "train")


@pytest.mark.parametrize("split", ["random", "time", "last"])
def test_no_training_row_gives_away_a_held_out_pair(events, clean, split):
    reviews = [row | {"date": f"2024-{1 + at % 9:02}-{13 + at // 9}"} for at, row in enumerate(clean)]
    orders = [(row["user"], item, row["date"]) for at, row in enumerate(reviews) for item in (row["item"], at % 20)]
    content = "user,item,date\n" + "".join(",".join(map(str, order)) + "\n" for order in orders)
    corpus = events(content, pa.Table.from_pylist(reviews), split=split)
    data = TrainingData.of(corpus, training_rows_only=True)
    rows = [*corpus.reviews.to_pylist(), *corpus.events.to_pylist(), *corpus.splits["test"].to_pylist()]
    held = {(row["user"], row["item"]) for row in rows if row.get("split") != "train"}
    learnt = {(row["user"], row["item"]) for table in (data.reviews, data.events) for row in table.to_pylist()}
    assert held and len(data.events) > len(orders) / 2 and held.isdisjoint(learnt)


def test_reviews_alone_are_split_by_each_user_s_last(clean, prepare):
    corpus = prepare(clean, split="last", min_reviews=0)
    last = {row["user"]: row["item"] for row in clean}
    assert {row["user"]: row["item"] for row in corpus.reviews.to_pylist() if row["split"] == "test"} == last
    assert all(last[row["user"]] == row["item"] for row in corpus.splits["test"].to_pylist())
    assert Counter(corpus.reviews["split"].to_pylist())["validation"] == len(last)


def test_an_address_joins_orders_and_reviews(events):
    review = {"item": "MUG", "rating": 5, "text": "The lid is sturdy."}
    people = [("9", "bob@example.com"), ("", "Ann@example.com")]
    reviews = pa.Table.from_pylist([review | {"user_id": user, "email": address} for user, address in people])
    corpus = events(WOO, reviews)
    assert corpus.reviews["user"].to_pylist() == ["9", "7"]
    assert said(corpus) == [("7", "MUG"), ("7", "HAT"), ("9", "HAT")]


def test_ids_of_two_kinds_are_pointed_out(events, clean, caplog):
    events("user,item\n" + "".join(f"c{n},{clean[0]['item']}\n" for n in range(20)), pa.Table.from_pylist(clean))
    assert "no user in common" in caplog.text


@pytest.mark.parametrize(
    "odd",
    ["", "user,item,time", "Total,,9", 'u1,"open,2024-01-01', 'u1,"a\nb",2024-01-01', 'u1, "x",', "# note", "a,b,c,d"],
)
def test_blocks_are_read_as_rows_are(events, monkeypatch, odd):
    lines = [f'u{n % 50},"i,{n % 70}",2024-01-01 10:{n % 60:02}' for n in range(1300)]
    content = "\n".join(["user,item,time", *lines[:1199], odd, *lines[1199:]])
    by_rows = events(content)
    monkeypatch.setattr(delimited, "ROWS_FOR_COLUMNS", 110)
    monkeypatch.setattr(delimited, "BLOCK_ROWS", 50)
    assert events(content).events == by_rows.events and len(by_rows.events) in (1300, 1301)


def test_parquet_s_blocks_keep_ids_and_times(events, monkeypatch, tmp_path):
    monkeypatch.setattr(typed_tables, "BLOCK_ROWS", 1000)
    users, times = [10**12 + n % 9 for n in range(2500)], list(range(1_700_000_000, 1_700_002_500))
    table = {"user": pa.array(map(float, users)), "item": users, "time": pa.array(times, pa.timestamp("s", "CET"))}
    pq.write_table(pa.table(table), tmp_path / "table")
    found = said(events((tmp_path / "table").read_bytes()), "user", "item", "time")
    assert found == [(str(user), str(user), time) for user, time in zip(users, times, strict=True)]

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exrec_jax.data.preparing.preparation import make_corpus
from exrec_jax.data.preparing.selection import Settings
from exrec_jax.data.readers.sources import Conventions
from exrec_jax.data.updating.revision import revise
from exrec_jax.system.errors import InputError


def orders(*rows, columns="user_id email item date status"):
    return pa.Table.from_pylist([dict(zip(columns.split(), row, strict=True)) for row in rows])


def corpus_of(*events, reviews=None, split="random"):
    return make_corpus(reviews, Settings(split=split), Conventions(), events=list(events), sparse=True)


def said(corpus):
    return [(row["user"][:6], row["item"]) for row in corpus.events.to_pylist()]


ANN = ("007", "ann@x.com", "mug", "2024-01-01", "paid")
BOB = ("8", "bob@x.com", "mug", "2024-01-02", "paid")
ANN_AS_GUEST = ("", "Ann@x.com", "hat", "2024-01-03", "paid")
SHOP = orders(ANN, BOB, ANN_AS_GUEST)
REVIEW = {"user_id": "", "email": "ann@x.com", "item": "bag", "rating": 4, "text": "The strap is sturdy."}
REVIEWS = pa.Table.from_pylist([REVIEW, REVIEW | {"user_id": "9", "email": "cy@x.com", "rating": 5, "text": "Fine."}])


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("wxyz"), st.integers(1, 5)), min_size=1),
    st.lists(st.integers(1, 30), max_size=3),
    st.sampled_from(["random", "last"]),
)
def test_growing_and_replayed_exports_give_what_the_whole_one_does(rows, ends, split):
    table = orders(*((user, item, f"2024-01-0{day}") for user, item, day in rows), columns="user item date")
    corpus = corpus_of(table[:1], split=split)
    for end in [*ends, len(rows), *ends]:
        corpus = revise(corpus, events=[table[:end]]).corpus
    assert corpus.events.to_pylist() == corpus_of(table, split=split).events.to_pylist()


@pytest.mark.parametrize("name", ["007", "ANN@x.com"])
@pytest.mark.parametrize("first", [True, False], ids=["held", "arriving"])
def test_a_forgotten_user_s_events_and_guest_reviews_go_for_good(name, first):
    corpus = corpus_of(SHOP if first else orders(BOB), reviews=REVIEWS)
    revision = revise(corpus, events=[] if first else [SHOP], forget=[name], only_ids=first)
    assert revision.counts["events dropped" if first else "events suppressed"] == 2
    stripped = orders(("7", "", "cup", "2024-02-01", "paid"))
    corpus = revise(revision.corpus, [REVIEWS], events=[SHOP, stripped]).corpus
    assert said(corpus) == [("8", "mug")] and corpus.reviews["user"].to_pylist() == ["9"]
    assert corpus.events["user"].chunk(0).dictionary.to_pylist() == ["8"]


def test_forgetting_a_user_spares_one_who_has_her_device_s_number():
    corpus = corpus_of(orders(("1", "2", "mug"), ("2", "1", "hat"), columns="user_id device_id item"))
    assert said(revise(corpus, forget=["1"]).corpus) == [("2", "hat")]


def test_the_guests_id_cannot_be_forgotten():
    with pytest.raises(InputError, match="several people"):
        revise(corpus_of(orders(("0", *ANN[1:]), ("0", *BOB[1:]))), forget=["0"])


def test_a_guest_joins_her_account_once_it_orders():
    corpus = corpus_of(orders(BOB, ANN_AS_GUEST), reviews=REVIEWS)
    assert said(corpus)[1] == ("guest-", "hat")
    corpus = revise(corpus, events=[SHOP]).corpus
    assert said(corpus) == [("8", "mug"), ("007", "hat"), ("007", "mug")]
    assert corpus.reviews["user"].to_pylist() == ["007", "9"]


@pytest.mark.parametrize(
    "later", [orders((*BOB[:4], "refunded")), orders(("8", "mug", "refund"), columns="user_id item event")]
)
def test_a_refunded_order_goes_and_no_older_export_brings_it_back(later):
    revision = revise(corpus_of(SHOP), events=[later])
    assert revision.counts["events cancelled"] == 1
    assert said(revise(revision.corpus, events=[SHOP]).corpus) == [("007", "mug"), ("007", "hat")]


def test_a_failed_order_counts_once_it_is_paid():
    failed = orders(ANN, (*BOB[:4], "failed"))
    both = [revise(corpus_of(failed), events=[orders(BOB)]).corpus, corpus_of(failed, orders(BOB))]
    assert [said(corpus) for corpus in both] == [[("007", "mug"), ("8", "mug")]] * 2


def test_a_removed_item_s_events_stay_out():
    corpus = revise(corpus_of(SHOP), remove=["mug"], only_ids=True).corpus
    assert said(revise(corpus, events=[SHOP]).corpus) == [("007", "hat")]


def test_a_shop_s_first_reviews_set_its_scale():
    corpus = revise(revise(corpus_of(SHOP), events=[SHOP]).corpus, [REVIEWS]).corpus
    assert (corpus.info["rating_scale"], corpus.info.get("unrated")) == ([1, 5], None)
    assert corpus.reviews["user"].to_pylist() == ["007", "9"] and len(corpus.events) == 3


def test_a_later_log_need_not_have_the_columns_of_the_orders():
    first = orders(("a", "mug", "3"), ("b", "mug", "7"), columns="who item code")
    reading = Conventions({"user": "who"}, keep={"code": ["3"]})
    corpus = make_corpus(None, Settings(), Conventions(), events=first, event_conventions=reading)
    corpus = revise(corpus, events=[first, orders(("c", "hat", "click"), columns="user item event")]).corpus
    assert said(corpus) == [("a", "mug"), ("c", "hat")]
    with pytest.raises(InputError, match="no column 'code'"):
        revise(corpus, events=[first.drop_columns("code")])

import pytest

from exrec_jax.system.errors import InputError


def test_rejected_reviews_are_nowhere_in_the_corpus_unless_asked_for(fault, caplog):
    corpus = fault("moderated.csv")
    assert sum(corpus.info["counts"].values()) == corpus.reviews.num_rows == 80
    assert list(corpus.info["dropped"].values()) == [10]
    assert not any("scam" in text for text in corpus.reviews["text"].to_pylist())
    assert "--columns status=" in caplog.text
    assert fault("moderated.csv", columns="status=").reviews.num_rows == 90


@pytest.mark.parametrize(
    ("shown", "withheld"),
    [
        ({"status": "approved"}, {"status": "SPAM"}),
        ({"Moderation Status": "Live"}, {"Moderation Status": "Awaiting approval"}),
        ({"state": "published"}, {"state": "unpublished"}),
        ({"status": ""}, {"status": "Not Approved"}),
        ({"comment_approved": "1"}, {"comment_approved": "0"}),
        ({"comment_approved": "1"}, {"comment_approved": "trash"}),
        ({"Published": "TRUE"}, {"Published": "FALSE"}),
        ({"published": True, "is_spam": False}, {"published": True, "is_spam": True}),
        ({"product_review_status": "approved"}, {"product_review_status": "rejected"}),
        ({"del_flag": 0}, {"del_flag": 1}),
        ({"is_fake": False}, {"is_fake": True}),
        ({"rejection_reason": ""}, {"rejection_reason": "profanity"}),
        ({"date_deleted": ""}, {"date_deleted": "2024-01-02"}),
        ({"Aktiv": 1}, {"Aktiv": 0}),
        ({"Gelöscht": "Nein"}, {"Gelöscht": "Ja"}),
        ({"Status": "Freigegeben"}, {"Status": "Nicht freigegeben"}),
        ({"ModerationStatus": "APPROVED"}, {"ModerationStatus": "SUBMITTED"}),
        ({"flagged_as_spam": 0}, {"flagged_as_spam": 1}),
        ({"workflow_state": "live"}, {"workflow_state": "blocked"}),
        ({"show_on_site": "yes"}, {"show_on_site": "no"}),
        ({"approved_at": "2024-01-02"}, {"approved_at": ""}),
        ({"deleted_at": None}, {"deleted_at": "2024-01-02 10:00:00"}),
        ({"hidden": "no", "curated": "ok"}, {"hidden": "no", "curated": "not-yet"}),
    ],
)
def test_each_way_to_mark_a_review_as_withheld(prepare, clean, shown, withheld):
    corpus = prepare([row | (shown if n % 2 else withheld) for n, row in enumerate(clean)], min_reviews=1)
    assert corpus.reviews["text"].to_pylist() == [row["text"] for row in clean[1::2]]


@pytest.mark.parametrize(
    "cells",
    [
        {"state": "Ohio"},
        {"state": "0"},
        {"published": "2023-01-02"},
        {"published": "1999"},
        {"verified": False},
        {"payment_status": "rejected"},
        {"comment_content": "Thank you.", "comment_public": False},
    ],
)
def test_a_column_that_means_something_else_drops_nothing(prepare, clean, cells, caplog):
    assert prepare([row | cells for row in clean]).reviews.num_rows == 90
    assert "Warning" not in caplog.text


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("LastModeratedTime", ["2024-01-02", "2024-01-03", "2024-01-04"]),
        ("fulfillment_status", ["fulfilled", "partial", "pending"]),
        ("display", ["OLED", "LCD", "IPS"]),
    ],
)
def test_nor_does_one_that_varies_as_a_status_would(prepare, clean, name, values):
    assert prepare([row | {name: values[n % 3]} for n, row in enumerate(clean)]).reviews.num_rows == 90


def test_an_unknown_status_is_refused_even_in_a_column_that_is_named(prepare, clean):
    with pytest.raises(InputError, match=r"'zurückgestellt'.*--keep stand=VALUE"):
        prepare([row | {"Stand": "zurückgestellt"} for row in clean], columns="status=Stand")


def test_a_file_with_nothing_published_names_the_option(prepare, clean):
    with pytest.raises(InputError, match=r"(?s)90  dropped: rejected.*--columns status="):
        prepare([row | {"status": "pending"} for row in clean])

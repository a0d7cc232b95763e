"""Each file of tests/faults/updates gives its right result."""

import pytest

from exrec_jax.data.preparing.catalog import Catalog
from exrec_jax.data.readers.request_files import read_users
from exrec_jax.system.errors import InputError
from tests.data.updating.conftest import UPDATES


@pytest.mark.parametrize(
    ("export", "item", "left"),
    [
        ("spam-guest.csv", "p10", []),
        ("deleted-blank.csv", "p11", []),
        ("deleted-same.csv", "p11", []),
        ("text-erased.csv", "p11", [(1, "")]),
        ("guest-redacted.csv", "p12", [(1, "The receptionist was rude and unhelpful.")]),
    ],
)
def test_a_takedown_or_an_edit_holds_though_the_older_export_comes_again(start, export, item, left):
    run = start()
    [(review, text)] = run.said("review", "text", item=item)
    assert run.update(export).said("rating", "text", item=item) == left
    assert run.update("base.csv").said("rating", "text", item=item) == left
    assert run.said("review", item=item) == [review] * len(left)
    assert len(run.said("text")) == 95 + len(left) and text.lower()[:-1] not in run.everything()
    assert start(["base.csv", export, "base.csv"]).said("rating", "text", item=item) == left


@pytest.mark.parametrize("steps", [["add", "forget"], ["forget", "add"], ["add forget"]])
@pytest.mark.parametrize("name", ["00977", "Ann.Lee@example.com"])
def test_a_customer_is_forgotten_with_what_she_wrote_as_a_guest(start, steps, name):
    run = start()
    for step in steps:
        run.update(*["guest-of-account.csv"] * ("add" in step), forget=[name] * ("forget" in step))
        assert "@" not in run.everything()
    assert run.update("base.csv").said("text", item="p9") == run.said("text", item="p14") == []
    assert "'00977'" not in run.everything()


@pytest.mark.parametrize("export", ["anon-woo.csv", "zeros.csv"])
def test_an_erased_review_does_not_return_under_another_name(start, export):
    assert start().update(forget=["00977"]).update(export).said("text", item="p9") == []


def test_a_status_column_that_has_gone_is_named(start):
    run = start()
    with pytest.raises(InputError, match=r"no column 'status'.*--columns status=NAME"):
        run.update("status-renamed.csv")
    assert run.update("status-renamed.csv", columns={"status": "moderation result"}).said("text", item="p20") == []
    assert run.update("status-renamed.csv").said("text", item="p20") == []


@pytest.mark.parametrize(("first", "later"), [("ten-first.csv", "../clean.csv"), ("../clean.csv", "ten-first.csv")])
def test_another_scale_is_refused_naming_both(start, first, later):
    with pytest.raises(InputError, match=r"(?=.*1 to 5\b)(?=.*1 to 10\b)"):
        start(first).update(later)


def test_low_ratings_are_taken_where_the_scale_is_confirmed(start):
    assert start("ten-first.csv").update("../clean.csv", rating_scale=[1, 10]).counts == {"edited": 90}


def test_a_shop_may_move_to_utf8_and_back(start):
    run = start("cp1250-first.csv", encoding="cp1250")
    assert ("Paweł", "Świetna jakość.") in run.update("utf8-night.csv").said("user", "text")
    assert "added" not in run.update("cp1250-first.csv").counts


def test_a_catalogue_s_titles_outrank_those_of_later_exports(start):
    run = start("titled.csv", items=UPDATES / "products.csv")
    assert run.update("titled.csv").corpus.titles["p1"] == "Nice name 1"
    run = start("titled.csv").update(catalog=Catalog(UPDATES / "products.csv"))
    assert run.update("titled.csv").corpus.titles["p1"] == "Nice name 1"


def test_only_the_later_of_two_reviews_stands_in_training_and_in_updating(start):
    for run in (start("both.csv"), start("../clean.csv").update("both.csv")):
        assert run.said("rating", user="w1") == [1]


@pytest.mark.parametrize(
    ("name", "users"), [("forget-utf16.txt", ["u4", "u5"]), ("forget-dash.txt", ["-Nx81kQ", "u6"])]
)
def test_a_list_of_users_is_read_as_it_was_saved(name, users):
    assert read_users(str(UPDATES / name), {"u4", "u5", "u6"}) == users


def test_a_guest_in_a_table_of_users_goes_by_her_address(tmp_path):
    (tmp_path / "list.csv").write_text("Customer ID,E-mail\nu4,u4@example.com\n,bob@example.com\n")
    assert read_users(str(tmp_path / "list.csv"), {"u4"}, guests=True) == ["u4", "bob@example.com"]

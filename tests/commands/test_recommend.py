import csv
import dataclasses
import json

import pyarrow.parquet as pq
import pytest

import exrec_jax
from exrec_jax.__main__ import main
from exrec_jax.data.readers.request_files import read_users
from exrec_jax.recommender.answers import Recommendation
from exrec_jax.recommender.explainer import Explainer
from exrec_jax.reporting.lists import SCHEMA, write_lists
from tests.commands import shop

pytestmark = pytest.mark.xdist_group("shop")


@pytest.fixture
def recommend(shop_run, capsys):
    def printed(*flags):
        assert main(["recommend", str(shop_run), *map(str, flags)]) == 0
        return list(map(json.loads, capsys.readouterr().out.splitlines()))

    return printed


def test_a_row_is_what_python_answers_with_the_user_and_the_rank(recommend, shop_run):
    offers = exrec_jax.load(shop_run).recommend("004", 3)
    expected = [{"user": "004", "rank": rank, **dataclasses.asdict(offer)} for rank, offer in enumerate(offers, 1)]
    assert recommend("--user", "004", "-k", 3) == expected
    assert set(SCHEMA.names) == {"user", "rank", *(field.name for field in dataclasses.fields(Recommendation))}


def test_the_filters_are_pythons(recommend, shop_run):
    explainer = exrec_jax.load(shop_run)
    stock = explainer.items[:7]
    filters = {"candidates": stock, "exclude": stock[:1], "include_reviewed": True, "order": "rating", "min_backers": 2}
    flags = ["--exclude", stock[0], "--include-reviewed", "--order", "rating", "--min-backers", 2]
    rows = recommend("--user", "004", "--candidates", *stock, *flags)
    assert [row["item"] for row in rows] == [offer.item for offer in explainer.recommend("004", **filters)] != []


def test_lists_that_are_empty_say_why_once(shop_run, capsys):
    assert main(["recommend", str(shop_run), "--all", "--min-backers", "999"]) == 0
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("by 999 or more reviewers")) == ("", 1)


def test_everyone_gets_unreviewed_items_of_their_own_kind(recommend):
    rows, reviewed = recommend("--all", "-k", 2), {(user, item) for user, item, *_ in shop.rows()}
    assert [(row["user"], row["rank"]) for row in rows] == [(u, r) for u in sorted(dict(reviewed)) for r in (1, 2)]
    for row in rows:
        assert (row["user"], row["item"]) not in reviewed
        assert row["item"][:3] == dict(reviewed)[row["user"]][:3]
        assert all((row["user"], liked["item"]) in reviewed for liked in row["because"])


def test_the_three_formats_hold_the_same_lists(recommend, tmp_path):
    printed = recommend("--all")
    for name in ("a.jsonl", "a.parquet", "a.csv") * 2:
        assert recommend("--all", "--out", tmp_path / name) == []
    assert list(map(json.loads, (tmp_path / "a.jsonl").read_bytes().splitlines())) == printed
    assert pq.read_table(tmp_path / "a.parquet").to_pylist() == printed
    table = csv.DictReader((tmp_path / "a.csv").read_text("utf-8").splitlines())
    assert [(row["user"], row["title"], row["display"], row["because"]) for row in table] == [
        (row["user"], row["title"], row["display"], " | ".join(liked["item"] for liked in row["because"]))
        for row in printed
    ]


def test_a_review_cannot_become_a_formula(recommend, tmp_path):
    write_lists(iter([recommend("--user", "004")[0] | {"display": "=1+1"}]), str(tmp_path / "a.csv"))
    assert next(csv.DictReader((tmp_path / "a.csv").read_text("utf-8").splitlines()))["display"] == "'=1+1"


def test_an_unknown_user_is_named_and_gets_popular_items(shop_run, tmp_path, capsys):
    (tmp_path / "users").write_text("004\n4\n")
    assert main(["recommend", str(shop_run), "--users", str(tmp_path / "users"), "-k", "1"]) == 0
    printed = capsys.readouterr()
    rows = map(json.loads, printed.out.splitlines())
    assert [(row["user"], row["new_user"], row["popular"]) for row in rows] == [
        ("004", False, False),
        ("4", True, True),
    ]
    assert "'4' (1 of 2)" in printed.err


def test_rows_stream_and_an_interruption_keeps_the_earlier_file(recommend, shop_run, tmp_path, monkeypatch, capsys):
    recommend("--user", "004", "--out", tmp_path / "a.csv")
    before, answer = (tmp_path / "a.csv").read_bytes(), Explainer.rank

    def interrupted(self, asked):
        if asked.user != "000":
            raise KeyboardInterrupt
        return answer(self, asked)

    monkeypatch.setattr(Explainer, "rank", interrupted)
    assert main(["recommend", str(shop_run), "--all"]) == 130
    assert len(capsys.readouterr().out.splitlines()) == 5
    assert main(["recommend", str(shop_run), "--all", "--out", str(tmp_path / "a.csv")]) == 130
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--all", "-k", "0"], "-k must be 1 or more"),
        (["--all", "--out", "lists.txt"], ".jsonl, .csv, .parquet"),
        (["--all", "--out", "mine.csv"], "is not recommendations, so it is left alone"),
        (["--users", "missing.csv"], "missing.csv"),
        (["--users", "mine.csv"], "--columns user="),
    ],
)
def test_a_mistake_is_named(flags, message, shop_run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.csv").write_text("a,b\n1,2\n")
    assert main(["recommend", str(shop_run), *flags]) == 2
    assert message in capsys.readouterr().err
    assert (tmp_path / "mine.csv").read_text() == "a,b\n1,2\n"


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (b"007\nann\n007\n", None),
        (b"\xef\xbb\xbf007 \r\n\r\nann", None),
        (b"007,ann\n", None),
        (b"user\n007\nann\n", None),
        ("Newsletter\n\nid;Customer ID;town\n1;007;Ås\n2;ann;Ås\n".encode("utf-16"), None),
        (b'{"user": "007"}\n{"user": "ann"}\n', None),
        (b"town,who\nOslo,007\nOslo,ann\n", "user=who"),
        (b"Oslo,007\nOslo,ann\n", "user=2"),
    ],
)
def test_a_list_of_users_is_read_as_people_save_it(content, columns, tmp_path):
    (tmp_path / "users").write_bytes(content)
    assert read_users(str(tmp_path / "users"), {"007", "ann"}, columns) == ["007", "ann"]

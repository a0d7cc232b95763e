import json
import pathlib

import pytest

import exrec_jax
from exrec_jax.__main__ import main
from tests.commands import shop

pytestmark = pytest.mark.xdist_group("shop")


def test_every_items_highlights_count_its_reviews(shop_run, capsys):
    assert main(["highlights", str(shop_run), "--all"]) == 0
    printed = {row["item"]: row for row in map(json.loads, capsys.readouterr().out.splitlines())}
    rows = [row for row in shop.rows() if row[1] == "mug0"]
    assert set(printed) == {row[1] for row in shop.rows()}
    assert (printed["mug0"]["reviews"], printed["mug0"]["title"]) == (len(rows), "Café mug 0")
    assert sum(topic["praised_by"] for topic in printed["mug0"]["topics"]) == sum(row[3] > 3 for row in rows)
    assert sum(topic["faulted_by"] for topic in printed["mug0"]["topics"]) == sum(row[3] < 3 for row in rows)


def test_an_item_is_explained_to_no_user_with_its_sources(shop_run, capsys):
    assert main(["explain", str(shop_run), "--item", "mug0", "--language", "en", "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    written = {(row[4], row[5], row[3]) for row in shop.rows() if row[1] == "mug0"}
    assert (answer["display"], answer["sources"][0]["date"], answer["sources"][0]["rating"]) in written


def test_a_run_without_claims_has_no_highlights():
    run = pathlib.Path(__file__).parents[1] / "release" / "stored_format2" / "diffusion"
    with pytest.raises(exrec_jax.InputError, match="small_grounded"):
        exrec_jax.load(run).highlights("pack0")

import pytest

from exrec_jax.data.corpus.format import open_corpus
from exrec_jax.system.errors import InputError

TITLES = {f"p{n}": f"Flask & cup {n}" for n in range(1, 9)}


@pytest.mark.parametrize("column", ["item_title", "Product Name", "title", "name"])
def test_titles_come_from_a_column(prepare, clean, tmp_path, column):
    prepare([row | {column: TITLES[row["item"]].replace("&", " &amp;") * (n > 0)} for n, row in enumerate(clean)])
    assert open_corpus(tmp_path / "corpus").titles == TITLES


@pytest.mark.parametrize("headline", [lambda row: f"{row['rating']} stars", lambda row: "My review"])
def test_a_headline_is_no_title(prepare, clean, headline):
    assert prepare([row | {"title": headline(row), "Review Title": row["item"]} for row in clean]).titles == {}


def test_a_catalogue_outranks_the_column_and_is_matched_by_the_ids_in_use(prepare, clean, tmp_path, caplog):
    lines = [f"{n};p{n};Flask & cup {n}" for n in range(2, 10)]
    (tmp_path / "items.csv").write_text("\n".join(["Product ID;SKU;Title", *lines]), encoding="utf-16")
    corpus = prepare([row | {"product_name": "Old"} for row in clean], items=tmp_path / "items.csv")
    assert corpus.titles == TITLES | {"p1": "Old", "p9": "Flask & cup 9"}
    assert "no title for 1 of the 8 items, such as 'p1'" in caplog.text


@pytest.mark.parametrize(("text", "message"), [("sku,price\np1,3\n", "'sku', 'price'.*`title`"), (None, "not exist")])
def test_a_catalogue_without_titles_is_refused(prepare, clean, tmp_path, text, message):
    if text:
        (tmp_path / "items.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        prepare(clean, items=tmp_path / "items.csv")

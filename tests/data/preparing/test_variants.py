import pyarrow as pa

from exrec_jax.components.component import TrainingData
from exrec_jax.data.preparing.preparation import prepare_corpus


def products_in(corpus):
    return set(TrainingData.of(corpus).reviews["item"].to_pylist())


def test_a_handle_joins_sizes(fault):
    corpus = fault("lists/variants-sizes.csv", min_reviews=0)
    bags = {item.rpartition("-")[0] for item in corpus.reviews["item"].to_pylist()}
    assert sorted(item.rpartition("-")[0] for item in products_in(corpus)) == sorted(bags)


def test_a_reviewer_s_handle_joins_nothing(clean, prepare):
    assert prepare([row | {"handle": "@" + row["user"]} for row in clean]).products == {}


def test_a_title_joins_only_items_that_share_reviews(clean, prepare):
    first = clean[0]["item"]
    copies = [row | {"item": "large"} for row in clean if row["item"] == first]
    corpus = prepare([row | {"product_name": "Mug"} for row in clean + copies], min_reviews=0)
    assert corpus.products == {"large": first}
    assert len(TrainingData.of(corpus).reviews) == len(clean)


def test_a_catalogue_describes_new_items(fault, tmp_path):
    (tmp_path / "items.csv").write_text("id,title,description,category,group\nn1,Tote,<p>A bag</p>,Bags,t\nn2,,,,t\n")
    corpus = fault("clean.csv", items=tmp_path / "items.csv")
    assert TrainingData.of(corpus).catalogue.to_pylist() == [
        {"item": "n1", "title": "Tote", "description": "A bag", "category": "Bags", "group": "t"}
    ]


def test_a_catalogue_joins_reviews_by_handle_to_orders_by_sku(tmp_path):
    (tmp_path / "items.csv").write_text(
        "Handle,Title,Body (HTML),Type,Variant SKU\nmug,Mug,Holds tea,Kitchen,MUG-S\nmug,,,,MUG-L\nhat,Hat,,,HAT\n"
    )
    reviews = pa.table({"user": ["a"], "product_handle": ["mug"], "rating": [5], "text": ["The lid is sturdy."]})
    orders = pa.table({"user": ["b", "c", "c"], "sku": ["MUG-S", "MUG-L", "HAT"]})
    data = TrainingData.of(prepare_corpus(reviews, tmp_path / "corpus", events=orders, items=tmp_path / "items.csv"))
    assert data.events["item"].to_pylist() == ["mug", "mug", "hat"]
    assert {row["item"]: row["category"] for row in data.catalogue.to_pylist()} == {"mug": "Kitchen", "hat": None}

import pathlib

import pytest

import exrec_jax
from exrec_jax.__main__ import main
from exrec_jax.nn.pretrained import hub
from tests.commands import shop
from tests.commands.test_update import holders

# Each customer has all but one of the five goods of a shelf.
ORDERS = "customer_id,email,sku\n" + "".join(
    f"{f'client{n}' if n else ''},p{n}@example.com,{'tea' if n % 2 else 'pen'}{k}\n"
    for n in range(40)
    for k in range(5)
    if k != n % 5
)


@pytest.fixture
def orders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := pathlib.Path("orders.csv")).write_text(ORDERS)
    return path


def test_orders_alone_make_a_run_that_needs_no_model(orders, monkeypatch, capsys):
    monkeypatch.setattr(hub, "model_folder", lambda *_, **__: pytest.fail("A pretrained model was asked for."))
    train = ["train", "--config", "small_grounded", "--events", "orders.csv", "--workdir", "run"]
    assert main(train) == main(train) == 0
    explainer = exrec_jax.load("run")
    explainer.warm_up()
    assert [explainer.recommend(user, 1)[0].item for user in ("client3", "P0@example.com")] == ["tea3", "pen0"]
    assert main(["update", "run", "--out", "new", "--events", "orders.csv", "--forget", "p13@example.com"]) == 0
    assert "0 reviews, 156 events" in capsys.readouterr().out
    assert holders("run", "client13") and holders("new", "client13", "example.com") == []
    orders.write_text(ORDERS + "client1,,pen1\n")
    assert main(train) != 0 and "different corpus" in capsys.readouterr().err


def test_a_network_needs_reviews(orders, capsys):
    assert main(["train", "--config", "small_peter", "--events", "orders.csv"]) != 0
    assert "learns from reviews" in capsys.readouterr().err


@pytest.mark.xdist_group("shop")
def test_orders_join_a_corpus_and_count_as_seen(orders, shop_run):
    user = shop.rows()[0][0]
    best = exrec_jax.load(shop_run).recommend(user, 1)[0].item
    orders.write_text(f"user,item\n{user},{best}\n")
    train = ["train", "--config", "small_grounded", "--data", str(shop_run / "corpus"), "--events", "orders.csv"]
    assert main([*train, "--workdir", "run"]) == main([*train, "--workdir", "run"]) == 0
    assert best not in [offer.item for offer in exrec_jax.load("run").recommend(user, 20)]

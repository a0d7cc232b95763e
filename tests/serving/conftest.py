import pytest

from exrec_jax.serving.server import open_app
from tests.serving import shop
from tests.serving.fakes import client_of


@pytest.fixture(scope="session")
def shop_run(tmp_path_factory):
    return shop.train(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="module")
def shop_client(shop_run):
    with client_of(open_app(str(shop_run))) as client:
        yield client

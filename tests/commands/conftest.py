import pytest

import exrec_jax
from tests.commands import shop


@pytest.fixture(scope="session")
def shop_run(tmp_path_factory):
    """A grounded run of the small shop. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("shop")
    export = shop.write(folder / "export.csv", shop.rows())
    exrec_jax.train_model("small_grounded", data=export, workdir=folder / "run")
    return folder / "run"

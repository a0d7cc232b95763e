import os
import pathlib

import pytest
from hypothesis import settings

os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of third-party data, which cannot be redistributed."""
    folder = pathlib.Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the third-party data in ../shared/data")
    return folder

import csv
import logging
import pathlib

import pytest

from exrec_jax.data.preparing.preparation import prepare_corpus

FAULTS = pathlib.Path(__file__).parents[2] / "faults"


@pytest.fixture
def fault(tmp_path, caplog):
    """Prepares a file of tests/faults."""
    caplog.set_level(logging.INFO, "exrec_jax")
    return lambda name, **options: prepare_corpus(FAULTS / name, tmp_path / "fault", **options)


@pytest.fixture
def clean(caplog):
    """The 90 rows of clean.csv, to be spoilt."""
    caplog.set_level(logging.INFO, "exrec_jax")
    return list(csv.DictReader((FAULTS / "clean.csv").read_text(encoding="utf-8").splitlines()))

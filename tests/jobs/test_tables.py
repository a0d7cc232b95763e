import json
import pathlib

import pandas as pd
import pytest

import exrec_jax
from exrec_jax.data.corpus.format import open_corpus
from tests import tiny

CLEAN = pathlib.Path(__file__).parents[1] / "faults" / "clean.csv"


def test_a_table_trains_as_its_file_does_and_the_run_keeps_the_corpus(tmp_path):
    run, settings = tmp_path / "run", tiny.settings("nrt")
    result = exrec_jax.train_model(settings, data=pd.read_csv(CLEAN), workdir=run)
    stored = json.loads((run / "config.json").read_text())["data"]["path"]
    assert open_corpus(stored).digest == exrec_jax.prepare_corpus(CLEAN, tmp_path / "corpus").digest
    for data in (pd.read_csv(CLEAN), CLEAN):
        assert exrec_jax.train_model(settings, data=data, workdir=run) == result


def test_a_table_with_unusual_names_is_sent_to_prepare_corpus(tmp_path):
    table = pd.read_csv(CLEAN).rename(columns={"user": "who"})
    with pytest.raises(exrec_jax.InputError, match=r"(?s)user=NAME.*prepare_corpus"):
        exrec_jax.train_model(tiny.settings("nrt"), data=table, workdir=tmp_path / "run")

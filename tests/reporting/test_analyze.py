import json
import shutil

import matplotlib.image
import numpy as np
import pytest

import exrec_jax
from exrec_jax import analyze
from tests import tiny


@pytest.mark.xdist_group("cvae")
def test_runs_are_plotted_side_by_side_with_their_numbers(tiny_corpus, tmp_path, capsys):
    exrec_jax.train_model(tiny.settings("cvae"), data=tiny_corpus, workdir=tmp_path / "a")
    shutil.copytree(tmp_path / "a", tmp_path / "$b_{$")
    assert analyze.main([str(tmp_path / "a"), str(tmp_path / "$b_{$")]) == 0
    numbers = json.loads((tmp_path / "a/analysis/analysis.json").read_text())
    assert numbers == json.loads(capsys.readouterr().out)
    assert numbers["a"] == numbers["$b_{$"]
    assert numbers["a"]["rows"] == 20
    assert -8 < numbers["a"]["uniformity"] < 0 < numbers["a"]["alignment"] < 4
    np.testing.assert_allclose(np.diagonal(numbers["a"]["mutual_information"]), [1, 1])
    for name in ("condition_signal.png", "mutual_information.png"):
        assert matplotlib.image.imread(tmp_path / "a/analysis" / name).std() > 0


def test_a_model_without_latents_is_refused(tiny_run, tmp_path, capsys):
    assert analyze.main([str(tiny_run), "--out", str(tmp_path / "plots")]) == 2
    assert "small_cvae" in capsys.readouterr().err
    assert not (tmp_path / "plots").exists()

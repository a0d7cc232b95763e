import json
import os
import subprocess
import sys

import pytest

from exrec_jax import benchmark
from exrec_jax.jobs.benchmark import grounded
from tests import tiny


def test_figures_count_the_arithmetic_of_real_tokens(tmp_path, tiny_corpus):
    config = tiny.write_config(tmp_path / "tiny.py", tiny.settings("peter"))
    command = [sys.executable, "-m", "exrec_jax.benchmark", "--config", config, "--data", tiny_corpus]
    done = subprocess.run([*command, "--rounds", "1", "--json"], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)
    size, words = figures["data"]["vocabulary"], figures["data"]["tokens_per_row"]["text"]
    width, wide, places = tiny.MODELS["peter"]["width"], tiny.MODELS["peter"]["feed_forward"], words + 2
    block = places * (4 * width**2 + 2 * width * wide) + 2 * places**2 * width
    forward = block + (words + 1) * width * size + width**2
    # A product costs two more backwards, and the output's bias gets its gradient by a product too.
    rows = figures["training"]["useful_flops_per_step"] / (6 * forward + 2 * words * size)
    # 90 rows fill six batches of 16, so a batch may lack one row or two.
    assert rows == pytest.approx(round(rows), abs=0.1) and round(rows) in (14, 15, 16)
    assert figures["decoding"]["texts_per_second"] > 0
    assert figures["peak_memory"]["host_bytes"] > 0
    assert "runs" not in os.listdir(tmp_path)


def test_the_grounded_model_is_timed_at_indexing_and_answering(tiny_corpus):
    command = [sys.executable, "-m", "exrec_jax.benchmark", "--config", "small_grounded", "--data", tiny_corpus]
    done = subprocess.run([*command, "--rounds", "2", "--json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)
    assert (figures["data"]["training_rows"], figures["data"]["users"]) == (130, 10)
    assert 0.2 < figures["decoding"]["share_answered"] <= 1
    assert "130 reviews, 10 users" in grounded.format_figures(figures)


def test_no_rounds_is_refused(capsys):
    assert benchmark.main(["--config", "small_peter", "--rounds", "0"]) == 2
    assert "--rounds" in capsys.readouterr().err

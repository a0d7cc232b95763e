import typing

import numpy as np

import exrec_jax
from exrec_jax import compare
from exrec_jax.config.schema import EvalConfig
from exrec_jax.evaluation.metrics import content
from exrec_jax.evaluation.metrics.bootstrap import mean_of
from exrec_jax.evaluation.metrics.registry import EXTRAS, METRICS, Metric
from tests.reporting.made_runs import make_run


def test_one_entry_brings_a_metric_to_the_scorer_the_floors_and_the_tables(tmp_path, monkeypatch, capsys):
    def length(predictions, context):
        return mean_of(np.array(list(map(len, predictions.words))))

    monkeypatch.setattr(content, "length", length, raising=False)
    entry = Metric("content:length", "Words in an explanation.", "Words", digits=1, better="lower", resampled=True)
    monkeypatch.setitem(METRICS, "length", entry)
    assert exrec_jax.score(["a", "b"], ["one two three", "one two"])["length"] == 2.5
    flags = ["--metrics", "length", "--against", "Constant sentence", "--format", "latex"]
    assert compare.main([str(make_run(tmp_path / "terse", skill=0)), *flags]) == 0
    table = capsys.readouterr().out
    assert all(part in table for part in (r"Words$\downarrow$", r"\textbf{3.0}$^{**}$", "Consensus sentence"))


def test_a_config_can_ask_for_every_extra():
    assert set(typing.get_args(typing.get_args(typing.get_type_hints(EvalConfig)["extras"])[0])) == set(EXTRAS)

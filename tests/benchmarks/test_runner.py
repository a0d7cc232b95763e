import importlib
import json

import numpy as np
import pytest

from benchmarks import extractor_accuracy, hlo
from benchmarks.__main__ import docstrings, main


@pytest.mark.parametrize("name", docstrings())
def test_a_benchmark_imports_and_has_help(name, capsys):
    """They use the package's internal names, so moving one would otherwise break them unseen."""
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    assert f"python -m benchmarks {name}" in capsys.readouterr().out
    assert callable(importlib.import_module(f"benchmarks.{name}").measure)


@pytest.mark.parametrize("failures", [[], ["a part"]])
def test_the_output_is_json_alone_and_failures_set_the_status(failures, monkeypatch, capsys):
    def measure(arguments):
        print("progress")
        return {"share": np.float32(1 / 3), "failures": failures}

    monkeypatch.setattr(extractor_accuracy, "measure", measure)
    assert main(["extractor_accuracy", "a.txt"]) == len(failures)
    report = json.loads(capsys.readouterr().out)
    assert (report["share"], report["arguments"]["files"]) == (0.3333, ["a.txt"]) and "cores" in report["hardware"]


def test_launches_count_kernels_and_a_loops_trips_but_not_views_or_what_is_fused():
    text = """
%fused (a: f32[4]) -> f32[4] {
  %a = f32[4]{0} parameter(0)
  ROOT %b = f32[4]{0} add(%a, %a)
}
%body (a: f32[4]) -> f32[4] {
  %a = f32[4]{0} parameter(0)
  ROOT %b = f32[4]{0} fusion(%a), kind=kLoop, calls=%fused
}
ENTRY %main (a: f32[4]) -> f32[2,2] {
  %a = f32[4]{0} parameter(0)
  %b = f32[4]{0} while(%a), condition=%test, body=%body, backend_config={"known_trip_count":{"n":"3"}}
  %c = f32[4]{0} custom-call(%b), custom_call_target="__cublas$gemm"
  ROOT %d = f32[2,2]{1,0} bitcast(%c)
}
"""
    assert hlo.kernel_launches(text) == 3 + 1

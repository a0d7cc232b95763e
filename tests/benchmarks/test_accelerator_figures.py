"""Rehearses the command for a GPU's figures on the CPU. TORCH_PYTHON may name another Python that has PyTorch."""

import argparse
import importlib.util
import json
import math
import os
import subprocess
import sys
import textwrap
import time

import pytest

from benchmarks import accelerator_figures
from benchmarks.comparison import sides

TORCH_PYTHON = os.environ.get("TORCH_PYTHON") or (sys.executable if importlib.util.find_spec("torch") else None)
# It answers as either side does, but for the methods that FAULTS makes raise, crash or hang.
STAND_IN = """
    import json, os, time
    from benchmarks.comparison import sides

    ANSWERS = {
        "describe": {"batch_size": 16, "batches_in_a_round": 1},
        "losses": [{"text": 5.0}],
        "export": {"text": 5.0},
        "load": {"text": 5.0},
        "memory": {},
    }

    class StandIn:
        def __init__(self, dtype=None, config="", settings=(), rehearse=False, **others):
            self.name = f"torch {dtype}" if dtype else f"{config} {settings[0]} {'device' if rehearse else 'cpu'}"
            self.seconds = 3.0 if dtype else 1.0

        def __getattr__(self, method):
            fault = json.loads(os.environ["FAULTS"]).get(f"{self.name} {method}")
            if fault == "raise":
                raise MemoryError("no room")
            if fault == "crash":
                os.write(2, b"last words")
                os._exit(1)
            time.sleep(3600 * (fault == "hang"))
            answers = ANSWERS | {"train": self.seconds, "decode": [self.seconds, ["a text"]]}
            return lambda *arguments: [{"text": float("nan")}] if fault == "nan" else answers[method]

    sides.serve(StandIn)
"""


def records(folder):
    lines = map(json.loads, (folder / "results.jsonl").read_text().splitlines())
    return {(line["part"], line.get("model"), line.get("dtype")): line for line in lines}


def benchmark(*flags, **variables):
    command, variables = [sys.executable, "-m", "benchmarks", *flags], os.environ | variables
    return subprocess.run(command, capture_output=True, text=True, env=variables, cwd=sides.CHECKOUT)


def figures(folder, *flags):
    return benchmark("accelerator_figures", "--out", folder, *flags, JAX_PLATFORMS="cpu", HF_HOME=str(folder / "none"))


def test_a_tiny_rehearsal_checks_times_and_trains(tmp_path, tiny_corpus):
    flags = ["--tiny", "--models=peter", "--dtypes=bfloat16", "--run=peter", "--epochs=2", "--rounds=2", "--minutes=30"]
    done = figures(
        tmp_path, *flags, "--eager", f"--data={tiny_corpus}", f"--torch-python={TORCH_PYTHON or sys.executable}"
    )
    found = records(tmp_path)
    failed = [key[0] for key, record in found.items() if "error" in record]
    assert (done.returncode, failed) == ((0, []) if TORCH_PYTHON else (1, ["baseline"])), done.stdout + done.stderr
    assert json.loads(done.stdout)["training peter bfloat16"]["seconds"]["exrec_jax"] > 0
    assert 0 < found["against the cpu", "peter", "bfloat16"]["difference"] < 0.05
    for part in ("training", "decoding"):
        assert len(found[part, "peter", "bfloat16"]["rounds"]["exrec_jax"]) == 2
    assert found["run: validation", None, None]["epoch"] == 2
    (run,) = (record for key, record in found.items() if key[:2] == ("run", "peter"))  # In this CPU's faster dtype.
    assert run["synthetic"] and len(run["sentences"]) == 5 and math.isfinite(run["scores"]["text_ppl"])


@pytest.mark.skipif(not TORCH_PYTHON, reason="needs PyTorch, here or in the Python that TORCH_PYTHON names")
@pytest.mark.parametrize("model", ["peter", "diffusion", "cvae"])
def test_the_baseline_has_our_losses_and_writes_our_texts(model):
    flags = ["--tiny", "--eager", "--rounds=1", f"--models={model}", f"--torch-python={TORCH_PYTHON}"]
    done = benchmark("against_pytorch", *flags, "--dtype=float32")
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout)[model]["first_decoding"]["same_texts"] == 16


def test_a_machine_without_a_gpu_is_refused_before_any_work(tmp_path):
    done = figures(tmp_path)
    assert done.returncode == 1 and "no GPU" in done.stderr
    assert list(records(tmp_path)) == [("machine", None, None)]


@pytest.fixture
def with_faults(tmp_path, monkeypatch):
    """Compares the three models through stand-ins for the sides, and returns the records."""
    (tmp_path / "stand_ins").mkdir()
    for name in ("jax_side.py", "torch_side.py"):
        (tmp_path / "stand_ins" / name).write_text(textwrap.dedent(STAND_IN))
    monkeypatch.setattr(sides, "PACKAGE", "stand_ins")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    accelerator_figures.add_arguments(parser := argparse.ArgumentParser())

    def compare(faults):
        monkeypatch.setenv("FAULTS", json.dumps(faults))
        work = accelerator_figures.Figures(parser.parse_args(["--tiny", f"--out={tmp_path}"]), tmp_path)
        work.compare(["peter", "diffusion", "cvae"], time.monotonic() + 600)
        return records(tmp_path), accelerator_figures.summary(work.results)

    return compare


def test_a_part_that_fails_loses_no_other(with_faults):
    found, summary = with_faults(
        {
            "tripadvisor_peter train.dtype=float32 device losses": "crash",
            "tripadvisor_diffusion train.dtype=float32 device decode": "raise",
            "tripadvisor_diffusion train.dtype=bfloat16 device losses": "nan",
            "tripadvisor_cvae train.dtype=float32 cpu losses": "crash",
            "torch bfloat16 train": "crash",
        }
    )
    assert "last words" in found["first steps", "peter", "float32"]["error"]
    assert "no room" in found["decoding", "diffusion", "float32"]["error"]
    assert found["against the cpu", "diffusion", "bfloat16"]["agrees"] is False
    assert found["against the cpu", "peter", "bfloat16"]["agrees"] is True
    assert ("against the cpu", "cvae", "float32") not in found
    for model in ("diffusion", "cvae"):
        assert found["training", model, "float32"]["ratio"] == {"pytorch": 3}
    for model in ("peter", "diffusion", "cvae"):
        assert "last words" in found["baseline's first steps", model, "bfloat16"]["error"]
        assert found["training", model, "bfloat16"]["seconds"] == {"exrec_jax": 1}
        assert found["decoding", model, "bfloat16"]["seconds"] == {"exrec_jax": 1}
    assert "cpu cvae" in summary["failures"]


def test_a_side_that_hangs_is_ended_at_its_deadline(with_faults, monkeypatch):
    monkeypatch.setenv("FAULTS", json.dumps({"torch float32 train": "hang"}))
    side = sides.Side(sys.executable, "torch_side", dtype="float32")
    assert side("memory") == {}
    side.deadline = time.monotonic() + 0.1
    with pytest.raises(sides.SideError, match="ran out of time in 'train'"):
        side("train", 1)
    side.deadline = None
    with pytest.raises(sides.SideError, match="stopped in 'memory'"):
        side("memory")

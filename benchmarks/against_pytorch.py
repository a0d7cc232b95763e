"""Alternates exrec_jax and a PyTorch baseline under `torch.compile` at the papers' size, and gives the ratios.

Each side has a process of its own with the same allocator settings, and waits while the other is timed. Both get the
same weights and batches of a synthetic corpus of TripAdvisor's shape, and both write 15 words for every row. Decoding
is timed beside the baseline with a key-value cache, compiled, and without one, eagerly. It runs on a GPU if JAX sees
one. It fails if the two sides disagree about the loss.

Both sides take the precision that `train.dtype=auto` does here: bfloat16, which is `autocast` in PyTorch, only where
the hardware has instructions for it.

    python -m benchmarks against_pytorch [--torch-python OTHER/bin/python]
"""

import argparse
import contextlib
import subprocess
import sys
from typing import Any

from benchmarks.comparison.pair import MODELS, TINY_SHAPE, Comparison, jax_side
from benchmarks.comparison.sides import Side, SideError
from benchmarks.measuring import positive
from exrec_jax.data.corpus.synthetic import TRIPADVISOR_BRIEF


def compare(pair: Comparison, about: dict[str, Any], arguments: argparse.Namespace) -> dict[str, Any]:
    if about["device_count"] > 1 or about["backend"] not in ("cpu", "gpu"):
        sys.exit("The baseline uses one CPU or CUDA device. Set CUDA_VISIBLE_DEVICES=0 or JAX_PLATFORMS=cpu.")
    rounds = arguments.rounds or (3 if about["backend"] == "cpu" and pair.model != "peter" else 9)
    pair.ours("train", 1)
    figures = about | {"check": pair.load_baseline()}
    if "decoding" in arguments.parts:
        figures |= {"first_decoding": pair.first_decoding(), "decoding": pair.time_decoding(rounds)}
    if "training" in arguments.parts:
        figures |= {"baseline_warm_up": pair.warm_up_baseline(), "training": pair.time_training(rounds)}
    figures["peak_bytes"] = pair.memory()
    figures["useful_gflop_in_a_step"] = pair.ours("useful_flops") / 1e9
    sides = {"exrec_jax": pair.ours, "pytorch": pair.theirs}
    figures["large_product_gflop_a_second"] = {name: sides[name]("matrix_multiply_rate", 9) / 1e9 for name in sides}
    return figures


def run(model: str, arguments: argparse.Namespace) -> dict[str, Any]:
    shape, tf32 = TINY_SHAPE if arguments.tiny else TRIPADVISOR_BRIEF, arguments.tf32
    with contextlib.closing(jax_side(model, arguments.dtype, shape, settings=arguments.set, tf32=tf32)) as ours:
        about = ours("describe")
        options = {"dtype": arguments.torch_dtype or about["dtype"], "tf32": tf32, "eager": arguments.eager}
        with contextlib.closing(Side(arguments.torch_python, "torch_side", **options)) as theirs:
            return compare(Comparison(model, ours, theirs), about, arguments)


def has_torch(python: str) -> bool:
    check = "import importlib.util as u, sys; sys.exit(not (u.find_spec('torch') and u.find_spec('numpy')))"
    try:
        return subprocess.run([python, "-c", check]).returncode == 0
    except OSError:
        return False


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, parts = parser.add_argument, ["training", "decoding"]
    add("--torch-python", default=sys.executable, help="a Python with torch and NumPy (default: this)")
    add("--models", nargs="+", choices=MODELS, default=list(MODELS))
    add("--parts", nargs="+", choices=parts, default=parts)
    add("--rounds", type=positive, help="turns for each side (default: 9; on a CPU, 3 except for PETER)")
    add("--dtype", choices=["auto", "float32", "bfloat16"], default="auto", help="the precision of both sides")
    add("--torch-dtype", choices=["float32", "bfloat16"], help="another precision for the baseline")
    add("--tf32", action="store_true", help="let both sides multiply float32 in TensorFloat-32 on a GPU")
    add("--eager", action="store_true", help="do not compile the baseline")
    add("--set", nargs="+", default=[], metavar="KEY=VALUE", help="as in --set train.batch_size=32")
    add("--tiny", action="store_true", help="try the script and the loss check on tiny models")


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    if not has_torch(arguments.torch_python):
        sys.exit(f"{arguments.torch_python} cannot import torch and NumPy. Install them, or pass --torch-python.")
    figures, failures = {}, []
    for model in arguments.models:
        try:
            figures[model] = found = run(model, arguments)
        except SideError as error:
            failures.append(f"{model}: {error}")
            continue
        failures += [f"{model}: {found[part]['error']}" for part in arguments.parts if "error" in found[part]]
        if found["check"]["difference"] >= (0.05 if found["dtype"] == "bfloat16" else 2e-3 if arguments.tf32 else 2e-5):
            failures.append(f"{model}: the two sides disagree about the loss, so the times are not of the same model.")
    return figures | {"failures": failures}

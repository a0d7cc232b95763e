"""Alternates exrec_jax and an eager PyTorch baseline at the papers' size, in float32, and prints the ratios.

Each side has a process of its own with the same allocator settings, and waits while the other is timed. Both get the
same weights and batches of a synthetic corpus of TripAdvisor's shape, and both write 15 words for every row. It runs
on a GPU if JAX sees one. It fails if the two sides disagree about the loss.

    python benchmarks/against_pytorch.py [--torch-python OTHER/bin/python]
"""

import argparse
import contextlib
import subprocess
import sys
from typing import Any

from comparison import MODELS, TINY_SHAPE, Comparison, jax_side
from sides import Side, SideError
from tabulate import tabulate

from exrec_jax.data.corpus.synthetic import TRIPADVISOR
from exrec_jax.jobs.benchmark.hardware import describe_host


def timing_rows(name: str, timing: dict[str, Any]) -> list[list[str]]:
    def shown(side: str) -> str:
        seconds = timing["rounds"][side]
        return f"{timing['seconds'][side]:.3g} s ({min(seconds):.3g} to {max(seconds):.3g}, n={len(seconds)})"

    if "error" in timing:
        raise SideError(timing["error"])
    names = {"pytorch": name, "pytorch_encoding_once": "... baseline's encoder run once"}
    return [[names[side], shown("exrec_jax"), shown(side), f"{ratio:.2f}"] for side, ratio in timing["ratio"].items()]


def compare(pair: Comparison, arguments: argparse.Namespace) -> bool:
    about = pair.ours("describe")
    if about["device_count"] > 1 or about["backend"] not in ("cpu", "gpu"):
        sys.exit("The baseline uses one CPU or CUDA device. Set CUDA_VISIBLE_DEVICES=0 or JAX_PLATFORMS=cpu.")
    rounds = arguments.rounds or (3 if about["backend"] == "cpu" and pair.model != "peter" else 9)
    pair.ours("train", 1)
    check, first, training = pair.load_baseline(), pair.first_decoding(), pair.time_training(rounds)
    rows = timing_rows("training, a step", training) + timing_rows(
        "greedy decoding, a batch", pair.time_decoding(rounds)
    )
    ours, theirs = pair.memory().values()
    for place in ("host", "device"):
        if ours[place]:
            sizes = [f"{side[place] / 1e9:.2f} GB" for side in (ours, theirs)]
            rows.append([f"peak memory, {place}", *sizes, f"{theirs[place] / ours[place]:.2f}"])
    rate, useful, tokens = pair.ours("matrix_multiply_rate", 9), pair.ours("useful_flops"), about["tokens"]
    rates = [useful / seconds for seconds in training["seconds"].values()]
    rows.append(["useful GFLOP/s", *(f"{r / 1e9:,.1f} ({r / rate:.0%} of {rate / 1e9:,.1f})" for r in rates), ""])
    expected, found = check["terms"].values()
    print(
        f"\n{MODELS[pair.model]}, batches of {about['batch_size']}; {about['devices']}; {check['baseline']}",
        f"a row has {tokens['text']:.1f} tokens of text and {tokens['history']:.1f} of history; "
        f"a step has {useful / 1e9:,.1f} useful GFLOP",
        tabulate(rows, ["", "exrec_jax", "PyTorch", "PyTorch / exrec_jax"], disable_numparse=True),
        "loss terms: " + ", ".join(f"{name} {expected[name]:.6f} and {found[name]:.6f}" for name in expected),
        f"largest relative difference {check['difference']:.1e}",
        "greedy texts: {same_texts} of {texts} are the same".format_map(first),
        sep="\n",
        flush=True,
    )
    return check["difference"] < (2e-3 if arguments.tf32 else 2e-5)


def run(model: str, arguments: argparse.Namespace) -> bool:
    shape, tf32 = TINY_SHAPE if arguments.tiny else TRIPADVISOR, arguments.tf32
    with (
        contextlib.closing(jax_side(model, "float32", shape, tf32=tf32)) as ours,
        contextlib.closing(Side(arguments.torch_python, "side_torch.py", dtype="float32", tf32=tf32)) as theirs,
    ):
        return compare(Comparison(model, ours, theirs), arguments)


def has_torch(python: str) -> bool:
    check = "import importlib.util as u, sys; sys.exit(not (u.find_spec('torch') and u.find_spec('numpy')))"
    try:
        return subprocess.run([python, "-c", check]).returncode == 0
    except OSError:
        return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--torch-python", default=sys.executable, help="a Python with torch and NumPy (default: this)")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["peter", "diffusion"])
    parser.add_argument("--rounds", type=int, help="turns for each side (default: 9; on a CPU, 3 except for PETER)")
    parser.add_argument("--tf32", action="store_true", help="let both sides multiply in TensorFloat-32 on a GPU")
    parser.add_argument("--tiny", action="store_true", help="try the script and the loss check on tiny models")
    arguments = parser.parse_args()
    if not has_torch(arguments.torch_python):
        parser.error(f"{arguments.torch_python} cannot import torch and NumPy. Install them, or pass --torch-python.")
    print(f"{describe_host()}; {'TensorFloat-32' if arguments.tf32 else 'float32'}; synthetic data", flush=True)
    try:
        agreed = [run(model, arguments) for model in arguments.models]
    except SideError as error:
        sys.exit(str(error))
    if not all(agreed):
        sys.exit("The two sides disagree about the loss, so the times are not of the same model.")


if __name__ == "__main__":
    main()

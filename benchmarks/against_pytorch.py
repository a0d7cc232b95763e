"""Alternates exrec_jax and an eager PyTorch baseline at the papers' size, in float32, and prints the ratios.

Each side has a process of its own with the same allocator settings, and waits while the other is timed. Both get the
same weights and batches of a synthetic corpus of TripAdvisor's shape, and both write 15 words for every row. It runs
on a GPU if JAX sees one. It fails if the two sides disagree about the loss.

    python benchmarks/against_pytorch.py [--torch-python OTHER/bin/python]
"""

import argparse
import dataclasses
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import sides
from tabulate import tabulate

from exrec_jax.corpus.synthetic import TRIPADVISOR, Shape
from exrec_jax.jobs.benchmark.hardware import describe_host

Call = Callable[..., Any]
MODELS = {"peter": "PETER", "diffusion": "Diffusion-EXR"}
TINY_SHAPE = Shape(users=50, items=40, rows=4000, words=200)
TINY_SETTINGS = ["model.width=16", "model.feed_forward=32", "train.batch_size=16", "eval.batch_size=16"]


def timing_row(name: str, ours: list[float], theirs: list[float]) -> list[str]:
    def shown(seconds: list[float]) -> str:
        return f"{statistics.median(seconds):.3g} s ({min(seconds):.3g} to {max(seconds):.3g}, n={len(seconds)})"

    return [name, shown(ours), shown(theirs), f"{statistics.median(theirs) / statistics.median(ours):.2f}"]


def time_decoding(ours: Call, theirs: Call, rounds: int, has_encoder: bool, on_cpu: bool) -> tuple[list[Any], str]:
    texts = ours("decode")[1]
    same = sum(a == b for a, b in zip(texts, theirs("decode", True)[1], strict=True))
    mine, once, again = [], [], []
    for number in range(rounds):
        mine.append(ours("decode")[0])
        if has_encoder:
            once.append(theirs("decode", True)[0])
        # On a CPU, encoding again for each word takes over a minute a batch.
        if not (has_encoder and on_cpu) or number == rounds // 2:
            again.append(theirs("decode", False)[0])
    rows = [timing_row("greedy decoding, a batch", mine, again)]
    rows += [timing_row("... baseline's encoder run once", mine, once)] if once else []
    return rows, f"greedy texts: {same} of {len(texts)} are the same"


def compare(model: str, ours: Call, theirs: Call, expected: dict[str, float], arguments: argparse.Namespace) -> bool:
    about, found = ours("describe"), theirs("terms")
    steps, on_cpu = about["batches_in_a_round"], about["backend"] == "cpu"
    rounds = arguments.rounds or (3 if on_cpu and model == "diffusion" else 9)
    # Decoding comes first, while the two sides still have the same weights.
    decoding, agreement = time_decoding(ours, theirs, rounds, model == "diffusion", on_cpu)
    theirs("train", 1)
    mine, other = zip(*[(ours("train", steps), theirs("train", steps)) for _ in range(rounds)], strict=True)
    rows = [timing_row("training, a step", list(mine), list(other)), *decoding]
    memory = ours("memory"), theirs("memory")
    for place in ("host", "device"):
        if memory[0][place]:
            sizes = [f"{side[place] / 1e9:.2f} GB" for side in memory]
            rows.append([f"peak memory, {place}", *sizes, f"{memory[1][place] / memory[0][place]:.2f}"])
    rate, useful = ours("matrix_multiply_rate", 9), ours("useful_flops")
    rates = [useful / statistics.median(seconds) for seconds in (mine, other)]
    rows.append(["useful GFLOP/s", *(f"{r / 1e9:,.1f} ({r / rate:.0%} of {rate / 1e9:,.1f})" for r in rates), ""])
    difference, tokens = max(abs(expected[name] - found[name]) for name in expected), about["tokens"]
    print(
        f"\n{MODELS[model]}, batches of {about['batch_size']}; {about['devices']}; {theirs('describe')}",
        f"a row has {tokens['text']:.1f} tokens of text and {tokens['history']:.1f} of history; "
        f"a step has {useful / 1e9:,.1f} useful GFLOP",
        tabulate(rows, ["", "exrec_jax", "PyTorch", "PyTorch / exrec_jax"], disable_numparse=True),
        "loss terms: " + ", ".join(f"{name} {expected[name]:.6f} and {found[name]:.6f}" for name in expected),
        f"largest difference {difference:.1e}; {agreement}",
        sep="\n",
        flush=True,
    )
    return difference < (1e-2 if arguments.tf32 else 1e-4)


def run(model: str, arguments: argparse.Namespace) -> bool:
    shape, settings = (TINY_SHAPE, TINY_SETTINGS) if arguments.tiny else (TRIPADVISOR, [])
    chosen = {"config": f"tripadvisor_{model}", "settings": settings, "shape": dataclasses.asdict(shape)}
    with (
        tempfile.TemporaryDirectory() as folder,
        sides.started(sys.executable, "side_jax.py", **chosen, tf32=arguments.tf32) as ours,
    ):
        about = ours("describe")
        if about["device_count"] > 1 or about["backend"] not in ("cpu", "gpu"):
            sys.exit("The baseline uses one CPU or CUDA device. Set CUDA_VISIBLE_DEVICES=0 or JAX_PLATFORMS=cpu.")
        # This compiles the step, and moves the weights that start at zero, so that the check covers them too.
        ours("train", 1)
        expected = ours("export", folder, 10 * about["batches_in_a_round"])
        given = {"folder": folder, "device": "cpu" if about["backend"] == "cpu" else "cuda", "tf32": arguments.tf32}
        with sides.started(arguments.torch_python, "side_torch.py", **given) as theirs:
            return compare(model, ours, theirs, expected, arguments)


def has_torch(python: str) -> bool:
    check = "import importlib.util as u, sys; sys.exit(not (u.find_spec('torch') and u.find_spec('numpy')))"
    try:
        return subprocess.run([python, "-c", check]).returncode == 0
    except OSError:
        return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--torch-python", default=sys.executable, help="a Python with torch and NumPy (default: this)")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--rounds", type=int, help="turns for each side (default: 9; 3 for Diffusion-EXR on a CPU)")
    parser.add_argument("--tf32", action="store_true", help="let both sides multiply in TensorFloat-32 on a GPU")
    parser.add_argument("--tiny", action="store_true", help="try the script and the loss check on tiny models")
    arguments = parser.parse_args()
    if not has_torch(arguments.torch_python):
        parser.error(f"{arguments.torch_python} cannot import torch and NumPy. Install them, or pass --torch-python.")
    print(f"{describe_host()}; {'TensorFloat-32' if arguments.tf32 else 'float32'}; synthetic data", flush=True)
    agreed = [run(model, arguments) for model in arguments.models]
    if not all(agreed):
        sys.exit("The two sides disagree about the loss, so the times are not of the same model.")


if __name__ == "__main__":
    main()

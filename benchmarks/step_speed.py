"""Times a CPU's training step in bfloat16, and without each of its choices in backend.py, against the usual step.

The variants take turns, on a synthetic corpus of TripAdvisor's shape. It gives the medians of the seconds on the clock
and of the CPU's, which other work on the machine disturbs less.
"""

import argparse
import dataclasses
from typing import Any

import numpy as np

from benchmarks.measuring import timed
from exrec_jax.config.loading import load_config
from exrec_jax.data.corpus import synthetic
from exrec_jax.jobs.benchmark.workload import Workload
from exrec_jax.nn import backend, sharding
from exrec_jax.system import machine

CHOICES = ("packs_tokens", "chunks_loss", "hand_written")


def time_step(work: Workload, choices: backend.Backend) -> tuple[float, float]:
    with backend.assuming(choices), timed() as cost:
        work.train(1)
    return cost["seconds"], cost["cpu_seconds"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--configs", nargs="+", default=["tripadvisor_peter", "tripadvisor_diffusion"])
    parser.add_argument("--dtypes", nargs="*", choices=["bfloat16"], default=["bfloat16"], help="besides float32")
    parser.add_argument("--without", nargs="+", choices=CHOICES, default=[], help="choices to turn off, one at a time")
    parser.add_argument("--rounds", type=int, default=9)


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    machine.keep_freed_memory()
    sharding.start_jax()
    corpus, figures = synthetic.make_corpus(synthetic.TRIPADVISOR_BRIEF), {}
    variants = {dtype: (dtype, backend.CPU) for dtype in ("float32", *arguments.dtypes)}
    for choice in arguments.without:
        variants[f"without {choice}"] = "float32", dataclasses.replace(backend.CPU, **{choice: False})
    for name in arguments.configs:
        sides = []
        for dtype, choices in variants.values():
            with backend.assuming(choices):
                sides.append((Workload(load_config(name, {"train.dtype": dtype}), corpus), choices))
        # The first round compiles.
        medians = np.median([[time_step(*side) for side in sides] for _ in range(arguments.rounds + 1)][1:], axis=0)
        figures[name] = {
            variant: {
                "seconds": wall,
                "ratio": wall / medians[0, 0],
                "cpu_seconds": cpu,
                "cpu_ratio": cpu / medians[0, 1],
            }
            for variant, (wall, cpu) in zip(variants, medians, strict=True)
        }
    return figures

"""Times a CPU's training step in bfloat16, and without each of its choices in backend.py, against the usual step.

The variants take turns, on a synthetic corpus of TripAdvisor's shape. It prints the medians of the seconds on the clock
and of the CPU's, which other work on the machine disturbs less.
"""

import argparse
import dataclasses
import time

import numpy as np

from exrec_jax.system import machine

CHOICES = ("packs_tokens", "chunks_loss", "hand_written")
ROW = "{:24}{:24}{:>9}{:>8}{:>9}{:>8}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--configs", nargs="+", default=["tripadvisor_peter", "tripadvisor_diffusion"])
    parser.add_argument("--dtypes", nargs="*", choices=["bfloat16"], default=["bfloat16"], help="besides float32")
    parser.add_argument("--without", nargs="+", choices=CHOICES, default=[], help="choices to turn off, one at a time")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    machine.keep_freed_memory()
    from exrec_jax.config.loading import load_config
    from exrec_jax.data.corpus import synthetic
    from exrec_jax.jobs.benchmark.workload import Workload
    from exrec_jax.nn import backend

    def timed(work: Workload, choices: backend.Backend) -> tuple[float, float]:
        start = time.process_time()
        with backend.assuming(choices):
            return work.train(1), time.process_time() - start

    machine.use_compilation_cache()
    corpus = synthetic.make_corpus(synthetic.TRIPADVISOR_BRIEF)
    variants = {dtype: (dtype, backend.CPU) for dtype in ("float32", *arguments.dtypes)}
    for choice in arguments.without:
        variants[f"without {choice}"] = "float32", dataclasses.replace(backend.CPU, **{choice: False})
    print(ROW.format("config", "variant", "clock s", "ratio", "CPU s", "ratio"))
    for name in arguments.configs:
        sides = []
        for dtype, choices in variants.values():
            with backend.assuming(choices):
                sides.append((Workload(load_config(name, {"train.dtype": dtype}), corpus), choices))
        # The first round compiles.
        seconds = np.median([[timed(*side) for side in sides] for _ in range(arguments.rounds + 1)][1:], axis=0)
        for variant, own in zip(variants, seconds, strict=True):
            figures = np.column_stack([own, own / seconds[0]]).ravel()
            print(ROW.format(name, variant, *(f"{figure:.2f}" for figure in figures)), flush=True)


if __name__ == "__main__":
    main()

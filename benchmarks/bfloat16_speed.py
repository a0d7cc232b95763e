"""Times a training step in float32 and in bfloat16, taking turns, on a synthetic corpus of TripAdvisor's shape.

It prints the medians of the seconds on the clock and of the CPU's, which other work on the machine disturbs less.
"""

import argparse
import time

import numpy as np

from exrec_jax import machine

DTYPES = ("float32", "bfloat16")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--configs", nargs="+", default=["tripadvisor_peter", "tripadvisor_diffusion"])
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    machine.keep_freed_memory()
    from exrec_jax.config.loading import load_config
    from exrec_jax.corpus import synthetic
    from exrec_jax.jobs.benchmark.workload import Workload

    def timed(work: Workload) -> tuple[float, float]:
        start = time.process_time()
        return work.train(1), time.process_time() - start

    machine.use_compilation_cache()
    corpus = synthetic.make_corpus(synthetic.TRIPADVISOR_BRIEF)
    for name in arguments.configs:
        sides = [Workload(load_config(name, {"train.dtype": dtype}), corpus) for dtype in DTYPES]
        # The first round compiles.
        seconds = np.median([[timed(work) for work in sides] for _ in range(arguments.rounds + 1)][1:], axis=0)
        for clock, (full, half) in zip(("clock", "CPU"), seconds.T, strict=True):
            print(
                f"{name}, {clock} seconds: float32 {full:.3f}, bfloat16 {half:.3f}, ratio {full / half:.2f}", flush=True
            )


if __name__ == "__main__":
    main()

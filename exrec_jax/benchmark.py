"""Measures the speed and memory of a config's training and decoding on this machine. It saves no run.

Without --data it uses a synthetic corpus of TripAdvisor's shape, whatever data the config names. The model is
untrained, so the end token is barred and every text runs to the length limit; a trained model can stop sooner.

The grounded model has no network, so its indexing and answers are timed, by default on the built-in sample.
"""

import argparse
import json
import sys
from collections.abc import Sequence

from exrec_jax.system import cli, machine
from exrec_jax.system.errors import InputError


def _benchmark(arguments: argparse.Namespace) -> None:
    if arguments.rounds < 1:
        raise InputError(f"--rounds must be at least 1, not {arguments.rounds}.")
    machine.keep_freed_memory()
    import jax

    from exrec_jax.config import loading
    from exrec_jax.data.corpus import synthetic
    from exrec_jax.jobs.benchmark import grounded, speed
    from exrec_jax.jobs.sources import load_corpus
    from exrec_jax.nn import sharding

    settings = loading.parse_settings(arguments.settings)
    settings |= {} if arguments.data is None else {"data.path": arguments.data}
    config = loading.load_config(arguments.config, settings)
    # A program fetched from the cache would make compiling look free.
    jax.config.update("jax_enable_compilation_cache", False)
    sparse = config.network is None
    # The synthetic corpus has no real word, so nothing in it could be quoted.
    if sparse and "data.path" not in settings:
        config = loading.changed(config, {"data.path": None})
    if sparse or "data.path" in settings:
        corpus, name = load_corpus(config), config.data.path or "the built-in synthetic sample"
    else:
        corpus, name = synthetic.make_corpus(synthetic.TRIPADVISOR, config.seed), "synthetic, of TripAdvisor's shape"
    job = grounded if sparse else speed
    with sharding.jax_job(config.sharding.multihost):
        figures = job.measure(config, corpus, name, arguments.rounds)
    if sharding.is_lead():
        print(json.dumps(figures, indent=2) if arguments.json else job.format_figures(figures))


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.make_parser("benchmark", __doc__, "exrec benchmark --config tripadvisor_peter")
    parser.add_argument("--config", required=True, help="a config file, or a shipped config's name")
    parser.add_argument("--data", metavar="PATH", help="a corpus, or anything that `exrec prepare` reads")
    parser.add_argument("--rounds", type=int, default=5, help="timings of which to take the median (default: 5)")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    cli.add_set_flag(parser)
    return cli.run(parser, _benchmark, argv)


if __name__ == "__main__":
    sys.exit(main())

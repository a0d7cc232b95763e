"""`exrec VERB ...`, the same as `python -m exrec_jax.VERB ...`."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from exrec_jax import __version__

VERBS = {
    "prepare": "turn reviews into a corpus",
    "export": "write a corpus as a TensorFlow Datasets folder",
    "train": "train a model and score it",
    "evaluate": "generate and score again",
    "explain": "explain a user and an item, or a file of them",
    "recommend": "write users' recommendations, each explained",
    "highlights": "write what reviewers praise and fault, with counts and quotes",
    "update": "make a new run with reviews added, users forgotten or items removed",
    "score": "score any system's output",
    "compare": "put runs into one results table",
    "reproduce": "train several configs over seeds or splits, then compare them",
    "tune": "search settings on the validation split, then test the winner",
    "analyze": "plot a CVAE's latent space",
    "report": "write one HTML page about runs",
    "serve": "answer requests over HTTP",
    "check": "test a model of your own",
    "benchmark": "measure speed and memory",
    "bundle": "gather the wheels and models for a machine without a network",
}


def main(argv: Sequence[str] | None = None) -> int:
    verbs = "\n".join(f"  {verb:<10} {job}" for verb, job in VERBS.items())
    parser = argparse.ArgumentParser(
        prog="exrec",
        description=f"Explainable recommendation.\n\ncommands:\n{verbs}",
        epilog="example:\n  exrec train --config small_diffusion",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("verb", choices=VERBS, metavar="COMMAND", help="add --help after it for its flags")
    verb = parser.parse_args(sys.argv[1:2] if argv is None else argv[:1]).verb
    if argv is None:  # From here on, this is `python -m exrec_jax.VERB`.
        del sys.argv[1]
    return importlib.import_module(f"exrec_jax.{verb}").main(argv and argv[1:])


if __name__ == "__main__":
    sys.exit(main())

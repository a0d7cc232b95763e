"""Holds a config's model to the contract that training, decoding and sharding rely on. It runs on the CPU."""

import argparse
import logging
import sys
from collections.abc import Sequence

from exrec_jax.system import cli
from exrec_jax.system.errors import TrainingError


def _check(arguments: argparse.Namespace) -> None:
    import jax

    from exrec_jax.config.loading import parse_settings
    from exrec_jax.jobs.contract.checking import check_model

    # An accelerator rounds more coarsely than the checks allow.
    jax.config.update("jax_platforms", "cpu")
    logging.getLogger("exrec_jax").setLevel(logging.WARNING)
    failed = 0
    for claim, breach in check_model(arguments.config, parse_settings(arguments.settings)):
        print(f"FAILED  {claim}\n        {breach}" if breach else f"ok      {claim}", flush=True)
        failed += bool(breach)
    if failed:
        raise TrainingError(f"The model failed {failed} of the checks. docs/research.md describes them.")


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.make_parser("check", __doc__, "exrec check --config my_config.py --set model.width=16")
    parser.add_argument("--config", required=True, help="a config file, or a shipped config's name")
    cli.add_set_flag(parser)
    return cli.run(parser, _check, argv)


if __name__ == "__main__":
    sys.exit(main())

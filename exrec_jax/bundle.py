"""Gathers, on a machine that is online, what a Linux machine without a network needs to run exrec.

The bundle holds this package's wheel, the wheels that the other machine lacks, and the pretrained models of any
configs that you name. Its README.txt says how to install it.
"""

import argparse
import sys
from collections.abc import Sequence

from exrec_jax.system import cli
from exrec_jax.system.packages import check_installed


def _bundle(arguments: argparse.Namespace) -> None:
    check_installed(["packaging", "pip", "uv"], extra="bundle")
    from exrec_jax.jobs.bundle import Target, make_bundle, read_package_list

    target = Target(read_package_list(arguments.packages), arguments.python, arguments.machine)
    print(make_bundle(arguments.out, target, arguments.extra, _models(arguments.config, arguments.settings)))


def _models(configs: Sequence[str], settings: Sequence[str]) -> set[str]:
    if not configs:
        return set()
    from exrec_jax.config.loading import load_config, parse_settings
    from exrec_jax.jobs.requirements import pretrained_models

    return {name for config in configs for name in pretrained_models(load_config(config, parse_settings(settings)))}


def main(argv: Sequence[str] | None = None) -> int:
    example = "exrec bundle --packages freeze.txt --python 3.12 --config tripadvisor_diffusion"
    parser = cli.make_parser("bundle", __doc__, example)
    parser.add_argument(
        "--packages", required=True, metavar="FILE", help="what that machine has: names, or `pip freeze --all` there"
    )
    parser.add_argument("--python", required=True, metavar="3.N", help="that machine's version of Python")
    parser.add_argument("--machine", choices=["x86_64", "aarch64"], default="x86_64", help="`uname -m` there")
    parser.add_argument("--extra", action="append", default=[], help="add an extra, such as cuda; may be repeated")
    parser.add_argument(
        "--config",
        action="append",
        default=[],
        help='add this config\'s models, for an "auto" encoder the English one; may be repeated',
    )
    cli.add_set_flag(parser)
    parser.add_argument("--out", default="exrec-bundle", metavar="FOLDER", help="default: %(default)s")
    return cli.run(parser, _bundle, argv)


if __name__ == "__main__":
    sys.exit(main())

"""Answers requests over HTTP, and serves a page on which to judge a run. Prints its address once it is ready.

On SIGHUP it takes up the run that RUN then names, without dropping a request.
"""

import argparse
import sys
from collections.abc import Sequence

from exrec_jax.system import cli


def _serve(arguments: argparse.Namespace) -> None:
    from exrec_jax.config.loading import parse_settings
    from exrec_jax.serving.server import serve

    settings = parse_settings(arguments.settings)
    serve(arguments.run, arguments.host, arguments.port, settings, access_log=arguments.access_log, page=arguments.page)


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.make_parser("serve", __doc__, "exrec serve runs/small_grounded --port 8000")
    parser.add_argument("run", metavar="RUN", help="a run's folder, or a symbolic link to one")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, default=8000, metavar="N", help="0 picks a free one (default: 8000)")
    parser.add_argument("--access-log", action="store_true", help="log a line of JSON for each request")
    parser.add_argument(
        "--no-page", dest="page", action="store_false", help="leave out the page, which lists users and their reviews"
    )
    cli.add_set_flag(parser)
    return cli.run(parser, _serve, argv)


if __name__ == "__main__":
    sys.exit(main())

"""Answers requests over HTTP, and serves a page on which to judge a run. Prints its address once it is ready.

On SIGHUP it takes up the run that RUN then names, without dropping a request.
"""

import argparse
import signal
import sys
from collections.abc import Sequence


def _serve(arguments: argparse.Namespace) -> None:
    from exrec_jax.config.loading import parse_settings
    from exrec_jax.serving.access import Access, host_name, read_key
    from exrec_jax.serving.server import serve

    settings = parse_settings(arguments.settings)
    hosts = [host_name(given) for given in arguments.allow_host]
    access = Access(hosts, read_key(arguments.key_file), arguments.proxy_authenticates)
    options = {"access_log": arguments.access_log, "page": arguments.page}
    serve(arguments.run, arguments.host, arguments.port, settings, access, **options)


def main(argv: Sequence[str] | None = None) -> int:
    # Before the imports, which take seconds. The run has not been opened yet, so there is nothing to reload.
    if argv is None and hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    from exrec_jax.system import cli

    parser = cli.make_parser("serve", __doc__, "exrec serve runs/small_grounded --port 8000")
    parser.add_argument("run", metavar="RUN", help="a run's folder, or a symbolic link to one")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, default=8000, metavar="N", help="0 picks a free one (default: 8000)")
    parser.add_argument(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="answer to this name too, besides localhost and its own address; may be repeated",
    )
    parser.add_argument(
        "--key-file",
        metavar="FILE",
        help="holds the key that callers must send (default: $EXREC_API_KEY); any address but loopback needs one",
    )
    parser.add_argument(
        "--proxy-authenticates",
        action="store_true",
        help="start without a key on any address, since callers can only come through a proxy that has a login",
    )
    parser.add_argument("--access-log", action="store_true", help="log a line of JSON for each request")
    parser.add_argument(
        "--no-page", dest="page", action="store_false", help="leave out the page, which lists users and their reviews"
    )
    cli.add_set_flag(parser)
    return cli.run(parser, _serve, argv)


if __name__ == "__main__":
    sys.exit(main())

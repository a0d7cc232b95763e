"""Writes one self-contained HTML page: scores beside the floors, training curves, and explanations side by side."""

import argparse
import sys
from collections.abc import Sequence

from exrec_jax.system import cli

# Every report ends with these words, and only a report is replaced.
_SIGNATURE = b'<p class="note">Written by exrec_jax '


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.make_parser("report", __doc__, "exrec report runs/peter runs/diffusion --out report.html")
    parser.add_argument("runs", nargs="+", metavar="RUN", help="as for `exrec compare`, with name=ROW and sees=")
    parser.add_argument("--out", required=True, metavar="FILE.html", help="the page to write")
    return cli.run(parser, _report, argv)


def _report(arguments: argparse.Namespace) -> None:
    from exrec_jax.reporting.page import render_page
    from exrec_jax.reporting.systems import open_systems
    from exrec_jax.system import storage

    out = storage.as_path(arguments.out)
    storage.check_replaceable(out, "an earlier report", lambda page: _SIGNATURE in page)
    page = render_page(open_systems(arguments.runs))
    with storage.reporting_failure(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        storage.write_whole(out, page.encode("utf-8", "replace"))
    print(out)


if __name__ == "__main__":
    sys.exit(main())

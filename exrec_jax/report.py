"""Writes one self-contained HTML page: scores beside the floors, training curves, and searchable explanations."""

import argparse
import sys
from collections.abc import Sequence

from exrec_jax import cli
from exrec_jax.errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.make_parser("report", __doc__, "exrec report runs/peter runs/diffusion --out report.html")
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run, or one evaluation such as RUN/eval/test-2")
    parser.add_argument("--out", required=True, metavar="FILE.html", help="the page to write")
    return cli.run(parser, _report, argv)


def _report(arguments: argparse.Namespace) -> None:
    from etils import epath

    from exrec_jax.reporting.page import render_page
    from exrec_jax.reporting.systems import open_systems

    out = epath.Path(arguments.out)
    if out.is_dir() or (out.exists() and out.suffix.lower() not in (".html", ".htm")):
        raise InputError(f"{out} exists and is not an HTML file. Give --out a name such as report.html.")
    page = render_page(open_systems(arguments.runs))
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(page.encode("utf-8", "replace"))
    print(out)


if __name__ == "__main__":
    sys.exit(main())

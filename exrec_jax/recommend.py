"""Writes users' recommendations, each with its explanation, as JSON Lines, CSV or Parquet."""

import argparse
import sys
from collections.abc import Sequence

from exrec_jax.system import cli
from exrec_jax.system.errors import InputError
from exrec_jax.system.signals import unwinding_on_sigterm

_FILTERS = (
    "k",
    "candidates",
    "exclude",
    "liked",
    "include_reviewed",
    "keywords",
    "order",
    "language",
    "category",
    "min_backers",
)


def _recommend(arguments: argparse.Namespace) -> None:
    if arguments.k < 1:
        raise InputError(f"-k must be 1 or more, not {arguments.k}.")
    if arguments.users is None and arguments.columns is not None:
        raise InputError("--columns names the columns of a file; give one with --users.")
    from exrec_jax.jobs.recommendations import write_recommendations

    with unwinding_on_sigterm():
        filters = {name: getattr(arguments, name) for name in _FILTERS}
        write_recommendations(
            arguments.run, arguments.out, arguments.user, arguments.users, arguments.columns, **filters
        )


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.make_parser("recommend", __doc__, "exrec recommend runs/shop --all -k 10 --out lists.csv")
    parser.add_argument("run", metavar="RUN")
    whom = parser.add_mutually_exclusive_group(required=True)
    whom.add_argument("--user", help="a user's ID, as in the reviews")
    whom.add_argument("--users", metavar="FILE", help="one ID a line, or a table with a column of users")
    whom.add_argument("--all", action="store_true", help="every user that the run knows")
    parser.add_argument("-k", type=int, default=5, metavar="N", help="the items in a list (default: 5)")
    parser.add_argument("--out", metavar="FILE", help="a .jsonl, .csv or .parquet file (default: print JSON Lines)")
    parser.add_argument("--columns", metavar="user=NAME", help="name the column of users in the file")
    filters = parser.add_argument_group("filters, which hold for every list")
    for flag, meaning in (
        ("--candidates", "rank only these"),
        ("--exclude", "never offer these"),
        ("--liked", "add these to each user's history"),
    ):
        filters.add_argument(flag, nargs="+", action="extend", metavar="ITEM", help=meaning)
    filters.add_argument("--category", nargs="+", action="extend", metavar="NAME", help="only items of these")
    filters.add_argument("--include-reviewed", action="store_true", help="also offer what was reviewed or ordered")
    filters.add_argument("--keywords", nargs="+", metavar="WORD", help="only items that reviewers praise for this")
    filters.add_argument("--min-backers", type=int, default=0, metavar="N", help="only reasons that N reviewers share")
    filters.add_argument("--order", choices=["relevance", "rating"], default="relevance", help="what comes first")
    filters.add_argument("--language", metavar="CODE", help="quote in this language, as de (default: most reviews')")
    return cli.run(parser, _recommend, argv)


if __name__ == "__main__":
    sys.exit(main())

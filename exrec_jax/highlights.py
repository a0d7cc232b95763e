"""Prints what reviewers praise and fault in an item, or in each, as JSON Lines."""

import argparse
import dataclasses
import json
import sys
from collections.abc import Sequence

from exrec_jax.system import cli


def _highlights(arguments: argparse.Namespace) -> None:
    from exrec_jax.recommender.explainer import load

    explainer = load(arguments.run)
    for item in explainer.items if arguments.all else [arguments.item]:
        print(json.dumps(dataclasses.asdict(explainer.highlights(item, arguments.language)), ensure_ascii=False))


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.make_parser("highlights", __doc__, "exrec highlights runs/shop --all > highlights.jsonl")
    parser.add_argument("run", metavar="RUN")
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--item", help="an item's ID, as in the reviews")
    which.add_argument("--all", action="store_true", help="every item that the run knows")
    parser.add_argument("--language", metavar="CODE", help="quote in this language, as de (default: most reviews')")
    return cli.run(parser, _highlights, argv)


if __name__ == "__main__":
    sys.exit(main())

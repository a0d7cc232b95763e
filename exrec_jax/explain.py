"""Explains one user and item, or a file of them."""

import argparse
import dataclasses
import json
import sys
from collections.abc import Sequence

from exrec_jax.system import cli
from exrec_jax.system.errors import InputError


def _explain(arguments: argparse.Namespace) -> None:
    single = (arguments.user, arguments.item, arguments.rating, arguments.keywords, arguments.language)
    if arguments.requests is None and arguments.item is None:
        raise InputError("Give --item, with or without --user, or a file of them with --requests.")
    if arguments.requests is not None and any(value is not None for value in single[:-1]):
        raise InputError("--requests takes users, items, ratings and keywords from its file; drop the other flags.")
    if arguments.requests is None and arguments.columns is not None:
        raise InputError("--columns names the columns of a file; give one with --requests.")
    from exrec_jax.config.loading import parse_settings
    from exrec_jax.data.batching.requests import language_code
    from exrec_jax.data.readers.request_files import read_requests
    from exrec_jax.recommender.explainer import load
    from exrec_jax.reporting.terminal import format_explanation

    settings = parse_settings(arguments.settings)
    if arguments.requests is None:
        answer = load(arguments.run, settings).explain(*single)
        print(
            json.dumps(dataclasses.asdict(answer), ensure_ascii=False) if arguments.json else format_explanation(answer)
        )
        return
    requests = read_requests(arguments.requests, arguments.columns)
    language = language_code(arguments.language)
    requests = [dataclasses.replace(request, language=language) for request in requests]
    for request, answer in zip(requests, load(arguments.run, settings).explain_batch(requests), strict=True):
        print(
            json.dumps({"user": request.user, "item": request.item, **dataclasses.asdict(answer)}, ensure_ascii=False)
        )


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.make_parser("explain", __doc__, "exrec explain runs/small_diffusion --user u17 --item i4")
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--user", help="a user's ID, as in the reviews; leave it out for a product page")
    parser.add_argument("--item", help="an item's ID")
    parser.add_argument("--rating", type=float, help="explain this rating in place of the predicted one")
    parser.add_argument("--keywords", nargs="+", metavar="WORD", help="what the sentence should be about")
    parser.add_argument("--language", metavar="CODE", help="quote in this language, as de (default: most reviews')")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--requests",
        metavar="FILE",
        help="a table with columns user, item and optionally rating and keywords; prints JSON Lines, in order",
    )
    parser.add_argument(
        "--columns",
        metavar="ROLE=NAME,...",
        help="name the file's columns for user, item, rating or keywords; `rating=` reads no rating",
    )
    cli.add_set_flag(parser)
    return cli.run(parser, _explain, argv)


if __name__ == "__main__":
    sys.exit(main())

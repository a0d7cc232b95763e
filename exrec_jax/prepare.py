"""Turns reviews and orders into a corpus: each review whole, and one clause of it in training, validation or test."""

import argparse
import sys
from collections.abc import Sequence

from exrec_jax.system import cli


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.make_parser("prepare", __doc__, "exrec prepare reviews.csv --out data/shop --columns text=Body")
    # Flags that are left out stay out of the namespace, so that the defaults live in prepare_corpus alone.
    parser.argument_default = argparse.SUPPRESS
    add = parser.add_argument
    add(
        "sources",
        nargs="*",
        default=[],
        metavar="SOURCE",
        help="reviews: a CSV, TSV, JSON, JSON Lines, Parquet or xlsx file, compressed or not; an archive or folder "
        "of them; a NETE folder; hf:NAME_OR_FOLDER; or tfds:NAME_OR_FOLDER",
    )
    add("--out", required=True, metavar="CORPUS", help="the folder to write; an older corpus there is replaced")
    add(
        "--columns",
        action="append",
        metavar="ROLE=NAME,...",
        help="name the columns for user, item, rating, text, review (its ID), time, title, email, status, "
        "group, feature, opinion, polarity or split; text=A+B reads two, and user= or rating= does without",
    )
    add(
        "--keep",
        action="append",
        metavar="COLUMN=VALUE,...",
        help="keep only rows so marked, here and in later updates; it may be repeated",
    )
    cli.add_event_and_item_flags(parser)
    add(
        "--min-reviews",
        type=int,
        metavar="K",
        help="keep users and items with at least K rows in the splits; 0 accepts any sparse data (default: 3)",
    )
    add("--min-feature-count", type=int, metavar="N", help="keep features with at least N rows (default: 3)")
    add(
        "--split",
        choices=["random", "time", "last"],
        help="8:1:1 at random or by time, or hold out each user's last two items (default: random)",
    )
    add("--split-index", metavar="DIR", help="a folder of index files, or its name in a NETE folder (default: 1)")
    add("--seed", type=int, metavar="N", help="seeds the split (default: 0)")
    add("--resplit", action="store_true", help="treat a source that is already split as if it were not")
    add("--keep-sentences", action="store_true", help="keep a whole sentence of each review; works in any language")
    add("--rating-scale", type=float, nargs=2, metavar=("LOW", "HIGH"), help="the rating scale (default: inferred)")
    add("--date-format", metavar="PATTERN", help="a strptime pattern, such as %%d/%%m/%%Y (default: detected)")
    add("--encoding", metavar="NAME", help="the encoding of text files (default: detected)")
    return cli.run(parser, _prepare, argv)


def _prepare(arguments: argparse.Namespace) -> None:
    from exrec_jax.data.corpus.events import names_in
    from exrec_jax.data.preparing.preparation import prepare_corpus

    options = vars(arguments)
    options |= {name: ",".join(options.get(name, [])) for name in ("columns", "event_columns")}
    corpus = prepare_corpus(**options)
    info, parts = corpus.info, []
    if arguments.sources:
        counts, (low, high) = info["counts"], info["rating_scale"]
        ratings = "no ratings" if info.get("unrated") else f"ratings from {low:g} to {high:g}"
        parts.append(
            f"{sum(counts.values()):,} of {info['rows_read']:,} rows kept "
            f"({', '.join(f'{count:,} {split}' for split, count in counts.items())}); "
            f"{info['users']:,} users, {info['items']:,} items, {ratings}; {info['reviews']:,} whole reviews"
        )
    if events := corpus.events:
        counts = {found["values"]: found["counts"] for found in events["split"].value_counts().to_pylist()}
        users, items = (len(names_in(side, events)) for side in ("user", "item"))
        parts.append(
            f"{len(events):,} events ({', '.join(f'{counts.get(split, 0):,} {split}' for split in corpus.splits)}) "
            f"of {users:,} users and {items:,} items"
        )
    variants = f", {len(corpus.products):,} variants of other items" if corpus.products else ""
    print(f"{arguments.out}: {', '.join(parts)}, {len(corpus.titles):,} titles{variants}")


if __name__ == "__main__":
    sys.exit(main())

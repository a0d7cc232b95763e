"""Turns reviews into a corpus: each review whole, and one clause of it in training, validation or test."""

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
        nargs="+",
        metavar="SOURCE",
        help="a CSV, TSV, JSON, JSON Lines, Parquet or xlsx file, compressed or not; an archive or folder of them; "
        "a NETE folder; hf:NAME_OR_FOLDER; or tfds:NAME_OR_FOLDER",
    )
    add("--out", required=True, metavar="CORPUS", help="the folder to write; an older corpus there is replaced")
    add(
        "--columns",
        action="append",
        metavar="ROLE=NAME,...",
        help="name the columns for user, item, rating, text, review (its ID), time, title, email, status, "
        "feature, opinion, polarity or split; text=A+B reads two, and user= or rating= does without",
    )
    add(
        "--keep",
        action="append",
        metavar="COLUMN=VALUE,...",
        help="keep only rows so marked, here and in later updates; it may be repeated",
    )
    add("--items", metavar="FILE", help="a catalogue: a table of item IDs and their titles")
    add(
        "--min-reviews",
        type=int,
        metavar="K",
        help="keep users and items with at least K rows in the splits; 0 accepts any sparse data (default: 3)",
    )
    add("--min-feature-count", type=int, metavar="N", help="keep features with at least N rows (default: 3)")
    add("--split", choices=["random", "time"], help="how to split 8:1:1 (default: random)")
    add("--split-index", metavar="DIR", help="a folder of index files, or its name in a NETE folder (default: 1)")
    add("--seed", type=int, metavar="N", help="seeds the split (default: 0)")
    add("--resplit", action="store_true", help="treat a source that is already split as if it were not")
    add("--keep-sentences", action="store_true", help="keep a whole sentence of each review; works in any language")
    add("--rating-scale", type=float, nargs=2, metavar=("LOW", "HIGH"), help="the rating scale (default: inferred)")
    add("--date-format", metavar="PATTERN", help="a strptime pattern, such as %%d/%%m/%%Y (default: detected)")
    add("--encoding", metavar="NAME", help="the encoding of text files (default: detected)")
    return cli.run(parser, _prepare, argv)


def _prepare(arguments: argparse.Namespace) -> None:
    from exrec_jax.data.preparing.preparation import prepare_corpus

    options = vars(arguments)
    options["columns"] = ",".join(options.get("columns", []))
    info = prepare_corpus(**options).info
    counts, (low, high) = info["counts"], info["rating_scale"]
    ratings = "no ratings" if info.get("unrated") else f"ratings from {low:g} to {high:g}"
    print(
        f"{arguments.out}: {sum(counts.values()):,} of {info['rows_read']:,} rows kept "
        f"({', '.join(f'{count:,} {split}' for split, count in counts.items())}); "
        f"{info['users']:,} users, {info['items']:,} items, {ratings}; "
        f"{info['reviews']:,} whole reviews, {info['titles']:,} titles"
    )


if __name__ == "__main__":
    sys.exit(main())

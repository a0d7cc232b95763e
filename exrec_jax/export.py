"""Writes a corpus as a TensorFlow Datasets folder of ArrayRecord files. Needs the tfds extra, but no TensorFlow."""

import argparse
import sys
from collections.abc import Sequence

from exrec_jax.system import cli


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.make_parser("export", __doc__, "exrec export data/shop --out data/shop-tfds")
    parser.add_argument("corpus", metavar="CORPUS", help="a folder written by `exrec prepare`")
    parser.add_argument("--out", required=True, metavar="FOLDER", help="read it back as tfds:FOLDER")
    return cli.run(parser, _export, argv)


def _export(arguments: argparse.Namespace) -> None:
    from exrec_jax.data.corpus.format import open_corpus
    from exrec_jax.data.corpus.tfds_export import export_tfds

    corpus = open_corpus(arguments.corpus)
    export_tfds(corpus, arguments.out)
    rows = sum(table.num_rows for table in corpus.splits.values())
    print(f"{arguments.out}: {rows:,} rows; read them as tfds:{arguments.out}")


if __name__ == "__main__":
    sys.exit(main())

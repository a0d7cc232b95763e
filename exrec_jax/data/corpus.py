"""A corpus: three splits of (user, item, rating, text, feature, opinion) and a record of how they were made."""

import dataclasses
import functools
import hashlib
import json
import os
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from etils import epath

from exrec_jax.errors import InputError

FORMAT_VERSION = 1
SPLITS = ("train", "validation", "test")
# A row with no feature or opinion holds the empty string, never a null.
SCHEMA = pa.schema(
    [
        ("user", pa.string()),
        ("item", pa.string()),
        ("rating", pa.float64()),
        ("text", pa.string()),
        ("feature", pa.string()),
        ("opinion", pa.string()),
    ]
)


@dataclasses.dataclass(frozen=True, eq=False)
class Corpus:
    """`splits` maps each of `SPLITS` to a table with at least the columns of `SCHEMA`; `info` is corpus.json."""

    splits: dict[str, pa.Table]
    info: dict[str, Any]

    @functools.cached_property
    def digest(self) -> str:
        """A hash of the rows, whatever wrote the files and wherever they lie."""
        digest = hashlib.sha256()
        for split in SPLITS:
            table = self.splits[split].select(SCHEMA.names)
            for start in range(0, table.num_rows, 50_000):
                digest.update(json.dumps([split, table.slice(start, 50_000).to_pydict()]).encode())
        return digest.hexdigest()


def is_corpus(path: str | os.PathLike[str]) -> bool:
    return (epath.Path(path) / "corpus.json").exists()


def open_corpus(path: str | os.PathLike[str]) -> Corpus:
    folder = epath.Path(path)
    if not is_corpus(folder):
        raise InputError(f"{folder} is not a corpus: it has no corpus.json. Make one with `exrec prepare`.")
    splits = {}
    for split in SPLITS:
        with (folder / f"{split}.parquet").open("rb") as file:
            splits[split] = pq.read_table(file)
    return Corpus(splits, json.loads((folder / "corpus.json").read_text(encoding="utf-8")))


def write_corpus(corpus: Corpus, path: str | os.PathLike[str]) -> None:
    folder = epath.Path(path)
    folder.mkdir(parents=True, exist_ok=True)
    for split in SPLITS:
        with (folder / f"{split}.parquet").open("wb") as file:
            pq.write_table(corpus.splits[split], file)
    counts = {split: corpus.splits[split].num_rows for split in SPLITS}
    info = {**corpus.info, "format_version": FORMAT_VERSION, "counts": counts}
    (folder / "corpus.json").write_text(json.dumps(info, indent=2), encoding="utf-8")

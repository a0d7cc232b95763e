"""A corpus: three splits of (user, item, rating, text, feature, opinion) and a record of how they were made."""

import dataclasses
import functools
import hashlib
import json
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from etils import epath

from exrec_jax.errors import InputError
from exrec_jax.storage import PathLike, as_path, staged_folder

FORMAT_VERSION = 1
SPLITS = ("train", "validation", "test")
_FILES = ("corpus.json", *(f"{split}.parquet" for split in SPLITS))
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


def is_corpus(path: PathLike) -> bool:
    return (
        not str(path).startswith(("hf:", "tfds:")) and as_path(path).is_dir() and (as_path(path) / _FILES[0]).exists()
    )


def open_corpus(path: PathLike) -> Corpus:
    folder = as_path(path)
    if not is_corpus(folder):
        cause = "it has no corpus.json" if folder.exists() else "it does not exist"
        raise InputError(f"{folder} is not a corpus: {cause}. Make one with `exrec prepare`.")
    info = _read_info(folder)
    splits = {split: _read_split(folder, split) for split in SPLITS}
    if "rating_scale" not in info:
        ratings = pc.min_max(splits["train"]["rating"]).as_py()
        info["rating_scale"] = [ratings["min"], ratings["max"]]
    for split, table in splits.items():
        if (stated := info.get("counts", {}).get(split, table.num_rows)) != table.num_rows:
            raise _damaged(folder, f"{split}.parquet has {table.num_rows:,} rows and corpus.json says {stated}")
    return Corpus(splits, info)


def describe(corpus: Corpus) -> dict[str, Any]:
    """The contents of corpus.json."""
    counts = {split: corpus.splits[split].num_rows for split in SPLITS}
    distinct = {
        f"{name}s": pc.count_distinct(pa.concat_tables(t.select([name]) for t in corpus.splits.values())[name]).as_py()
        for name in ("user", "item")
    }
    return {**corpus.info, "format_version": FORMAT_VERSION, "counts": counts, **distinct}


def check_destination(path: PathLike) -> None:
    """Refuses a path at which writing a corpus would destroy anything but an older corpus."""
    folder = as_path(path)
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file, and a corpus is a folder. Give --out a new folder.")
    names = {entry.name for entry in folder.iterdir()} - {".DS_Store"}
    if names and not is_corpus(folder):
        raise InputError(f"{folder} is not empty and is not a corpus, so it is left alone. Give --out a new folder.")
    if others := sorted(names.difference(_FILES)):
        raise InputError(
            f"Replacing the corpus {folder} would lose {others[0]}. Move that, or give --out a new folder."
        )


def write_corpus(corpus: Corpus, path: PathLike) -> None:
    """Writes the whole corpus or, if anything fails, leaves `path` as it was."""
    check_destination(path)
    with staged_folder(path, marker="corpus.json") as folder:
        for split in SPLITS:
            with (folder / f"{split}.parquet").open("wb") as file:
                pq.write_table(corpus.splits[split], file, write_page_checksum=True)
        (folder / "corpus.json").write_text(json.dumps(describe(corpus), indent=2) + "\n", encoding="utf-8")


def _damaged(folder: epath.Path, cause: str) -> InputError:
    return InputError(f"The corpus {folder} is damaged: {cause}. Copy it again, or remake it with `exrec prepare`.")


def _read_info(folder: epath.Path) -> dict[str, Any]:
    try:
        info = json.loads((folder / "corpus.json").read_bytes())
    except ValueError as error:
        raise _damaged(folder, f"corpus.json is not valid JSON ({error})") from error
    if not isinstance(info, dict) or not isinstance(info.get("format_version"), int):
        raise _damaged(folder, "corpus.json has no format_version")
    if info["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"The corpus {folder} has format version {info['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade exrec_jax, or remake the corpus with `exrec prepare`."
        )
    match info.get("counts", {}), info.get("rating_scale", [0, 0]):
        case dict(), [int() | float(), int() | float()]:
            return info
    raise _damaged(folder, "corpus.json has malformed counts or rating_scale")


def _read_split(folder: epath.Path, split: str) -> pa.Table:
    name = f"{split}.parquet"
    if not (folder / name).exists():
        raise _damaged(folder, f"{name} is missing")
    try:
        table = pq.ParquetFile(pa.BufferReader((folder / name).read_bytes()), page_checksum_verification=True).read()
    except (pa.ArrowException, OSError) as error:
        raise _damaged(folder, f"{name} cannot be read ({error})") from error
    for field in SCHEMA:
        if field.name not in table.column_names:
            raise _damaged(folder, f"{name} has no column {field.name!r}")
        # Other tools, such as pandas, write the same values under other types.
        try:
            column = table[field.name].cast(field.type)
        except pa.ArrowException as error:
            raise _damaged(folder, f"the column {field.name!r} of {name} is not of type {field.type}") from error
        if column.null_count and field.name in ("user", "item"):
            raise _damaged(folder, f"{name} has a row with no {field.name}")
        column = column.fill_null(float("nan") if field.name == "rating" else "")
        table = table.set_column(table.column_names.index(field.name), field, column)
    return table

"""A corpus: three splits of clauses, the whole reviews, events, a catalogue and a record of how they were made.

reviews.parquet, events.parquet and items.parquet are there if corpus.json counts their rows. A corpus without the
first, such as a synthetic one, has its clauses for reviews.
"""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from etils import epath

from exrec_jax.data.corpus import migrations
from exrec_jax.data.corpus.events import EVENT_SCHEMA, NO_EVENTS, as_events, hash_events
from exrec_jax.data.corpus.review_ids import has_own_id
from exrec_jax.data.corpus.reviews import (
    IDENTIFIED_SCHEMA,
    REVIEW_SCHEMA,
    ReviewFile,
    conform,
    hash_rows,
    identified,
    joined,
)
from exrec_jax.system.errors import InputError
from exrec_jax.system.storage import DRAFT, PathLike, as_path, staged_folder

FORMAT_VERSION = 3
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
_REPEATED = ["user", "item", "rating", "feature", "opinion", "polarity"]
DETAILS = ("group", "description", "category")
CATALOGUE_SCHEMA = pa.schema((name, pa.string()) for name in ("item", "title", "description", "category", "group"))
_TITLES = pa.schema([("item", pa.string()), ("title", pa.string())])


@dataclasses.dataclass(frozen=True, eq=False)
class Corpus:
    """`splits` maps each of `SPLITS` to a table with at least the columns of `SCHEMA`; `info` is corpus.json.

    `titles` maps items to their names. `whole` holds the rows of `reviews`, where they are more than the splits'.
    `events` is a table from `as_events`. `details` maps some of `DETAILS` to what each item has of it.
    """

    splits: dict[str, pa.Table]
    info: dict[str, Any]
    titles: dict[str, str] = dataclasses.field(default_factory=dict, repr=False)
    whole: ReviewFile | None = dataclasses.field(default=None, repr=False)
    events: pa.Table = dataclasses.field(default_factory=lambda: NO_EVENTS, repr=False)
    details: dict[str, dict[str, str]] = dataclasses.field(default_factory=dict, repr=False)

    @functools.cached_property
    def catalogue(self) -> pa.Table:
        """A table of `CATALOGUE_SCHEMA`, with nulls for what is not known. An item of which nothing is has no row."""
        fields = {name: self.details.get(name, {}) for name in DETAILS} | {"title": self.titles}
        items = list(dict.fromkeys(item for values in fields.values() for item in values))
        columns = {name: list(map(values.get, items)) for name, values in fields.items()}
        return pa.table({"item": items, **columns}, schema=CATALOGUE_SCHEMA)

    @functools.cached_property
    def products(self) -> dict[str, str]:
        """Maps each variant to the item that stands for its group: the first, so that later ones change nothing."""
        firsts = dict[str, str]()
        found = {item: firsts.setdefault(group, item) for item, group in self.details.get("group", {}).items()}
        return {item: product for item, product in found.items() if item != product}

    @functools.cached_property
    def reviews(self) -> pa.Table:
        """Every usable row, as a table of `IDENTIFIED_SCHEMA`. Fit only on those whose `split` is "train"."""
        return pa.concat_tables([IDENTIFIED_SCHEMA.empty_table(), *self.review_parts()])

    @functools.cached_property
    def has_text(self) -> bool:
        return any(pc.any(pc.not_equal(part["text"], "")).as_py() for part in self._parts())

    def review_parts(self) -> Iterator[pa.Table]:
        """Yields `reviews` a part at a time, for work that need not hold all the text."""
        return self.whole.tables() if self.whole is not None and self.whole.has_ids else identified(self._parts())

    def _parts(self) -> Iterator[pa.Table]:
        """The rows as they are stored, which spares deriving IDs."""
        if self.whole is not None:
            yield from self.whole.tables()
            return
        for split in SPLITS:
            table = self.splits[split]
            if "time" not in table.column_names:
                table = table.append_column("time", pa.nulls(table.num_rows, pa.float64()))
            table = table.select(REVIEW_SCHEMA.names[:-1]).append_column("split", pa.repeat(split, table.num_rows))
            yield conform(table, REVIEW_SCHEMA)

    @functools.cached_property
    def whole_digest(self) -> str:
        """A hash of all that `digest` does not cover. Of the reviews' IDs, the source's own count."""
        digest = hashlib.sha256(hash_rows(map(_hashed_part, self._parts())))
        digest.update(json.dumps(self.titles, sort_keys=True).encode())
        if details := {name: values for name, values in self.details.items() if values}:
            digest.update(json.dumps([details, self.products], sort_keys=True).encode())
        if len(self.events):
            digest.update(hash_events(self.events))
        return digest.hexdigest()

    @functools.cached_property
    def digest(self) -> str:
        """A hash of the three splits, whatever wrote the files and wherever they lie."""
        digest = hashlib.sha256()
        for split in SPLITS:
            table = self.splits[split].select(SCHEMA.names)
            for start in range(0, table.num_rows, 50_000):
                columns = (f'"{name}": {_as_json(table[name].slice(start, 50_000))}' for name in SCHEMA.names)
                digest.update(f'["{split}", {{{", ".join(columns)}}}]'.encode())
        return digest.hexdigest()

    def has_reviews_of(self, stored: "Corpus") -> bool:
        """Whether this corpus was prepared from the same reviews as `stored`, whatever clauses were cut from them."""
        if hash_events(self.events) != hash_events(stored.events):
            return False
        if "source_hash" in stored.info and stored.info["source_hash"] == self.info.get("source_hash"):
            return True
        if self.info.get("rows_read") != stored.info.get("rows_read"):
            return False
        # A split that the source gave is part of it, and its text is not cut. Any other follows from the clauses.
        if self.whole is None or stored.info.get("settings", {}).get("split") == "given":
            names = ["user", "item", "rating", "text"]
            return all(_agree([self.splits[split]], [stored.splits[split]], names) for split in SPLITS)
        if stored.whole is None:
            return migrations.were_cut_from(stored.reviews, self.review_parts())
        if not stored.whole.has_ids:
            return migrations.were_settled_from(self._parts(), stored._parts())
        return _agree(self._parts(), stored._parts(), ["user", "item", "rating", "text", "time"])


def _hashed_part(reviews: pa.Table) -> pa.Table:
    said = reviews.select(REVIEW_SCHEMA.names)
    if "review" not in reviews.column_names:
        return said
    item = pc.binary_join_element_wise(said["item"], reviews["review"], "\0")
    return said.set_column(1, "item", pc.if_else(has_own_id(reviews), item, said["item"]))


def _agree(first: Iterable[pa.Table], second: Iterable[pa.Table], columns: list[str]) -> bool:
    return hash_rows(part.select(columns) for part in first) == hash_rows(part.select(columns) for part in second)


def _as_json(column: pa.ChunkedArray) -> str:
    """Gives what `json.dumps` does for the column's values, without making a Python object of each."""
    if column.type == pa.string() and not column.null_count:
        text = json.dumps(joined(column.combine_chunks(), "\0").as_py())
        # Any more of these are the values' own.
        if text.count(r"\u0000") == len(column) - 1:
            return "[{}]".format(text.replace(r"\u0000", '", "'))
    elif column.type == pa.float64() and not column.null_count:
        distinct = column.combine_chunks().dictionary_encode()
        spelt = pa.array(map(json.dumps, distinct.dictionary.to_pylist()))
        return f"[{joined(spelt.take(distinct.indices), ', ').as_py()}]"
    return json.dumps(column.to_pylist())


def is_corpus(path: PathLike) -> bool:
    return (
        not str(path).startswith(("hf:", "tfds:"))
        and as_path(path).is_dir()
        and (as_path(path) / "corpus.json").exists()
    )


def open_corpus(path: PathLike) -> Corpus:
    folder = as_path(path)
    if not is_corpus(folder):
        cause = "it has no corpus.json" if folder.exists() else "it does not exist"
        raise InputError(f"{folder} is not a corpus: {cause}. Make one with `exrec prepare`.")
    info = _read_info(folder)
    splits = {split: _read_table(folder, f"{split}.parquet", SCHEMA) for split in SPLITS}
    if "rating_scale" not in info:
        ratings = pc.min_max(splits["train"]["rating"]).as_py()
        info["rating_scale"] = [ratings["min"], ratings["max"]]
    for split, table in splits.items():
        if (stated := info.get("counts", {}).get(split, table.num_rows)) != table.num_rows:
            raise _damaged(folder, f"{split}.parquet has {table.num_rows:,} rows and corpus.json says {stated}")
    if "reviews" not in info:
        return Corpus(splits, info)
    catalogue = _read_table(folder, "items.parquet", _TITLES).to_pydict()
    titles, *details = (
        {item: value for item, value in zip(catalogue["item"], catalogue.get(name, ()), strict=False) if value}
        for name in ("title", *DETAILS)
    )
    events = _read_events(folder, info) if "events" in info else NO_EVENTS
    return Corpus(splits, info, titles, _open_reviews(folder, info), events, dict(zip(DETAILS, details, strict=True)))


def describe(corpus: Corpus) -> dict[str, Any]:
    """The contents of corpus.json."""
    counts = {split: corpus.splits[split].num_rows for split in SPLITS}
    distinct = {
        f"{name}s": pc.count_distinct(pa.concat_tables(t.select([name]) for t in corpus.splits.values())[name]).as_py()
        for name in ("user", "item")
    }
    info = {**corpus.info, "format_version": FORMAT_VERSION, "counts": counts, **distinct}
    info = {key: value for key, value in info.items() if key not in ("reviews", "titles", "events")}
    if corpus.whole is None and not len(corpus.catalogue) and not len(corpus.events):
        return info
    reviews = sum(counts.values()) if corpus.whole is None else len(corpus.whole)
    events = {"events": len(corpus.events)} if len(corpus.events) else {}
    return {**info, "reviews": reviews, "titles": len(corpus.catalogue), **events}


def check_destination(path: PathLike) -> None:
    """Refuses a path at which writing a corpus would destroy anything but an older corpus."""
    folder = as_path(path)
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file, and a corpus is a folder. Give --out a new folder.")
    names = {entry.name for entry in folder.iterdir() if not entry.name.startswith((".DS_Store", DRAFT))}
    if not names:
        return
    if not (rows := _rows_written(folder)):
        raise InputError(f"{folder} is not empty and is not a corpus, so it is left alone. Give --out a new folder.")
    for name in sorted(names - {"corpus.json"}):
        if name not in rows or not _may_be_ours(folder / name, rows[name]):
            raise InputError(f"Replacing the corpus {folder} would lose {name}. Move that, or give --out a new folder.")


def _rows_written(folder: epath.Path) -> dict[str, Any]:
    """The rows of each file that corpus.json vouches for: of none, unless it has all that `describe` gives."""
    try:
        info = json.loads((folder / "corpus.json").read_bytes())
    except (ValueError, RecursionError, FileNotFoundError, IsADirectoryError):
        return {}
    match info := migrations.upgrade(info) if isinstance(info, dict) else {}:
        case {"format_version": version, "counts": dict(counts), "users": int(), "items": int()} if (
            version == FORMAT_VERSION
        ):
            rows = {split: counts.get(split) for split in SPLITS}
            rows |= {"reviews": info.get("reviews"), "items": info.get("titles"), "events": info.get("events")}
            return {f"{name}.parquet": count for name, count in rows.items() if count is not None}
    return {}


def _may_be_ours(path: epath.Path, rows: int) -> bool:
    """Whether this is Parquet of as many rows as were written, or the start of a copy that was cut short."""
    if path.is_dir():
        return False
    with path.open("rb") as file:
        start = file.read(4)
        try:
            return bool(pq.read_metadata(file).num_rows == rows)
        except (pa.ArrowException, OSError):
            return b"PAR1".startswith(start)  # type: ignore[arg-type]


def write_corpus(corpus: Corpus, path: PathLike) -> None:
    """Writes the whole corpus or, if anything fails, leaves `path` as it was."""
    check_destination(path)
    info, tables = describe(corpus), {split: corpus.splits[split] for split in SPLITS}
    with staged_folder(path, marker="corpus.json") as folder:
        if "reviews" in info:
            tables["items"] = corpus.catalogue
            with (folder / "reviews.parquet").open("wb") as file:
                whole = corpus.whole
                (whole if whole is not None and whole.has_ids else ReviewFile.of(corpus.review_parts())).copy_to(file)
        if "events" in info:
            with (folder / "events.parquet").open("wb") as file:
                # Each row group would repeat the dictionaries.
                options = {"compression": "zstd", "write_statistics": False, "write_page_checksum": True}
                pq.write_table(corpus.events, file, len(corpus.events), dictionary_pagesize_limit=2**30, **options)
        for name, table in tables.items():
            with (folder / f"{name}.parquet").open("wb") as file:
                pq.write_table(table, file, use_dictionary=_REPEATED, write_statistics=False, write_page_checksum=True)
        (folder / "corpus.json").write_text(json.dumps(info, indent=2) + "\n", encoding="utf-8")


def _damaged(folder: epath.Path, cause: str) -> InputError:
    return InputError(
        f"The corpus {folder} is damaged: {cause}. Copy it again, or remake it in a new folder with `exrec prepare`."
    )


def _read_info(folder: epath.Path) -> dict[str, Any]:
    try:
        info = json.loads((folder / "corpus.json").read_bytes())
    except (ValueError, RecursionError) as error:
        raise _damaged(folder, f"corpus.json is not valid JSON ({error})") from error
    if not isinstance(info, dict) or not isinstance(info.get("format_version"), int):
        raise _damaged(folder, "corpus.json has no format_version")
    if info["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"The corpus {folder} has format version {info['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade exrec_jax, or remake the corpus in a new folder with `exrec prepare`."
        )
    match info.get("counts", {}), info.get("rating_scale", [0, 0]):
        case dict(), [int() | float(), int() | float()]:
            return migrations.upgrade(info)
    raise _damaged(folder, "corpus.json has malformed counts or rating_scale")


def _existing(folder: epath.Path, name: str) -> epath.Path:
    if not (folder / name).exists():
        raise _damaged(folder, f"{name} is missing")
    return folder / name


def _read_table(folder: epath.Path, name: str, schema: pa.Schema) -> pa.Table:
    data = pa.BufferReader(_existing(folder, name).read_bytes())
    try:
        table = pq.ParquetFile(data, page_checksum_verification=True).read()
    except (pa.ArrowException, OSError) as error:
        raise _damaged(folder, f"{name} cannot be read ({error})") from error
    for column in ("user", "item"):
        if column in table.column_names and table[column].null_count:
            raise _damaged(folder, f"{name} has a row with no {column}")
    try:
        return conform(table, schema)
    except ValueError as error:
        raise _damaged(folder, f"{name} {error}") from error


def _read_events(folder: epath.Path, info: dict[str, Any]) -> pa.Table:
    table = _read_table(folder, "events.parquet", pa.schema([]))
    if info["events"] != len(table):
        raise _damaged(folder, f"events.parquet has {len(table):,} rows and corpus.json says {info['events']}")
    try:
        return as_events(table)
    except (KeyError, pa.ArrowException) as error:
        raise _damaged(folder, f"events.parquet does not hold {', '.join(EVENT_SCHEMA.names)} ({error})") from error


def _open_reviews(folder: epath.Path, info: dict[str, Any]) -> ReviewFile:
    file = _existing(folder, "reviews.parquet").open("rb")
    reviews = ReviewFile(file, lambda fault: _damaged(folder, f"reviews.parquet {fault}"))
    if info["reviews"] != len(reviews):
        raise _damaged(folder, f"reviews.parquet has {len(reviews):,} rows and corpus.json says {info['reviews']}")
    return reviews

"""The folders of NETE, PETER and Sentires: a pickle of reviews, read without running it, and index files."""

import collections
import contextlib
import os
import pickle
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from exrec_jax.data.corpus.format import SPLITS
from exrec_jax.data.readers.errors import NeedsPrepareOption, NotATable, check_size, damaged, reading
from exrec_jax.data.readers.files import File, decode, open_files
from exrec_jax.data.readers.rows import Broken, Row, RowSource, with_column_keys
from exrec_jax.data.readers.values import parse_split
from exrec_jax.system.errors import InputError
from exrec_jax.system.storage import PathLike, as_path


def is_pickle(file: File) -> bool:
    named = re.search(r"\.(pickle|pkl)(\.(gz|bz2|xz|zst))?$", file.name, re.IGNORECASE)
    return bool(named or re.match(rb"\x80[\2-\5]", file.head))


def is_index(file: File) -> bool:
    return file.inside and file.name.endswith(".index")


class _NumberType:
    """Stands in for numpy.dtype, whose own unpickling accepts object types."""

    def __init__(self, code: str, *_: Any) -> None:
        if not re.fullmatch(r"[biufUS]\d{1,7}", code):
            raise _ForbiddenError(f"numpy.dtype({code!r})")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


def _scalar(kind: _NumberType, data: bytes) -> Any:
    return np.frombuffer(data, kind.dtype)[0].item() if data else ""


class _ForbiddenError(Exception):
    pass


def _refusal(name: str, error: Exception) -> InputError:
    if not isinstance(error, _ForbiddenError):
        return damaged(name, repr(error))
    return InputError(
        f"{name} names {error}, and only plain containers and NumPy scalars are read from a pickle. "
        "Nothing in it was run. If you trust it, load it yourself and save the rows as JSON Lines."
    )


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "builtins" | "__builtin__", "set" | "frozenset" | "list" | "tuple" | "dict":
                return {"set": set, "frozenset": frozenset, "list": list, "tuple": tuple, "dict": dict}[name]
            case "collections", "OrderedDict":
                return collections.OrderedDict
            case "numpy", "dtype":
                return _NumberType
            case "numpy.core.multiarray" | "numpy._core.multiarray", "scalar":
                return lambda *arguments: _scalar(*arguments)
            case "_codecs", "encode":  # How protocols 0 to 2 spell bytes.
                return lambda text, _: text.encode("latin-1")
        raise _ForbiddenError(f"{module}.{name}")


def read_pickle(file: File) -> Iterator[RowSource]:
    """Yields the list of reviews, or one table for each split of a dict of `train`, `val` and `test` lists."""
    with reading(file.name, _refusal):
        reviews = _PlainUnpickler(file.stream, encoding="utf-8", errors="replace").load()
    parts = reviews.items() if isinstance(reviews, dict) else ()
    if splits := {key: rows for key, rows in parts if parse_split(key) and isinstance(rows, list | tuple)}:
        for key, rows in splits.items():
            name = f"{file.name} ({key})"
            yield RowSource(name, _reviews(name, rows), file.inside, key if len(splits) > 1 else None)
    elif isinstance(reviews, list | tuple):
        yield RowSource(file.name, _reviews(file.name, reviews), file.inside)
    else:
        raise NotATable(
            f"{file.name} holds a {type(reviews).__name__}, and reviews are a list of dicts, or a dict of such lists "
            "named train, val and test."
        )


def _reviews(name: str, reviews: Sequence[Any]) -> Iterator[Row]:
    """Numbers the reviews from 1. A `template` is spread into feature, opinion, text and polarity."""
    for number, review in enumerate(reviews, 1):
        if not isinstance(review, dict):
            yield number, Broken("it is not a dict")
            continue
        record = with_column_keys(review)
        if "template" in record:
            if not is_quadruple(template := record.pop("template")):
                yield number, Broken("its template is not (feature, opinion, sentence, sentiment)")
                continue
            record.update(zip(("feature", "opinion", "text", "polarity"), template, strict=True))
        check_size(name, number, record.values())
        yield number, record


def is_quadruple(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 4


class Indexes:
    """The positions of each split's rows, in the order of its index file."""

    def __init__(self, files: dict[str, tuple[str, str]], place: str) -> None:
        self._names, self.positions = {}, {}
        for split in SPLITS:
            if split not in files:
                raise InputError(f"{place} has no {split}.index. A split needs train, validation and test index files.")
            self._names[split], text = files[split]
            numbers = text.split()
            if wrong := next((number for number in numbers if not re.fullmatch("[0-9]{1,15}", number)), None):
                raise InputError(
                    f"{self._names[split]} holds {wrong[:20]!r}. Write zero-based positions, separated by spaces."
                )
            if not numbers:
                raise InputError(f"{self._names[split]} is empty. Every split needs at least one row.")
            self.positions[split] = np.array(list(map(int, numbers)), dtype=np.int64)
        self.split_of: dict[int, str] = {}
        for split, positions in self.positions.items():
            for position in positions.tolist():
                if position in self.split_of:
                    raise InputError(
                        f"{self._names[split]} overlaps {self._names[self.split_of[position]]}: position {position} "
                        "is listed twice. Each row belongs in one split, once; fetch or make the index files again."
                    )
                self.split_of[position] = split

    def check_range(self, rows: int) -> None:
        for split, positions in self.positions.items():
            if positions.max() >= rows:
                raise InputError(
                    f"{self._names[split]} points past the end: it lists position {positions.max()}, and there are "
                    f"{rows:,} reviews, counted from 0. Use the index files that were made for these reviews."
                )


def find_indexes(source: str | None, wanted: PathLike | int | None) -> Indexes | None:
    """Finds the index files that `wanted` names, or else split 1 if the source is a NETE folder that has one."""
    name = "1" if wanted is None else str(wanted) if isinstance(wanted, int) else os.fspath(wanted)
    places = []
    if source is not None and not os.path.isabs(name):
        path = as_path(source)
        if re.search(r"\.(zip|tar|tgz)(\.\w+)?$", path.name, re.IGNORECASE) and path.is_file():
            if files := _index_files(source, f"/{name}/"):
                return Indexes(files, f"{source}/{name}")
        elif path.is_dir() or re.search(r"\.(pickle|pkl)\b", path.name):
            folder = path if path.is_dir() else path.parent
            places = [folder / name] + ([folder] if wanted is None else [])
    for place in places + ([] if wanted is None else [as_path(name)]):
        if place.is_dir():
            files = {}
            for entry in place.glob("*.index"):
                files |= _index_files(entry, "")
            if files or wanted is not None:
                return Indexes(files, str(place))
    if wanted is not None:
        raise NeedsPrepareOption(
            f"--split-index {name}: no such folder. Give one that holds train.index and the other two.", "--split-index"
        )
    return None


def _index_files(path: PathLike, folder: str) -> dict[str, tuple[str, str]]:
    found = {}
    with contextlib.closing(open_files(path)) as files:
        for file in files:
            for split in SPLITS:
                if file.name.endswith(f"{folder}{split}.index"):
                    found[split] = (file.name, "".join(decode(file)))
    return found

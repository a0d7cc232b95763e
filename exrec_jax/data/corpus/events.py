"""Orders, clicks and the like, as a table that stays small and quick at tens of millions of rows."""

import hashlib
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.data.corpus.reviews import hash_rows

ORDER = "order"
_LABELS = pa.dictionary(pa.int32(), pa.string())
# Only `time` may be null. A guest's `user` is "". The order of the rows breaks ties in time, and stands in for it.
# `address` is a keyed hash of the e-mail address or visitor's ID by which a guest is known, or "".
EVENT_SCHEMA = pa.schema(
    [
        ("user", _LABELS),
        ("item", _LABELS),
        ("time", pa.float64()),
        ("kind", _LABELS),
        ("split", _LABELS),
        ("address", _LABELS),
    ]
)


def as_events(table: pa.Table) -> pa.Table:
    """Returns the columns of `EVENT_SCHEMA` in one chunk each, with dictionaries that hold just the values in use.

    A filter leaves a dictionary as it was, and so would leave a forgotten user's ID in it.
    """
    if "address" not in table.column_names:
        table = table.append_column("address", pa.repeat("", len(table)))
    columns = [
        labels(table[field.name]) if field.type == _LABELS else table[field.name].cast(field.type).combine_chunks()
        for field in EVENT_SCHEMA
    ]
    return pa.table(columns, schema=EVENT_SCHEMA)


def labels(column: pa.Array | pa.ChunkedArray) -> pa.DictionaryArray:
    """Encodes strings with a dictionary that has each value in use once."""
    encoded = pc.dictionary_encode(column).cast(_LABELS)
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    return relabelled(encoded, encoded.dictionary)


def relabelled(column: pa.DictionaryArray, names: pa.Array) -> pa.DictionaryArray:
    """Puts `names`, which may repeat, in the place of the column's dictionary."""
    indices = column.indices.to_numpy()
    used = np.zeros(len(names), bool)
    used[indices] = True
    distinct, numbers = names.filter(used).dictionary_encode(), np.zeros(len(names), np.int32)
    numbers[used] = distinct.indices.to_numpy()
    return pa.DictionaryArray.from_arrays(numbers[indices], distinct.dictionary)


def marks(column: pa.Array | pa.ChunkedArray, test: Callable[[str], object]) -> np.ndarray:
    """Marks the rows whose label passes the test, which is run once for each label."""
    encoded = labels(column)
    return np.array([bool(test(name)) for name in encoded.dictionary.to_pylist()], bool)[encoded.indices.to_numpy()]


def numbers_in(column: pa.Array | pa.ChunkedArray, names: pa.Array) -> np.ndarray:
    """Returns each row's place among `names`, or -1."""
    encoded = labels(column)
    return np.asarray(pc.index_in(encoded.dictionary, names).fill_null(-1).to_numpy()[encoded.indices.to_numpy()])


def names_in(column: str, *tables: pa.Table) -> set[str]:
    return {name for table in tables for name in labels(table[column]).dictionary.to_pylist()} - {""}


def hash_events(events: pa.Table) -> bytes:
    """A hash of the values, whatever the order of the dictionaries."""
    digest = hashlib.sha256(
        hash_rows([events.select(["time"]).set_column(0, "time", events["time"].fill_null(-np.inf))])
    )
    for name in ("user", "item", "kind", "split"):
        names = labels(events[name]).dictionary.sort()
        digest.update(hash_rows([pa.table({name: names})]) + numbers_in(events[name], names).tobytes())
    return digest.digest()


NO_EVENTS = as_events(EVENT_SCHEMA.empty_table())

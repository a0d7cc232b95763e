"""Reviews and events by product, where a product is an item together with its variants."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.data.corpus.events import labels, numbers_in, relabelled
from exrec_jax.data.corpus.format import SPLITS
from exrec_jax.data.groups import firsts, numbered


def by_product(table: pa.Table, products: Mapping[str, str]) -> pa.Table:
    """Replaces each item by the one that stands for its group."""
    if not products:
        return table
    items = labels(table["item"])
    names = pa.array([products.get(item, item) for item in items.dictionary.to_pylist()], pa.string())
    return with_column(table, "item", relabelled(items, names))


def with_column(table: pa.Table, name: str, values: pa.Array) -> pa.Table:
    field = table.field(name)
    return table.set_column(table.column_names.index(name), field, values.cast(field.type))


def without_copies(reviews: pa.Table, variants: pa.ChunkedArray) -> pa.Table:
    """Keeps one of the copies of a review that a shop shows on several `variants`, which are the rows' true items."""
    named = pc.not_equal(reviews["user"], "")
    rows = reviews.select(["user", "item", "wording", "rating"])
    rows = rows.append_column("time", pc.if_else(named, 0.0, reviews["time"]))
    alike, variant = numbered(*rows.columns), numbered(variants)
    # Nothing tells one bare rating by a guest from another.
    telling = named.to_numpy() | (reviews["wording"].to_numpy() != 0)
    return reviews.filter((variant == variant[firsts(alike)[alike]]) | ~telling)


def catalogue_by_product(catalogue: pa.Table, products: Mapping[str, str]) -> pa.Table:
    """One row for each product. What the item that stands for it lacks is taken from its variants."""
    if not products:
        return catalogue
    own_first = catalogue.take(np.argsort(numbers_in(catalogue["item"], pa.array(products)) >= 0, kind="stable"))
    fields = [(name, "first") for name in catalogue.column_names[1:]]
    merged = by_product(own_first, products).group_by("item", use_threads=False).aggregate(fields)
    return merged.select(["item", *(f"{name}_first" for name, _ in fields)]).rename_columns(catalogue.column_names)


def pair_keys(tables: Sequence[pa.Table]) -> list[np.ndarray]:
    """Numbers each row's user, in the upper 32 bits, and item, alike in all tables. A guest's row is -1."""
    users, items = (
        pc.unique(pa.concat_arrays([labels(table[side]).dictionary for table in tables])) for side in ("user", "item")
    )
    users = users.filter(pc.not_equal(users, ""))
    pairs = ((numbers_in(table["user"], users), numbers_in(table["item"], items)) for table in tables)
    return [np.where(user < 0, -1, user.astype(np.int64) << 32 | item) for user, item in pairs]


def on_one_side(tables: Sequence[pa.Table]) -> list[pa.Table]:
    """Moves all rows of a user and an item to the latest split that any is in, so that none gives another away."""
    keys = pair_keys(tables)
    sides = [numbers_in(table["split"], pa.array(SPLITS)) for table in tables]
    for side in range(1, len(SPLITS)):
        held = np.concatenate([key[(own == side) & (key >= 0)] for key, own in zip(keys, sides, strict=True)])
        for key, own in zip(keys, sides, strict=True):
            own[(own < side) & np.asarray(pc.is_in(key, pa.array(held)))] = side
    return [with_sides(table, own) for table, own in zip(tables, sides, strict=True)]


def with_sides(table: pa.Table, sides: np.ndarray) -> pa.Table:
    """`sides` are places in `SPLITS`."""
    return with_column(table, "split", labels(pa.DictionaryArray.from_arrays(sides.astype(np.int32), SPLITS)))

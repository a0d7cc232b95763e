"""Checks the IDs that are to be forgotten or removed, since a slip there would pass for an erasure."""

import re
from collections.abc import Collection, Iterable

from exrec_jax.data.readers.values import as_label
from exrec_jax.data.updating.suppression import Suppression
from exrec_jax.system.errors import InputError

_FLAGS = {"user": "--forget", "item": "--remove"}
_MOST_NAMED = 5


def as_ids(typed: Iterable[str]) -> list[str]:
    """The blank lines of a list are no IDs."""
    return list(dict.fromkeys(filter(None, map(as_label, typed))))


def unknown_ids(side: str, asked: Collection[str], held: Iterable[str], suppression: Suppression) -> list[str]:
    """Returns those that are neither held nor gone already. Refuses one that looks like a slip for a held ID."""
    known = set(map(as_label, set(held))) - {""}
    unknown = [name for name in asked if name not in known and not suppression.holds(side, name)]
    near = {_loosely(name): name for name in known.difference(asked)} if unknown else {}
    for name in unknown:
        if _loosely(name) in near:
            raise InputError(
                f"{_FLAGS[side]}: there is no {side} {name!r}. Did you mean {near[_loosely(name)]!r}? "
                "Give the ID as the reviews have it, or leave it out."
            )
        if len(parts := re.split(r"[,;\s]+", name)) > 1 and known.intersection(parts):
            raise InputError(f"{_FLAGS[side]}: there is no {side} {name!r}. Give each ID as an argument of its own.")
    return unknown


def _loosely(name: str) -> str:
    """Without what typing and spreadsheets change: letter case, quotes, leading zeros and a decimal point."""
    return name.casefold().strip("\"',;").removesuffix(".0").lstrip("0")


def describe_unknown(side: str, unknown: list[str]) -> str:
    more = f" and {len(unknown) - _MOST_NAMED:,} more" if len(unknown) > _MOST_NAMED else ""
    return f"{_FLAGS[side]}: no review has the {side} {', '.join(map(repr, unknown[:_MOST_NAMED]))}{more}."

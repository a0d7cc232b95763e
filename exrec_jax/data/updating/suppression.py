"""Forgotten users and removed items: checks their IDs, and keeps them out of later additions by salted hashes."""

import hashlib
import re
import secrets
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from exrec_jax.data.readers.values import as_label
from exrec_jax.data.updating.merging import Review
from exrec_jax.system.errors import InputError

_KEY = "suppressed"
_FLAGS = {"user": "--forget", "item": "--remove"}
_MOST_NAMED = 5


class Suppression:
    """`info` is a corpus's."""

    def __init__(self, info: Mapping[str, Any]) -> None:
        stored = info.get(_KEY, {})
        self._salt, self._hashes = stored.get("salt", secrets.token_hex(8)), set(stored.get("hashes", ()))

    def as_info(self) -> dict[str, Any]:
        return {_KEY: {"salt": self._salt, "hashes": sorted(self._hashes)}} if self._hashes else {}

    def add(self, side: str, ids: Collection[str]) -> None:
        self._hashes.update(self._hash(side, as_label(name)) for name in ids)

    def holds(self, side: str, name: str) -> bool:
        """`side` is "user" or "item"."""
        return bool(self._hashes) and self._hash(side, as_label(name)) in self._hashes

    def add_texts(self, rows: Iterable[Review]) -> None:
        """Takes in the wording of those rows whose users it holds."""
        self._hashes.update(self._text_hash(row) for row in rows if row.wording and self.holds("user", row.user))

    def apply(self, rows: Iterable[Review]) -> list[Review]:
        """Drops the rows of its users and items. A copy of such a user's review loses its text and keeps its rating."""
        kept = (row for row in rows if not (self.holds("user", row.user) or self.holds("item", row.item)))
        return [row.without_text() if self._is_copy(row) else row for row in kept]

    def _is_copy(self, row: Review) -> bool:
        """Two people may write the same short review. One without a name, of the same item, may be the user's own."""
        return (
            bool(self._hashes and row.wording and (row.long or not row.user)) and self._text_hash(row) in self._hashes
        )

    def _text_hash(self, row: Review) -> str:
        return self._hash("text", f"{row.wording} {'' if row.long else row.item}")

    def _hash(self, kind: str, value: str) -> str:
        data = f"{self._salt} {kind} {value}".encode(errors="surrogatepass")
        return hashlib.blake2b(data, digest_size=12).hexdigest()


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

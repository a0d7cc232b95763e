"""A suppression list: salted hashes of what a corpus has dropped for good, which keep it out of later additions."""

import hashlib
import secrets
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from exrec_jax.data.readers.values import as_label
from exrec_jax.data.updating.rows import Row

_KEY = "suppressed"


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

    def add_texts(self, rows: Iterable[Row]) -> None:
        """Takes in the wording of those rows whose users it holds."""
        self._hashes.update(self._text_hash(row) for row in rows if row.wording and self.holds("user", row.user))

    def apply(self, rows: Iterable[Row]) -> list[Row]:
        """Drops the rows of its users and items. A copy of such a user's review loses its text and keeps its rating."""
        kept = (row for row in rows if not (self.holds("user", row.user) or self.holds("item", row.item)))
        return [row.without_text() if self._is_copy(row) else row for row in kept]

    def _is_copy(self, row: Row) -> bool:
        """Two people may write the same short review. One without a name, of the same item, may be the user's own."""
        return (
            bool(self._hashes and row.wording and (row.long or not row.user)) and self._text_hash(row) in self._hashes
        )

    def _text_hash(self, row: Row) -> str:
        return self._hash("text", f"{row.wording} {'' if row.long else row.item}")

    def _hash(self, kind: str, value: str) -> str:
        data = f"{self._salt} {kind} {value}".encode(errors="surrogatepass")
        return hashlib.blake2b(data, digest_size=12).hexdigest()

"""Keeps what a model computed for a text, on this machine, so that it need not be computed again."""

import contextlib
import hashlib
import logging
import re
import sqlite3
from collections.abc import Iterable, Iterator

from exrec_jax.system.machine import cache_folder, cache_root

# A fingerprint, and what SQLite adds. The cache may lie in a folder that holds other databases.
_OURS = re.compile(r"[0-9a-f]{8,}[\w.-]*\.sqlite(-journal)?")
_log = logging.getLogger(__name__)


class ContentCache:
    """One model's results by a hash of the text. After any failure it warns once and acts as if it were empty."""

    def __init__(self, kind: str, fingerprint: str) -> None:
        self._kind = kind
        self._database: sqlite3.Connection | None = None
        with self._optional():
            self._database = sqlite3.connect(cache_folder(kind) / f"{fingerprint}.sqlite", timeout=60)
            self._database.execute("CREATE TABLE IF NOT EXISTS results (key BLOB PRIMARY KEY, result BLOB)")

    @contextlib.contextmanager
    def _optional(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            _log.warning("Going on without the cache of %s: %s", self._kind, error)
            self.close()

    def get(self, text: str) -> bytes | None:
        with self._optional():
            query = "SELECT result FROM results WHERE key = ?"
            if self._database and (row := self._database.execute(query, (_hash(text),)).fetchone()):
                return row[0]
        return None

    def put(self, texts: Iterable[str], results: Iterable[bytes]) -> None:
        if self._database:
            rows = zip(map(_hash, texts), results, strict=True)
            with self._optional(), self._database:
                self._database.executemany("INSERT OR IGNORE INTO results VALUES (?, ?)", rows)

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None


def clear() -> None:
    """Deletes every model's results. Keys are hashes of whole prompts, so those of one review cannot be picked out."""
    for file in cache_root().glob("*/*.sqlite*"):
        if _OURS.fullmatch(file.name):
            file.unlink(missing_ok=True)


def _hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()

"""What a corpus remembers of the users, items and reviews that it must keep out: keyed hashes, and never the words."""

import hashlib
import secrets
from collections.abc import Iterable, Mapping
from typing import Any

_KEY = "suppressed"
_GUEST = "guest-"
GUEST_PATTERN = _GUEST + "[0-9a-f]{16}"


def guest_id(address: str) -> str:
    """The user who is known only by this hashed address."""
    return _GUEST + address[:16]


def key_of(info: Mapping[str, Any]) -> str:
    """The key of a corpus's hashes, if it has any."""
    return str(info.get(_KEY, {}).get("salt", ""))


class Suppression:
    """`info` is a corpus's. `salt` is the key, if that has none yet."""

    def __init__(self, info: Mapping[str, Any], salt: str | None = None) -> None:
        stored = info.get(_KEY, {})
        self._salt = key_of(info) or salt or secrets.token_hex(8)
        self._hashes, self._until = set(stored.get("hashes", ())), dict(stored.get("until", {}))
        self._in_use = bool(stored)

    def as_info(self) -> dict[str, Any]:
        stored = {"salt": self._salt, "hashes": sorted(self._hashes), "until": self._until}
        return {_KEY: stored} if self._in_use or self._hashes or self._until else {}

    def add(self, kind: str, names: Iterable[str]) -> None:
        """Keeps these out for good. `kind` is what they name, such as "user" or "item"."""
        self._hashes.update(self._hash(kind, name) for name in names)

    def holds(self, kind: str, name: str) -> bool:
        return bool(self._hashes) and self._hash(kind, name) in self._hashes

    def holds_any(self, kind: str, names: Iterable[str]) -> bool:
        return bool(self._hashes) and any(self.holds(kind, name) for name in names)

    def address(self, address: str) -> str:
        """What is stored for an e-mail address. It is a user's hash, since an address may also be an ID."""
        self._in_use = True
        return self._hash("user", address.lower())

    def add_addresses(self, hashed: Iterable[str]) -> None:
        self._hashes.update(hashed)

    def holds_address(self, hashed: str) -> bool:
        return hashed in self._hashes

    def bar(self, name: str, until: float) -> None:
        """Keeps out the reviews that go by this name, unless they are dated later than `until`."""
        hashed = self._hash("until", name)
        self._until[hashed] = max(until, self._until.get(hashed, until))

    def barred_until(self, name: str) -> float | None:
        return self._until.get(self._hash("until", name)) if self._until else None

    def _hash(self, kind: str, value: str) -> str:
        data = f"{self._salt} {kind} {value}".encode(errors="surrogatepass")
        return hashlib.blake2b(data, digest_size=12).hexdigest()

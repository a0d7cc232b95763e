"""Who wrote each review, where one ID stands for several people, and which reviews are repeats or copies of others."""

import array
import dataclasses
import hashlib
import logging
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from exrec_jax.data.preparing.reviews import TEST, TRAIN, VALIDATION, Reviews
from exrec_jax.data.readers.rows import bare

log = logging.getLogger(__name__)

_ROLE = "(?:customer|user|buyer|shopper|reviewer|member|purchaser|purchase|guest|visitor|reader|account)"
_SITE = "(?:amazon|kindle|google|walmart|tripadvisor|etsy|ebay|aliexpress|facebook|shop|store)"
_NOBODY = re.compile(
    rf"(?:an?)?(?:(?:anon|anonymous|guest|deleted|removed|unknown|unregistered){_ROLE}?|(?:verified|former|{_SITE}){_ROLE}"
    r"|customer|visitor)|noname|noreply|donotreply|noemail|namewithheld"
    r"|anonyme?|an[oóô]nim[oa]?|anoniem|anonimowy|gast|invité|invitado|ospite|gość|аноним|гость|匿名(?:用户|希望)?|익명"
    r"|(?:amazon)?(?:kunde|klant|カスタマー)|cliente?(?:de?)?(?:amazon|kindle|anonyme)"
)
GUEST_IDS = ("0", "-1")
# IDs like any others, unless one has far more reviews than anybody.
_GAPS = ("na", "n/a", "null", "none", "nan", "nil", "undefined", "\\n", "-", "--", "?", "user")
# A customer may well change her address once.
_ADDRESSES_OF_A_CROWD = 3
_NAMES_SHOWN = 3
# Two people may well write the same short review, but hardly the same long one.
_WORDS_IN_A_COPY = 20
_ASCII_WORDS = re.sub(rb"\W", b" ", bytes(range(256))).lower()
# An odd number, so that multiplying by it loses nothing.
_MIX = np.int64(0x2545F4914F6CDD1D)


def is_nobody(name: str) -> bool:
    """Whether this is what a site writes for a reviewer who gave no name, or the address of one."""
    return not name or bool(_NOBODY.fullmatch(bare(name.partition("@")[0][:40])))


@dataclasses.dataclass(frozen=True)
class Authors:
    """Each row's place in `names`, whether that name is nobody's, and the IDs that proved to be shared."""

    user: np.ndarray
    anonymous: np.ndarray
    names: pa.Array
    shared_ids: list[str]


class Users:
    """Holds each row's ID and second identity until all have been seen. `shared_ids` are known to be shared."""

    def __init__(self, shared_ids: Sequence[str]) -> None:
        self._known = set(shared_ids)
        self._ids: dict[str, int] = {}
        self._addresses: dict[str, int] = {"": 0}
        self._id, self._address = array.array("i"), array.array("i")

    def add(self, user: str, address: str) -> None:
        address = "" if is_nobody(address) else address
        self._id.append(self._ids.setdefault(user, len(self._ids)))
        self._address.append(self._addresses.setdefault(address.lower(), len(self._addresses)))

    def settle(self, item: np.ndarray, wording: np.ndarray) -> Authors:
        """`item` and `wording` number each row's item and text."""
        user, address, ids = np.array(self._id), np.asarray(self._address), list(self._ids)
        nobody = np.array(list(map(is_nobody, ids)), bool)
        pairs = np.unique(np.stack([user, address], axis=1)[address > 0], axis=0)
        addresses = np.bincount(pairs[:, 0], minlength=len(ids))
        guest = np.array([name in GUEST_IDS for name in ids], bool)
        shared = np.array([name in self._known for name in ids], bool)
        named = pairs[~(nobody | guest | shared)[pairs[:, 0]]]
        # Addresses that each go with many IDs are not the reviewers', but perhaps the hotels'.
        if len(named) > 1.5 * len(np.unique(named[:, 1])):
            address = np.zeros_like(address)
        else:
            shared |= addresses >= np.where(guest, 2, _ADDRESSES_OF_A_CROWD)
        if (crowd := _crowd(ids, user, item, wording, ~(nobody | shared)[user])) is not None:
            shared[crowd] = True
        anonymous = (nobody | shared)[user]
        if len(rows := np.flatnonzero(anonymous & (address > 0))):
            listed = _listed(ids, user[rows])
            user[rows] = self._by_address(address[rows], pairs[~(nobody | shared)[pairs[:, 0]]])
            anonymous[rows] = False
            log.info(
                "%s reviews under a shared ID (%s) belong to %s people, told apart by their address or name. "
                "--columns email= switches this off.",
                *(f"{len(rows):,}", listed, f"{len(np.unique(user[rows])):,}"),
            )
        if anonymous.any():
            log.info(
                "%s reviews are anonymous (%s). They count for their items and belong to no user.",
                *(f"{anonymous.sum():,}", _listed(ids, user[anonymous])),
            )
        shared_ids = sorted(self._known.union(ids[code] for code in np.flatnonzero(shared & ~nobody)))
        return Authors(user, anonymous, pa.array(list(self._ids), pa.string()), shared_ids)

    def _by_address(self, address: np.ndarray, registered: np.ndarray) -> list[int]:
        """A guest is the customer whose account has that address, or else goes by the address itself."""
        accounts, spelt = {code: user for user, code in registered.tolist()}, list(self._addresses)
        return [
            accounts[code] if code in accounts else self._ids.setdefault(spelt[code], len(self._ids))
            for code in address.tolist()
        ]


def _crowd(ids: list[str], user: np.ndarray, item: np.ndarray, wording: np.ndarray, named: np.ndarray) -> int | None:
    """Finds another word for nobody: by far the busiest name, if it marks a gap or keeps reviewing the same items."""
    counts = np.bincount(user[named], minlength=2)
    second, first = np.argsort(counts)[-2:]
    if not 0 < 2 * counts[second] < counts[first] or any(map(str.isdigit, ids[first])):
        return None
    if ids[first].lower() in _GAPS:
        return int(first)
    rows = user == first
    again = len(set(zip(item[rows], wording[rows], strict=True))) - len(set(item[rows]))
    return int(first) if again >= max(5, counts[first] / 3) else None


def _listed(ids: list[str], user: np.ndarray) -> str:
    codes, counts = np.unique(user, return_counts=True)
    commonest = (ids[code] for code in codes[np.argsort(-counts, kind="stable")[:_NAMES_SHOWN]])
    return ", ".join(repr(name) if name else "no ID" for name in commonest) + ", ..." * (len(codes) > _NAMES_SHOWN)


def _key(*columns: np.ndarray) -> np.ndarray:
    """One 64-bit hash for each row of the columns."""
    key = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        bits = np.nan_to_num(column, nan=-np.inf).view(np.int64) if column.dtype == float else column
        key = (key ^ (key >> 32) & 0xFFFFFFFF) * _MIX + bits
    return key


def without_repeats(reviews: Reviews) -> np.ndarray:
    """Marks the first of each set of rows that agree in everything.

    Two anonymous rows may be two people's, unless they share a long text, or a text and a time.
    """
    key = _key(reviews.text_hash, reviews.user, reviews.item, reviews.rating, reviews.time)
    kept = reviews.anonymous & (reviews.fingerprint == 0) & ~(reviews.has_text & np.isfinite(reviews.time))
    kept[np.unique(key, return_index=True)[1]] = True
    return kept


def sides_of(reviews: Reviews, rows: Sequence[np.ndarray], *, by_time: bool) -> np.ndarray:
    """Gives each review the side of the held-out row that it is or copies. `rows` are each split's.

    A copy is by the same user and of the same item, or has the same wording and is by the same user or long. In a
    split by time, whatever is later than the first held-out row is held out too.
    """
    sides = np.maximum(reviews.split, TRAIN)
    named = ~reviews.anonymous
    likenesses = (
        (_key(reviews.user, reviews.item), named),
        (_key(reviews.wording, reviews.user), named & (reviews.wording != 0)),
        (reviews.fingerprint, reviews.fingerprint != 0),
    )
    for side in (VALIDATION, TEST):
        held = rows[side]
        for key, counts in likenesses:
            sides[counts & np.isin(key, key[held[counts[held]]]) & (sides < side)] = side
        if by_time and len(held):
            sides[reviews.time > reviews.time[held].min()] = side
    for side in (VALIDATION, TEST):
        sides[rows[side]] = side
    return sides


def wording_of(text: str) -> tuple[int, bool]:
    """A hash that ignores case, spacing and punctuation, or 0 for no words; and whether the text is long."""
    if text.isascii():  # Nearly every review is, and this is much faster than the pattern.
        spelt, unspaced = text.encode().translate(_ASCII_WORDS).decode().split(), 0
    else:
        # Chinese, Japanese and Thai have no spaces, and take about two characters for a word.
        spelt, unspaced = re.findall(r"\w+", text.lower()), len(re.findall("[\u0e00-\u0e7f\u3040-\u9fff]", text))
    digest = hashlib.blake2b("".join(spelt).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True) if spelt else 0, len(spelt) + unspaced // 2 >= _WORDS_IN_A_COPY


def review_key(user: str, item: str, text: str) -> int:
    """Tells a review from others, within one process. An anonymous `user` is empty."""
    return hash((user, item, text))

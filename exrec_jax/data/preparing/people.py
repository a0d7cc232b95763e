"""Who wrote each review, where a row has no name, or one ID stands for several people."""

import array
import dataclasses
import logging
import re
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa

from exrec_jax.data.preparing import drops as reasons
from exrec_jax.data.preparing.reviews import UNSPLIT, Reviews, State
from exrec_jax.data.preparing.suppression import guest_id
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
# A column of these is unique to an account. In any other, a word without digits is a name that two people may share.
_ACCOUNTS = re.compile(r".*(id|no|number|login|username|mail|address)|\d+")
# A customer may well change her address once.
_ADDRESSES_OF_A_CROWD = 3
_NAMES_SHOWN = 3


def is_nobody(name: str) -> bool:
    """Whether this is what a site writes for a reviewer who gave no name, or the address of one."""
    return not name or bool(_NOBODY.fullmatch(bare(name.partition("@")[0][:40])))


def loosely(name: str) -> str:
    """Without what typing and spreadsheets change: letter case, quotes, leading zeros and a decimal point."""
    return name.casefold().strip("\"',;").removesuffix(".0").lstrip("0") or name


def owners(pairs: Collection[tuple[str, str]], shared: set[str], column: str) -> dict[tuple[str, str], str]:
    """Maps each distinct (user, hashed address) to whose it is, or to "". Adds the IDs that prove `shared`.

    A guest is the customer whose account has that address. `column` is the name of the users' column.
    """
    for user, count in Counter(user for user, address in pairs if user and address).items():
        is_account = user not in GUEST_IDS and (_ACCOUNTS.fullmatch(bare(column)) or re.search(r"\d", user))
        if count >= (_ADDRESSES_OF_A_CROWD if is_account else 2):
            shared.add(user)
    named = {(user, address) for user, address in pairs if user not in ("", guest_id(address)) and user not in shared}
    accounts = {address: user for user, address in sorted(named, reverse=True)}
    return {
        (user, address): user if (user, address) in named else address and accounts.get(address, guest_id(address))
        for user, address in pairs
    }


class Users:
    """Holds each row's ID and second identity until all have been seen."""

    def __init__(self) -> None:
        self.ids: dict[str, int] = {}
        self.addresses: dict[str, int] = {"": 0}
        self.user, self.address = array.array("i"), array.array("i")

    def add(self, user: str, address: str) -> None:
        address = address or (user if "@" in user else "")
        if address:
            address = "" if is_nobody(address) or address.lower() in _GAPS else address.lower()
        self.user.append(self.ids.setdefault(user, len(self.ids)))
        self.address.append(self.addresses.setdefault(address, len(self.addresses)))

    def has_others_addresses(self) -> bool:
        """Addresses that each go with many IDs are not the reviewers', but perhaps the hotels'."""
        pairs = np.stack([self.user, self.address], axis=1)
        pairs, ids = np.unique(pairs[pairs[:, 1] > 0], axis=0), list(self.ids)
        named = [address for user, address in pairs.tolist() if not (ids[user] in GUEST_IDS or is_nobody(ids[user]))]
        return len(named) > 1.5 * len(set(named))

    def anonymous(self, item: np.ndarray, wording: np.ndarray, shared: set[str]) -> np.ndarray:
        """Marks the rows under a word for nobody or a `shared` ID, and adds any other such ID that it finds."""
        user, ids = np.asarray(self.user), list(self.ids)
        nobody = np.array([is_nobody(name) or name in shared for name in ids], bool)
        if (crowd := _crowd(ids, user, item, wording, ~nobody[user])) is not None:
            nobody[crowd] = True
            shared.add(ids[crowd])
        return nobody[user]


def with_owners(reviews: Reviews) -> Reviews:
    """Gives each row to the person whose it is, and sets aside those that are nobody's."""
    names, shared = reviews.user_names.to_pylist(), set(reviews.conventions.shared_ids)
    user, anonymous, codes = reviews.user.copy(), reviews.anonymous.copy(), {name: at for at, name in enumerate(names)}
    rows = np.flatnonzero(reviews.address != "")
    pairs = [("" if anonymous[row] else names[user[row]], reviews.address[row]) for row in rows]
    whose = owners(set(pairs), shared, reviews.conventions.roles.get("user", ""))
    anonymous |= np.isin(user, [codes[name] for name in shared if name in codes])
    user[rows], anonymous[rows] = [codes.setdefault(whose[pair], len(codes)) for pair in pairs], False
    published = reviews.state == State.PUBLISHED
    if (moved := (user != reviews.user) & published).any():
        log.info(
            "%s reviews under a shared ID (%s) belong to %s people, told apart by their address or name. "
            "--columns email= switches this off.",
            *(f"{moved.sum():,}", _listed(names, reviews.user[moved]), f"{len(np.unique(user[moved])):,}"),
        )
    if (anonymous & published).any():
        log.info(
            "%s reviews are anonymous (%s). They count for their items and belong to no user.",
            *(f"{(anonymous & published).sum():,}", _listed(names, user[anonymous & published])),
        )
    reviews.set_aside(user == codes.get("", -1), reasons.NO_ID, usual=True)
    # A source that is already split keeps its rows, under whatever name.
    reviews.set_aside(anonymous & (reviews.split == UNSPLIT), reasons.ANONYMOUS)
    conventions = dataclasses.replace(reviews.conventions, shared_ids=sorted(shared))
    return dataclasses.replace(
        reviews, user=user, anonymous=anonymous, user_names=pa.array(list(codes), pa.string()), conventions=conventions
    )


def with_accounts(reviews: Reviews, accounts: Mapping[str, str]) -> Reviews:
    """Gives the reviews of some guests to their `accounts`."""
    names = pa.array([accounts.get(name, name) for name in reviews.user_names.to_pylist()], pa.string())
    users = names.dictionary_encode()
    return dataclasses.replace(reviews, user=users.indices.to_numpy()[reviews.user], user_names=users.dictionary)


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

"""All that is known of older formats of the corpus.

Format 1 had the three splits and corpus.json. Format 2 added reviews.parquet and items.parquet. Format 3 added
the columns `review`, `address` and `wording`, which rows without them are given as they are read.
"""

import collections
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.text.cleaning import is_quoted_from


def upgrade(info: dict[str, Any]) -> dict[str, Any]:
    """Returns the contents of a corpus.json as today's format has them."""
    if info.get("format_version") == 1:
        # Without these counts, no file of whole reviews or titles is looked for.
        info = {key: value for key, value in info.items() if key not in ("reviews", "titles")}
        info["format_version"] = 2
    if info.get("format_version") == 2:
        info = info | {"format_version": 3}
    return info


def were_settled_from(reviews: Iterable[pa.Table], stored: Iterable[pa.Table]) -> bool:
    """Whether `stored` has each of the reviews. Format 2 also kept those since replaced, and guests by address."""

    def said(parts: Iterable[pa.Table]) -> Iterator[tuple[str, int]]:
        for part in parts:
            for row in part.to_pylist():
                yield row["user"], hash((row["item"], row["text"], str(row["rating"])))

    held = set(said(stored))
    words = {words for _, words in held}
    return all(row in held or (row[0].startswith("guest-") and row[1] in words) for row in said(reviews))


def guests_by_address(reviews: pa.Table, info: dict[str, Any]) -> set[str]:
    """The users whom format 2 named by their e-mail address for want of an ID, unless all IDs are addresses."""
    reading = info.get("reading", {})
    names = pc.unique(reviews["user"].filter(pc.equal(reviews["address"], "")))
    guests = set(names.filter(pc.match_substring_regex(names, r"^[^@\s]+@[^@\s]+\.\w+$")).to_pylist())
    if not guests or "mail" in reading.get("roles", {}).get("user", ""):
        return set()
    return guests if reading.get("shared_ids") or set(names.to_pylist()) - guests - {""} else set()


def were_cut_from(clauses: pa.Table, reviews: Iterable[pa.Table]) -> bool:
    """Whether each clause has a review with its user, item, rating and words. Format 1 kept no more of its source."""
    unmatched = collections.defaultdict(list)
    for clause in clauses.to_pylist():
        unmatched[clause["item"], str(clause["rating"])].append(clause)
    for part in reviews:
        for review in part.to_pylist():
            waiting = unmatched[review["item"], str(review["rating"])]
            waiting[:] = [clause for clause in waiting if not _is_from(clause, review)]
    return not any(unmatched.values())


def _is_from(clause: dict[str, Any], review: dict[str, Any]) -> bool:
    """Format 1 kept a name such as "Guest", where a whole review has none."""
    return review["user"] in ("", clause["user"]) and is_quoted_from(clause["text"], review["text"])

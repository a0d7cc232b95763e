"""All that is known of older formats of the corpus.

Format 1 had the three splits and corpus.json. Format 2 added reviews.parquet and items.parquet. Format 3 added
the columns `review` and `address`, which rows without them are given as they are read.
"""

import collections
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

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

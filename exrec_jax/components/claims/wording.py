"""Has a writer word each item's best claims, and records which reviewers' sentences back what it wrote."""

import collections
import dataclasses
import logging

import pyarrow as pa

from exrec_jax.components.claims.checking import Entail
from exrec_jax.components.claims.claims import Claims
from exrec_jax.components.claims.writing import Complete, Material, write_claims

_MOST_SOURCES = 4
_log = logging.getLogger(__name__)


def word_claims(claims: Claims, most: int, complete: Complete, entail: Entail, fingerprint: str) -> Claims:
    """Words up to `most` claims of each item and stance. It takes two reviewers to make "reviewers say" true."""
    rows = claims.quotes.select(["item", "stance", "topic", "aspect", "user", "text", "plain"]).to_pylist()
    sources: dict[tuple[str, int, str], dict[str, int]] = collections.defaultdict(dict)
    for number, row in enumerate(rows):
        if row["plain"]:
            sources[row["item"], row["stance"], row["topic"]].setdefault(row["user"] or row["text"], number)
    taken, chosen = collections.Counter[tuple[str, int]](), []
    for (item, stance, _), by_reviewer in sources.items():
        if len(by_reviewer) > 1 and taken[item, stance] < most:
            taken[item, stance] += 1
            chosen.append(list(by_reviewer.values())[:_MOST_SOURCES])
    materials = [
        Material(rows[c[0]]["aspect"], rows[c[0]]["stance"], tuple(rows[n]["text"] for n in c)) for c in chosen
    ]
    results = write_claims(materials, complete, entail, fingerprint)
    column: list[str | None] = [None] * len(rows)
    for numbers, written in zip(chosen, results, strict=True):
        for place in written.backing if written else ():
            column[numbers[place]] = written and written.text
    _log.info("The writer's sentence passed the check for %d of %d claims.", sum(map(bool, results)), len(results))
    place = claims.quotes.column_names.index("written")
    return dataclasses.replace(claims, quotes=claims.quotes.set_column(place, "written", pa.array(column, pa.string())))

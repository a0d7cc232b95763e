"""Which items are variants of one product. A mapping of groups gives each item its group's label."""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse import csgraph

from exrec_jax.data.corpus.events import numbers_in
from exrec_jax.data.groups import firsts, numbered


def regrouped(*sources: Mapping[str, str], first: Iterable[str] = ()) -> dict[str, str]:
    """Each source overrules those before it, and an item that it does not list follows the rest of its group.

    A group's first item stands for it, so the result lists the items in `first` before the surest source's.
    """
    groups = dict[str, str]()
    for source in sources:
        relabelled = {groups[item]: label for item, label in reversed(list(source.items())) if item in groups}
        groups = {**source, **{item: relabelled.get(old, old) for item, old in groups.items() if item not in source}}
    return {item: groups[item] for item in first if item in groups} | groups


def groups_shown_by(reviews: pa.Table, titles: Mapping[str, str]) -> dict[str, str]:
    """Items with one title are variants if one has at least half of the other's reviews, word for word."""
    if len(set(map(str.casefold, titles.values()))) == len(titles):
        return {}
    items, title = pa.array(titles, pa.string()), numbered(pa.array(map(str.casefold, titles.values())))
    item = numbers_in(reviews["item"], items)
    chosen = (item >= 0) & (np.bincount(title)[title[item]] > 1) & (reviews["wording"].to_numpy() != 0)
    rows, item = reviews.select(["user", "wording", "time"]).filter(chosen), item[chosen]
    if not len(rows):
        return {}
    # Two guests may well write the same few words, but hardly at the same time.
    review = numbered(
        title[item], rows["user"], rows["wording"], pc.if_else(pc.equal(rows["user"], ""), rows["time"], 0.0)
    )
    has = sparse.csr_array((np.ones(len(item)), (item, review)), (len(items), review.max() + 1)).sign()
    shared, counts = (has @ has.T).tocoo(), has.sum(axis=1)
    linked = 2 * shared.data >= np.minimum(counts[shared.row], counts[shared.col])
    links = sparse.coo_array((shared.data[linked], (shared.row[linked], shared.col[linked])), shared.shape)
    group = numbered(csgraph.connected_components(links, directed=False)[1])
    names, leaders = list(titles), firsts(group)[group]
    members = np.flatnonzero(np.bincount(group)[group] > 1)
    return {names[at]: f"{titles[names[leaders[at]]]} ({names[leaders[at]]})" for at in members}

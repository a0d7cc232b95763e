"""Each item's nearest neighbours, and the numbers by which the network weighs each such link."""

import dataclasses

import numpy as np
from scipy import sparse

from exrec_jax.components.ranking.interactions import DAY, Interactions
from exrec_jax.components.ranking.matrices import NO_ITEM, best, by_lengths, largest_eigenpairs, progress, ranges
from exrec_jax.data.groups import places_in_groups

NEIGHBOURS = 100
# Two of a user's items are a pair if they are no more than so many places apart.
_WINDOW = 50
# Neighbours by words are sought through an item's most telling terms, among the items that each tells most of.
_QUERY_TERMS, _TERM_ITEMS = 100, 100
_PAIRS_AT_ONCE, _CELLS_AT_ONCE = 2_000_000, 20_000_000
_RANKS = (16, 64)


@dataclasses.dataclass(frozen=True)
class Links:
    """`closeness` is items by items, with an entry for each link. `counts` has a row for each entry."""

    closeness: sparse.csr_array
    counts: np.ndarray
    traits: np.ndarray
    factors: np.ndarray

    @classmethod
    def find(cls, histories: Interactions, vectors: sparse.csr_array, traits: np.ndarray) -> "Links":
        """`histories` are by user. `vectors` and `traits` have a row for each item."""
        pairs, items = _Pairs(histories, vectors), len(traits)
        found = [pairs.nearest(sources) for sources in progress(pairs.blocks(), "Linking items")]
        values, targets, lengths, counts = map(np.concatenate, zip(*found, strict=True))
        closeness = by_lengths(values, targets, lengths, items)
        reach = [closeness.sum(axis=1), closeness.copy().max(axis=1).toarray()]
        traits = np.column_stack([traits, *np.log(np.add(reach, 0.01))])
        # Relative to the usual item, so that the network still fits when there are more rows than it learnt from.
        traits = (traits - np.average(traits, axis=0, weights=histories.count() > 0)).astype(np.float32)
        return cls(closeness, counts, traits, _factors(closeness, pairs.size))

    def features(self, sources: np.ndarray) -> np.ndarray:
        """Returns a row for each link of these items, in turn. The first column is the logarithm of its closeness."""
        lengths = np.diff(self.closeness.indptr)[sources]
        link, source = ranges(self.closeness.indptr[sources], lengths), np.repeat(sources, lengths)
        target = self.closeness.indices[link]
        cosines = [_cosines(self.factors[source, -rank:], self.factors[target, -rank:]) for rank in _RANKS]
        own = [np.log(self.closeness.data[link]), np.log1p(self.counts[link]), *cosines]
        return np.column_stack([*own, self.traits[source], self.traits[target]])


class _Pairs:
    """Counts the pairs of a few items at a time, since all pairs would not fit in memory."""

    def __init__(self, histories: Interactions, vectors: sparse.csr_array) -> None:
        self._rows, self._counts = histories, histories.count()
        self.size = (self._counts + 5).astype(np.float32)
        self._by_item, self._starts = np.argsort(histories.item, kind="stable"), np.append(0, np.cumsum(self._counts))
        self._before, self._after = (np.minimum(side, _WINDOW).astype(np.int8) for side in histories.places())
        # An item that nobody has taken up has no links, since no held-out row could say how to weigh them.
        vectors = sparse.diags_array(self._counts > 0, dtype=np.float32) @ vectors
        self._queries, self._postings = _pruned(vectors, _QUERY_TERMS), _pruned(vectors.T.tocsr(), _TERM_ITEMS)

    def blocks(self) -> list[np.ndarray]:
        items = len(self._counts)
        work = np.cumsum(self._rows.count(self._before + self._after) / _PAIRS_AT_ONCE + items / _CELLS_AT_ONCE)
        return np.split(np.arange(items), np.flatnonzero(np.diff(work.astype(int))) + 1)

    def nearest(self, sources: np.ndarray) -> tuple[np.ndarray, ...]:
        """Returns the closeness and target of the links of a block, how many each item has, and their counts."""
        rows, items = self._rows, len(self._counts)
        own = self._by_item[self._starts[sources[0]] : self._starts[sources[-1] + 1]]
        lengths = self._before[own] + self._after[own].astype(int)
        row, step = np.repeat(own, lengths), ranges(-self._before[own].astype(int), lengths)
        step += step >= 0
        source, target = rows.item[row] - sources[0], rows.item[row + step]
        near = np.where(step > 0, np.float32(1), np.float32(0.6)) * np.abs(step, dtype=np.float32) ** -0.6
        pairs = by_lengths(near, target, np.bincount(source, minlength=len(sources)), items)
        words = (self._queries[sources] @ self._postings).tocoo()
        words.data[words.col == sources[words.row]] = 0
        # A product sums the repeated entries without sorting them.
        both = sparse.hstack([sparse.eye_array(len(sources), dtype=np.float32)] * 2, "csr")
        closeness = both @ sparse.vstack(
            [pairs, by_lengths(words.data, words.col, np.bincount(words.row, minlength=len(sources)), items)]
        )
        closeness.data *= np.repeat(self.size[sources] ** -0.45, np.diff(closeness.indptr))
        closeness.data *= self.size[closeness.indices] ** -0.15
        targets = best(closeness, NEIGHBOURS)
        kept = np.nonzero(targets != NO_ITEM)
        links = np.full((len(sources), items), NO_ITEM, np.int32)
        links[kept[0], targets[kept]] = np.arange(len(kept[0]))

        def summed(link: np.ndarray, amount: np.ndarray) -> np.ndarray:
            return np.bincount(link + 1, amount, len(kept[0]) + 1)[1:].astype(np.float32)

        link = links[source, target]
        link, row, step = (column[link != NO_ITEM] for column in (link, row, step))
        gap = np.abs(rows.time[row + step] - rows.time[row])
        amounts = [part for way in (step, -step) for part in (way == 1, (way > 1) / np.abs(way), way > 0)]
        amounts += [gap < DAY / 24, gap <= 3 * DAY, rows.liked[row + step] & rows.seen[row + step]]
        counts = [summed(link, amount) for amount in amounts] + [summed(links[words.coords], words.data)]
        values = summed(links[closeness.tocoo().coords], closeness.data)
        return values, targets[kept].astype(np.int32), (targets != NO_ITEM).sum(axis=1), np.column_stack(counts)


def _pruned(matrix: sparse.csr_array, most: int) -> sparse.csr_array:
    entries = matrix.tocoo()
    kept = places_in_groups(entries.row, -entries.data) < most
    return sparse.csr_array((entries.data[kept], (entries.row[kept], entries.col[kept])), shape=matrix.shape)


def _factors(closeness: sparse.csr_array, size: np.ndarray) -> np.ndarray:
    """A spectral embedding, which tells a link within one kind of goods from one between two that met by chance."""
    scaled = closeness @ sparse.diags_array(size**-0.35)
    return largest_eigenpairs(lambda basis: scaled @ basis + scaled.T @ basis, len(size))[1]


def _cosines(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.vecdot(left, right) / np.sqrt(np.vecdot(left, left) * np.vecdot(right, right) + 1e-20)

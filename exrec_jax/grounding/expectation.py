"""How likely each word is to occur in what a user would write about an item."""

import array
import collections
import itertools
from collections.abc import Iterable

import numpy as np
from scipy import sparse

from exrec_jax.batching.history import History, Owners, strings

# A word's correlation within an owner is drawn towards this value, as if by this many pairs of sentences.
_USUAL_CORRELATION, _PRIOR_PAIRS = 0.007, 30.0
# An item's own sentences already show a part of what its rating implies.
_RATING_SHARE = 0.5


class _Leanings:
    """How far each user, or each item, departs from a word's overall rate, under a beta-binomial model.

    The shrinkage is each word's own: one mention of "tuner" says much about an item, and one of "the" next to nothing.
    """

    def __init__(self, owners: Owners, holds: sparse.csr_array, overall: np.ndarray) -> None:
        rows = np.arange(holds.shape[0])
        owned = sparse.csr_array((np.ones(len(rows), np.float32), (owners.of_row, rows)), (owners.count, len(rows)))
        self._counts, self._sizes, self._overall = owned @ holds, owned.sum(1).astype(np.float64), overall
        # Pairs of one owner's sentences, weighted so that an owner counts by its sentences and not by their square.
        weight = 10 / (10 + self._sizes)
        both = weight @ (self._counts.multiply(self._counts) - self._counts)
        pairs = weight @ (self._sizes * (self._sizes - 1))
        excess, possible = both - pairs * overall**2, pairs * overall * (1 - overall)
        self._correlation = ((excess + _PRIOR_PAIRS * _USUAL_CORRELATION) / (possible + _PRIOR_PAIRS)).clip(0, 0.9)

    def of(self, owner: int) -> np.ndarray:
        counts, size = self._counts, self._sizes[owner]
        surplus, cells = -size * self._overall, slice(*counts.indptr[owner : owner + 2])
        surplus[counts.indices[cells]] += counts.data[cells]
        return surplus * self._correlation / (1 + (size - 1) * self._correlation)


class Expectation:
    """`holds[row, word]` says whether a training sentence has a word within the word limit."""

    def __init__(self, history: History, max_words: int) -> None:
        numbers: dict[str, int] = collections.defaultdict(itertools.count().__next__)
        columns, ends = array.array("i"), [0]
        for text in strings(history.table["text"]):
            columns.extend(map(numbers.__getitem__, dict.fromkeys(text.split()[:max_words])))
            ends.append(len(columns))
        self.numbers = dict(numbers)
        self.holds = sparse.csr_array((np.ones(len(columns), np.float32), columns, ends), (len(history), len(numbers)))
        self.overall = self.holds.sum(0).astype(np.float64) / len(history)
        self._usual_size = len(columns) / len(history)
        self._users, self._items = (
            _Leanings(side, self.holds, self.overall) for side in (history.users, history.items)
        )
        self._mean_rating = history.ratings.mean()
        centred = history.ratings - self._mean_rating
        self._slopes = _RATING_SHARE * (centred @ self.holds) / max(centred @ centred, 1e-9)

    def lean(self, user: int, item: int, rating: float) -> np.ndarray:
        """Returns each word's probability for this pair, less its overall one."""
        return self._users.of(user) + self._items.of(item) + self._slopes * (rating - self._mean_rating)

    def overlap(self, words: Iterable[str], worth: np.ndarray) -> float:
        """The ROUGE-1 F to expect if `worth` held the reference's word probabilities and it had the usual size."""
        distinct = dict.fromkeys(words)
        known = [self.numbers[word] for word in distinct if word in self.numbers]
        return 2 * float(worth[known].sum()) / (len(distinct) + self._usual_size)

    def overlaps(self, rows: np.ndarray, worth: np.ndarray) -> np.ndarray:
        """`overlap` for training sentences."""
        holds = self.holds[rows]
        return 2 * (holds @ worth) / (np.diff(holds.indptr) + self._usual_size)

"""What some reviews say about items and users, weighted as the amounts ask."""

import numpy as np
from scipy import sparse

from exrec_jax.components.ranking.amounts import Amounts
from exrec_jax.components.ranking.interactions import ANONYMOUS, Interactions
from exrec_jax.components.ranking.model import Model
from exrec_jax.components.ranking.terms import item_vectors
from exrec_jax.components.ranking.weights import DenseWeights, FactoredWeights, Weights

# The dense weights are then 64 MB, and take about a second to solve for.
DENSE_ITEMS = 4000
_DAY = 86_400
_YEAR = 365.25 * _DAY
_SESSION_GAP = 3 * _DAY
_RECENT_SHARE = 0.2
# A share is estimated as if the item had this many more reviews, of the usual kind.
_SMOOTHING = 2


class Signals:
    """Keeps what does not depend on the amounts, so that tuning can try many."""

    def __init__(self, rows: Interactions, terms: sparse.csr_array | None = None) -> None:
        """`rows` are distinct. Give `terms` where `rows.terms()` is at hand."""
        self.histories = rows.by_user()
        self.starts = np.searchsorted(self.histories.user, np.arange(len(rows.users) + 1))
        self.reviews = rows.count()
        self.likes = rows.count(rows.liked)
        self._rows, self._terms = rows, terms
        self._share = _smoothed_share(self.likes, rows.count(~np.isnan(rows.rating)))
        people = np.count_nonzero(np.diff(self.starts)) + len(rows) - len(self.histories)
        # The share of people who liked the item, times its share of likes: popular and also well liked.
        self._popularity = self.reviews * self._share**2 / max(1, people)
        self._trend = _trend(rows)
        latest = self.histories.time[self.starts[self.histories.user + 1] - 1]
        self._age = np.nan_to_num(latest - self.histories.time) / _YEAR
        self._parts: dict[str, sparse.csr_array | np.ndarray] = {}

    def model(self, amounts: Amounts, weights: Weights | None = None) -> Model:
        """Give `weights` where `self.weights(amounts)` is at hand."""
        trend = self._trend**amounts.trend
        boost = self._share**amounts.share * (self.reviews / max(1, self.reviews.max(initial=0))) ** amounts.popularity
        disliked = ~self.histories.liked & ~np.isnan(self.histories.rating)
        strength = np.where(disliked, amounts.disliked, 1) * np.exp(-amounts.recency * self._age)
        return Model(
            weights or self.weights(amounts),
            sparse.csr_array(
                (strength.astype(np.float32), self.histories.item, self.starts),
                shape=(len(self.starts) - 1, len(self.reviews)),
            ),
            (boost * trend).astype(np.float32),
            (self._popularity * trend).astype(np.float32),
            amounts.prior,
        )

    def weights(self, amounts: Amounts) -> Weights:
        """Solves EASE on each item's users, sessions and words together (collective EASE: Jeunen et al., 2020)."""
        wanted = {"users": 1 - amounts.sessions, "sessions": amounts.sessions, "words": amounts.text}
        shares = {name: amount for name, amount in wanted.items() if amount}
        dense = len(self.reviews) <= DENSE_ITEMS
        for name in shares.keys() - self._parts.keys():
            features = self._features(name)
            self._parts[name] = (features @ features.T).toarray() if dense else features
        if dense:
            gram = np.zeros((len(self.reviews),) * 2, np.float32)
            for name, share in shares.items():
                gram += share * self._parts[name]
            return DenseWeights.solve(gram, amounts.penalty)
        scaled = [share**0.5 * self._parts[name] for name, share in shares.items()]
        return FactoredWeights.solve(sparse.hstack(scaled, format="csr"), amounts.penalty)

    def _features(self, name: str) -> sparse.csr_array:
        if name == "words":
            signed = self._rows.user != ANONYMOUS
            terms = self._rows.take(signed).terms() if self._terms is None else self._terms[signed]
            return item_vectors(terms, self._rows.item[signed], len(self.reviews))
        rows = self.histories
        opens = np.diff(rows.user, prepend=ANONYMOUS) != 0
        if name == "sessions":
            opens[1:] |= np.diff(rows.time) > _SESSION_GAP
        places = (rows.item.astype(np.int32), np.cumsum(opens, dtype=np.int32) - 1)
        return sparse.csr_array((np.ones(len(rows), np.float32), places), shape=(len(self.reviews), opens.sum()))


def _smoothed_share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    usual = (part.sum() + 1) / (whole.sum() + 2)
    return (part + _SMOOTHING * usual) / (whole + _SMOOTHING)


def _trend(rows: Interactions) -> np.ndarray:
    """The share of each item's reviews that are among the latest of all, where 1 is usual."""
    dated = ~np.isnan(rows.time)
    if not dated.any():
        return np.ones(len(rows.items))
    share = _smoothed_share(rows.count(rows.time > np.quantile(rows.time[dated], 1 - _RECENT_SHARE)), rows.count(dated))
    return share / share.mean()

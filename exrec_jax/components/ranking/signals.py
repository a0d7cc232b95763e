"""What some reviews say about items and users, and the settings by which the ranker weighs it."""

import dataclasses

import numpy as np
from scipy import sparse

from exrec_jax.components.ranking.ease import DenseWeights, Ease, FactoredWeights, Weights, WordWeights
from exrec_jax.components.ranking.interactions import ANONYMOUS, Interactions
from exrec_jax.components.ranking.words import Texts


@dataclasses.dataclass(frozen=True)
class EaseConfig:
    """The numbers that tuning chooses. The defaults give plain EASE, times each item's share of likes."""

    penalty: float = 100.0  # EASE's L2 penalty.
    text: float = 0.0  # Two items described in the same words count as sharing this many users.
    sessions: float = 0.0  # The share of a user's weight that goes only to items reviewed within days of each other.
    recency: float = 0.0  # The rate a year at which a user's earlier items lose weight.
    disliked: float = 1.0  # The weight of an item that the user rated and did not like.
    share: float = 1.0  # The power of an item's share of likes in its score.
    popularity: float = 0.0  # The power of its number of reviews.
    trend: float = 0.0  # The power of the share of its reviews that are recent.
    prior: float = 1e-4  # The weight of the item prior; by default only enough to break ties.
    plain_penalty: float = 100.0  # The best penalty with all else at its default, for the floor.

    def plain(self) -> "EaseConfig":
        return EaseConfig(penalty=self.plain_penalty, plain_penalty=self.plain_penalty)


# The dense weights are then 64 MB, and take about a second to solve for.
DENSE_ITEMS = 4000
_DAY = 86_400
_YEAR = 365.25 * _DAY
_SESSION_GAP = 3 * _DAY
_RECENT_SHARE = 0.2
# A share is estimated as if the item had this many more reviews, of the usual kind.
_SMOOTHING = 2


class Signals:
    """Keeps what does not depend on the config, so that tuning can try many."""

    def __init__(self, rows: Interactions, texts: Texts | None = None) -> None:
        """`rows` are distinct. Give `texts` where `Texts.of(rows)` is at hand."""
        self.histories = rows.by_user()
        self.starts = np.searchsorted(self.histories.user, np.arange(len(rows.users) + 1))
        self.reviews = rows.count()
        self.likes = rows.count(rows.liked)
        self.vectors = (texts or Texts.of(rows)).vectors(rows)
        self._cold = self.histories.count(np.diff(self.starts)[self.histories.user] > 1) == 0
        self._share = _smoothed_share(self.likes, rows.count(rows.liked | ~np.isnan(rows.rating)))
        people = np.count_nonzero(np.diff(self.starts)) + len(rows) - len(self.histories)
        # The share of people who liked the item, times its share of likes: popular and also well liked.
        self._popularity = self.reviews * self._share**2 / max(1, people)
        self._trend = _trend(rows)
        latest = self.histories.time[self.starts[self.histories.user + 1] - 1]
        self._age = np.nan_to_num(latest - self.histories.time) / _YEAR
        self._parts: dict[str, sparse.csr_array | np.ndarray] = {}

    def model(self, config: EaseConfig, weights: Weights | None = None) -> Ease:
        """Give `weights` where `self.weights(config)` is at hand."""
        trend = self._trend**config.trend
        weights, counts = weights or self.weights(config), np.maximum(self.reviews, 1)
        boost = self._share**config.share * (counts / counts.max(initial=1)) ** config.popularity
        disliked = ~self.histories.liked & ~np.isnan(self.histories.rating)
        strength = np.where(disliked, config.disliked, 1) * np.exp(-config.recency * self._age)
        return Ease(
            weights,
            self._words(weights),
            sparse.csr_array(
                (strength.astype(np.float32), self.histories.item, self.starts),
                shape=(len(self.starts) - 1, len(self.reviews)),
            ),
            (boost * trend).astype(np.float32),
            (self._popularity * trend).astype(np.float32),
            config.prior,
        )

    def _words(self, weights: Weights) -> WordWeights:
        if self.vectors[self._cold].nnz:
            return WordWeights.fit(self.vectors, self._cold, weights)
        return WordWeights(self.vectors, self._cold, 0)

    def weights(self, config: EaseConfig) -> Weights:
        """Solves EASE on each item's users, sessions and words together (collective EASE: Jeunen et al., 2020)."""
        wanted = {"users": 1 - config.sessions, "sessions": config.sessions, "words": config.text}
        shares = {name: amount for name, amount in wanted.items() if amount}
        dense = len(self.reviews) <= DENSE_ITEMS
        for name in shares.keys() - self._parts.keys():
            features = self._features(name)
            self._parts[name] = (features @ features.T).toarray() if dense else features
        if dense:
            gram = np.zeros((len(self.reviews),) * 2, np.float32)
            for name, share in shares.items():
                gram += share * self._parts[name]
            return DenseWeights.solve(gram, config.penalty)
        scaled = [share**0.5 * self._parts[name] for name, share in shares.items()]
        return FactoredWeights.solve(sparse.hstack(scaled, format="csr"), config.penalty)

    def _features(self, name: str) -> sparse.csr_array:
        if name == "words":
            return self.vectors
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

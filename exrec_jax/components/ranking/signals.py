"""What some reviews and events say about items and users, and the settings by which the ranker weighs it."""

import dataclasses
import functools

import numpy as np
from scipy import sparse

from exrec_jax.components.ranking.ease import DenseWeights, FactoredWeights
from exrec_jax.components.ranking.interactions import DAY, Interactions
from exrec_jax.components.ranking.links import Links
from exrec_jax.components.ranking.matrices import by_lengths
from exrec_jax.components.ranking.model import Model, SparseWeights, Weights, WordWeights
from exrec_jax.components.ranking.network import Network
from exrec_jax.components.ranking.words import Texts


@dataclasses.dataclass(frozen=True)
class RankerConfig:
    """The numbers that tuning chooses. The defaults give plain EASE, times each item's share of likes."""

    penalty: float = 100.0  # EASE's L2 penalty.
    prior: float = 1e-4  # The weight of an item's popularity; by default only enough to break ties.
    trend: float = 0.0  # The power, in its popularity, of the share of its rows that are recent.
    network: tuple[float, ...] = ()  # The parameters of a `Network`, which then takes EASE's place.

    def summary(self) -> dict[str, float]:
        return dataclasses.asdict(self) | {"network": bool(self.network)}


# EASE's dense weights are then 64 MB, and take about a second to solve for.
DENSE_ITEMS = 4000
_RECENT_SHARE = 0.2


class Signals:
    """Keeps what does not depend on the config, so that tuning can try many."""

    def __init__(self, rows: Interactions, texts: Texts | None = None) -> None:
        """`rows` are distinct. Give `texts` where `Texts.of(rows)` is at hand."""
        self.histories = rows.by_user()
        self._lengths = np.bincount(self.histories.user, minlength=len(rows.users))
        self.counts, self.likes = rows.count(), rows.count(rows.liked)
        self._vectors = (texts or Texts.of(rows)).vectors(rows)
        self._cold = self.histories.count(self._lengths[self.histories.user] > 1) == 0
        self._share = _smoothed_share(self.likes, rows.count(rows.liked | ~np.isnan(rows.rating)))
        people = np.count_nonzero(self._lengths) + len(rows) - len(self.histories)
        # The share of people who liked the item, times its share of likes: popular and also well liked.
        self._popularity = self.counts * self._share**2 / max(1, people)
        self._trend = _trend(rows)

    def model(self, config: RankerConfig, weights: Weights | None = None) -> Model:
        """Give `weights` where `self.weights(config)` is at hand."""
        weights = weights or self.weights(config)
        if config.network:
            strength, boost = self._network(config).strengths(self.history_features), np.ones_like(self._share)
        else:
            strength, boost = np.ones(len(self.histories), np.float32), self._share
        words = WordWeights.fit(self._vectors, self._cold, weights)
        popularity = (self._popularity * self._trend**config.trend).astype(np.float32)
        return Model(weights, words, self.by_user(strength), boost.astype(np.float32), popularity, config.prior)

    def weights(self, config: RankerConfig) -> Weights:
        if config.network and len(self.histories):
            return SparseWeights(self._network(config).weights(self.links))
        users = self.by_user(np.ones(len(self.histories), np.float32)).T.tocsr()
        if len(self.counts) <= DENSE_ITEMS:
            return DenseWeights.solve((users @ users.T).toarray(), config.penalty)
        return FactoredWeights.solve(users, config.penalty)

    def by_user(self, values: np.ndarray) -> sparse.csr_array:
        """Returns a matrix of users by items, with one of `values` for each row of `histories`."""
        return by_lengths(values, self.histories.item, self._lengths, len(self.counts))

    @functools.cached_property
    def history_features(self) -> np.ndarray:
        """What the network weighs each row of `histories` by. All are 0 for a user's latest order."""
        rows, later = self.histories, self.histories.places()[1]
        days = np.nan_to_num(rows.time[np.arange(len(rows)) + later] - rows.time) / DAY
        ages = [np.log1p(later), later > 0, np.minimum(later, 10) / 5, np.log1p(days) / 3]
        return np.stack([*ages, ~rows.liked & ~np.isnan(rows.rating), ~rows.seen], axis=1, dtype=np.float32)

    @functools.cached_property
    def links(self) -> Links:
        rows = self.histories
        before, after = rows.places()
        # How late an item comes in its users' histories stands in for dates, which many files lack.
        habits = (after == 0, (before + 0.5) / (before + after + 1), np.log1p(before + after))
        means = [_smoothed_share(rows.count(habit), rows.count(), 6) for habit in habits]
        traits = np.column_stack([self.counts + 3, self._share, self._trend, *means])
        return Links.find(rows, self._vectors, np.log(traits))

    def _network(self, config: RankerConfig) -> Network:
        return Network.of(config.network, self.history_features.shape[1])


def _smoothed_share(part: np.ndarray, whole: np.ndarray, smoothing: int = 2) -> np.ndarray:
    """Estimates a share as if each item had `smoothing` more rows, of the usual kind."""
    usual = (part.sum() + 1) / (whole.sum() + 2)
    return (part + smoothing * usual) / (whole + smoothing)


def _trend(rows: Interactions) -> np.ndarray:
    """The share of each item's rows that are among the latest of all, where 1 is usual."""
    dated = ~np.isnan(rows.time)
    if not dated.any():
        return np.ones(len(rows.items))
    share = _smoothed_share(rows.count(rows.time > np.quantile(rows.time[dated], 1 - _RECENT_SHARE)), rows.count(dated))
    return share / share.mean()

"""A small network that weighs each link, and each of a user's items, learnt from what users took up next.

score(user, j) = Σᵢ exp(history_features[user, i] · decay) exp(network(link_features[i, j])), over the user's items i.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy import optimize, sparse

from exrec_jax.components.ranking.links import Links
from exrec_jax.components.ranking.matrices import by_lengths, progress, ranges

_HIDDEN = 16
_STEPS = 40
_PENALTY = 15.0
_LEAST_SPREAD = 0.05
# Learning sees only so many of a user's latest items, and so many items of all users together.
_LATEST, _MOST_ITEMS = 50, 150_000
_SOURCES_AT_ONCE = 200
# Of a logarithm, so that no step of the search overflows.
_LIMIT = 30
# The loss leaves the weights' scale open. This one is like EASE's, so that the same priors suit both.
_USUAL_WEIGHT = 0.003


@dataclasses.dataclass(frozen=True)
class Network:
    """One hidden layer beside a linear one. The last row of `hidden`, and the last entry of `linear`, are biases."""

    decay: np.ndarray
    linear: np.ndarray
    hidden: np.ndarray
    output: np.ndarray

    @classmethod
    def of(cls, parameters: Sequence[float] | np.ndarray, decays: int) -> "Network":
        """Undoes `parameters()`."""
        decay, layers, output = np.split(np.array(parameters, np.float32), [decays, -_HIDDEN])
        layers = layers.reshape(-1, 1 + _HIDDEN)
        return cls(decay, layers[:, 0], layers[:, 1:], output)

    def parameters(self) -> np.ndarray:
        return np.concatenate([self.decay, np.column_stack([self.linear, self.hidden]).ravel(), self.output])

    def forward(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the logarithm of each link's weight, and the hidden layer."""
        active = np.tanh(features @ self.hidden[:-1] + self.hidden[-1])
        return np.clip(features @ self.linear[:-1] + self.linear[-1] + active @ self.output, -_LIMIT, _LIMIT), active

    def strengths(self, history_features: np.ndarray) -> np.ndarray:
        return np.exp(np.clip(history_features @ self.decay, -_LIMIT, _LIMIT))

    def weights(self, links: Links) -> sparse.csr_array:
        items = len(links.traits)
        blocks = progress(_blocks(np.arange(items)), "Weighing links")
        weights = np.exp(np.concatenate([self.forward(links.features(sources))[0] for sources in blocks]))
        return by_lengths(weights, links.closeness.indices, np.diff(links.closeness.indptr), items)


def _blocks(sources: np.ndarray) -> list[np.ndarray]:
    return np.array_split(sources, 1 + len(sources) // _SOURCES_AT_ONCE)


class Examples:
    """Users of whom some held-out item is linked to one that they have. A term is one link of one of a user's items."""

    def __init__(
        self,
        links: Links,
        histories: sparse.csr_array,
        features: np.ndarray,
        seen: sparse.csr_array,
        liked: sparse.csr_array,
        share: float,
    ) -> None:
        """`histories` holds places among `features`, for some users, whose rows `seen` and `liked` match."""
        lengths, items = np.minimum(np.diff(histories.indptr), _LATEST), histories.shape[1]
        entry = ranges(histories.indptr[1:] - lengths, lengths)
        latest = by_lengths(np.ones(len(entry), np.float32), histories.indices[entry], lengths, items)
        reached = (liked @ links.closeness.T).multiply(latest).sum(axis=1) > 0
        reached &= np.cumsum(lengths * reached) <= share * _MOST_ITEMS
        entry, user = entry[np.repeat(reached, lengths)], np.repeat(np.flatnonzero(reached), lengths[reached])
        self.history_features = features[histories.data[entry]]

        sources, source = np.unique(histories.indices[entry], return_inverse=True)
        self.link_features = np.concatenate([links.features(part) for part in _blocks(sources)])
        sizes = np.diff(links.closeness.indptr)[sources]
        self._sizes = sizes[source]
        self._link = ranges((np.cumsum(sizes) - sizes)[source], self._sizes)
        target = links.closeness.indices[ranges(links.closeness.indptr[sources], sizes)][self._link]
        pairs, self._candidate = np.unique(np.repeat(user, self._sizes) * items + target, return_inverse=True)
        self._offered = ~np.isin(pairs, np.ravel_multi_index(seen.nonzero(), seen.shape))
        wanted = np.isin(pairs, np.ravel_multi_index(liked.nonzero(), liked.shape))
        _, self._starts, self._choices = np.unique(pairs // items, return_index=True, return_counts=True)
        self._wanted = (wanted / self._each_user(wanted.astype(int))).astype(np.float32)
        self.users = len(self._starts)

    def _each_user(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(np.add.reduceat(values, self._starts), self._choices)

    def loss(self, network: Network) -> tuple[float, np.ndarray]:
        """Returns the cross-entropy, where an item's chance goes as its score, and its gradient."""
        logarithms, active = network.forward(self.link_features)
        strength = np.repeat(network.strengths(self.history_features), self._sizes)
        terms = np.exp(logarithms)[self._link] * strength
        scores = np.bincount(self._candidate, terms).astype(np.float32)
        totals = self._each_user(scores * self._offered)
        by_term = (self._offered / totals - self._wanted / scores)[self._candidate] * terms
        by_entry = np.bincount(np.repeat(np.arange(len(self._sizes)), self._sizes), by_term, len(self._sizes))
        by_link = np.bincount(self._link, by_term, len(logarithms)).astype(np.float32)
        output = by_link @ active
        np.subtract(1, np.square(active, out=active), out=active)
        active *= by_link[:, None]
        linear = np.append(by_link @ self.link_features, 0)
        hidden = np.vstack([self.link_features.T @ active, np.ones_like(by_link) @ active]) * network.output
        gradient = Network(by_entry @ self.history_features, linear, hidden, output)
        hits = np.flatnonzero(self._wanted)
        return self._wanted[hits] @ np.log(totals[hits] / scores[hits], dtype=float), gradient.parameters()


def learn(folds: Sequence[Examples]) -> Network:
    """Starts from the links' closeness alone, to which the penalty keeps it near where the examples are few."""
    sample = folds[0].link_features[:: 1 + len(folds[0].link_features) // 100_000].astype(float)
    mean, spread = sample.mean(axis=0), sample.std(axis=0)
    # What hardly varies here gets little weight, since an update may bring other values.
    scale = spread / (spread**2 + _LEAST_SPREAD**2)
    for fold in folds:
        fold.link_features -= mean
        fold.link_features *= scale
    decays, users = folds[0].history_features.shape[1], sum(fold.users for fold in folds)
    hidden = np.random.default_rng(0).normal(0, 0.2, (len(mean) + 1, _HIDDEN))
    start = Network(np.zeros(decays), np.eye(len(mean) + 1)[0] * spread[0], hidden, np.zeros(_HIDDEN)).parameters()

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        bar.update()
        loss, gradient = map(sum, zip(*(fold.loss(Network.of(parameters, decays)) for fold in folds), strict=True))
        moved = parameters - start
        return (loss + _PENALTY * moved @ moved) / users, (gradient + 2 * _PENALTY * moved) / users

    with progress(None, "Learning to rank", _STEPS) as bar:
        found = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxfun": _STEPS - 1})
    network = Network.of(found.x, decays)
    for layer in (network.linear, network.hidden):
        layer[:-1] = (layer[:-1].T * scale).T
        layer[-1] -= mean @ layer[:-1]
    network.linear[-1] += np.log(_USUAL_WEIGHT) - network.forward(sample)[0].mean()
    return network

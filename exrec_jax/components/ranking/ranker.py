"""Recommends by ID, and says which of the user's items each recommendation is due to."""

import dataclasses
import json
import math
from collections.abc import Iterable, Mapping
from typing import ClassVar, NamedTuple, Self

import numpy as np
import safetensors.numpy
from etils import epath
from scipy import sparse

from exrec_jax.components.component import TrainingData
from exrec_jax.components.ranking.interactions import Interactions
from exrec_jax.components.ranking.matrices import NO_ITEM, best
from exrec_jax.components.ranking.model import Model
from exrec_jax.components.ranking.signals import RankerConfig, Signals
from exrec_jax.components.ranking.tuning import tune
from exrec_jax.config.schema import Config
from exrec_jax.runs.folder import RunFolder

_ARRAYS_FILE = "ranking/ranker.safetensors"
# The settings are tuned again once the reviews and events have grown by this factor.
_GROWTH = 1.5
_MOST_REASONS = 3


class Ranked(NamedTuple):
    """`popular` says that the user's history does not speak for the item, so that it is offered for its popularity."""

    item: str
    score: float
    because: tuple[str, ...]
    popular: bool


class Reviewed(NamedTuple):
    item: str
    rating: float | None
    time: float | None
    liked: bool


class Ranker:
    """`users` and `items` are the sorted IDs that it knows, the whole catalogue among them. Threads may share it.

    `config` holds the tuned settings, and `tuned_on` the number of reviews and events that they were tuned on.
    """

    FILE: ClassVar[str] = "ranking/ranker.json"

    def __init__(
        self, users: list[str], items: list[str], config: RankerConfig, tuned_on: int, arrays: Mapping[str, np.ndarray]
    ) -> None:
        self.users, self.items, self.config, self.tuned_on = users, items, config, tuned_on
        self._arrays = arrays
        self.model = Model.from_arrays(arrays, config.prior)
        self._user_numbers = {user: number for number, user in enumerate(users)}
        self._item_numbers = {item: number for number, item in enumerate(items)}

    @classmethod
    def solve(cls, rows: Interactions, config: RankerConfig, tuned_on: int = 0) -> Self:
        """Fits with the given settings on every row, whatever its split."""
        signals = Signals(rows.distinct())
        histories = {name: getattr(signals.histories, name) for name in ("rating", "time", "liked", "seen")}
        arrays = {**signals.model(config).arrays(), **histories}
        return cls(rows.users.to_pylist(), rows.items.to_pylist(), config, tuned_on, arrays)

    @classmethod
    def fit(cls, config: Config, data: TrainingData) -> Self:
        rows = Interactions.in_data(data)
        return cls.solve(rows, tune(rows), len(rows))

    def update(self, config: Config, data: TrainingData) -> Self:
        if len(data.reviews) + len(data.events) >= _GROWTH * self.tuned_on:
            return self.fit(config, data)
        return self.solve(Interactions.in_data(data), self.config, self.tuned_on)

    def save(self, assets: epath.Path) -> None:
        (assets / self.FILE).parent.mkdir(parents=True, exist_ok=True)
        arrays = {name: np.ascontiguousarray(array) for name, array in self._arrays.items()}
        (assets / _ARRAYS_FILE).write_bytes(safetensors.numpy.save(arrays))
        record = {"config": dataclasses.asdict(self.config), "tuned_on": self.tuned_on}
        (assets / self.FILE).write_text(json.dumps(record | {"users": self.users, "items": self.items}))

    @classmethod
    def load(cls, config: Config, run: RunFolder) -> Self:
        record, arrays = json.loads(run.read_asset(cls.FILE)), safetensors.numpy.load(run.read_asset(_ARRAYS_FILE))
        settings = RankerConfig(**record["config"] | {"network": tuple(record["config"]["network"])})
        return cls(record["users"], record["items"], settings, record["tuned_on"], arrays)

    def recommend(
        self,
        user: str,
        k: int,
        *,
        candidates: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        liked: Iterable[str] = (),
        include_reviewed: bool = False,
        allowed: np.ndarray | None = None,
    ) -> list[Ranked]:
        """Returns the best `k` of the `eligible` items, and of those that the mask `allowed` keeps.

        `liked` is added to the user's history. Unknown IDs are passed over; `unknown` names them.
        """
        liked = list(liked)
        offered = self.eligible(
            user, candidates=candidates, exclude=exclude, liked=liked, include_reviewed=include_reviewed
        )
        if allowed is not None:
            offered &= allowed
        history, is_liked = self._history(user, liked)
        scores = self.model.scores(history)[0] if history.nnz else self.model.popularity
        items = _top(scores, offered, k)
        contributions = self.model.contributions(history, items)
        reasons = best(np.where((contributions.T > 0) & is_liked, contributions.T, -np.inf), _MOST_REASONS)
        ranked = []
        for item, entries, personal in zip(items, reasons, contributions.sum(axis=0) > 0, strict=True):
            because = history.indices[entries[entries != NO_ITEM]] if personal else ()
            names = tuple(self.items[source] for source in because)
            ranked.append(Ranked(self.items[item], float(scores[item]), names, not personal))
        return ranked

    def similar(self, item: str, k: int, allowed: np.ndarray | None = None) -> list[Ranked]:
        """Returns up to `k` items that go with this one or share its words, among those that `allowed` keeps.

        A score is the weight between the two, as a share of this item's largest, plus the cosine of their words.
        """
        if not len(own := self._numbers([item])):
            return []
        weights = np.maximum(self.model.weights.spread(self._history("", [item])[0])[0], 0)
        vectors, cold = self.model.words.vectors, self.model.words.cold
        weights[cold | cold[own]] = 0
        scores = weights / (weights.max() or 1) + vectors @ vectors[own].toarray()[0]
        scores[own] = 0
        offered = scores > 0 if allowed is None else (scores > 0) & allowed
        return [Ranked(self.items[other], float(scores[other]), (item,), False) for other in _top(scores, offered, k)]

    def eligible(
        self,
        user: str,
        *,
        candidates: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        liked: Iterable[str] = (),
        include_reviewed: bool = False,
    ) -> np.ndarray:
        """Returns a mask over `items` of those that may be offered. Ordered and `liked` items count as reviewed."""
        offered = np.full(len(self.items), candidates is None)
        if candidates is not None:
            offered[self._numbers(candidates)] = True
        offered[self._numbers(exclude)] = False
        if not include_reviewed:
            offered[self._seen(user, "history_item")] = False
            offered[self._numbers(liked)] = False
        return offered

    def unknown(self, items: Iterable[str]) -> list[str]:
        """Returns those of `items` that it does not know, once each."""
        return [item for item in dict.fromkeys(items) if item not in self._item_numbers]

    def history(self, user: str) -> list[Reviewed]:
        """Returns what the user has reviewed or ordered, latest first; nothing for an unknown user."""
        names = ("history_item", "rating", "time", "liked")
        columns = (self._seen(user, name)[::-1].tolist() for name in names)
        return [
            Reviewed(self.items[item], _known(rating), _known(time), liked)
            for item, rating, time, liked in zip(*columns, strict=True)
        ]

    def _history(self, user: str, liked: Iterable[str]) -> tuple[sparse.csr_array, np.ndarray]:
        """Returns the user's row of the histories with `liked` put in, and which of its entries are liked."""
        entries, added = self._entries(user), self._numbers(liked)
        items, first = np.unique(np.append(added, self.model.histories.indices[entries]), return_index=True)
        strength = np.append(np.ones(len(added), np.float32), self.model.histories.data[entries])[first]
        is_liked = np.append(np.ones(len(added), bool), self._arrays["liked"][entries])[first]
        return sparse.csr_array((strength, items, [0, len(items)]), shape=(1, len(self.items))), is_liked

    def _seen(self, user: str, column: str) -> np.ndarray:
        entries = self._entries(user)
        return self._arrays[column][entries][self._arrays["seen"][entries]]

    def _entries(self, user: str) -> slice:
        number = self._user_numbers.get(user)
        return slice(0) if number is None else slice(*self.model.histories.indptr[number : number + 2])

    def _numbers(self, items: Iterable[str]) -> np.ndarray:
        return np.array([self._item_numbers[item] for item in items if item in self._item_numbers], np.int32)


def _top(scores: np.ndarray, offered: np.ndarray, k: int) -> np.ndarray:
    items = best(np.where(offered, scores, -np.inf)[None], min(k, len(scores)))[0]
    return items[items != NO_ITEM]


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value

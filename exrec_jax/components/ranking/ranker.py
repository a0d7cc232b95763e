"""Recommends by ID, and says which of the user's items each recommendation is due to."""

import dataclasses
import json
import math
from collections.abc import Iterable, Mapping
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
import safetensors.numpy
from etils import epath
from scipy import sparse

from exrec_jax.components.component import TrainingData
from exrec_jax.components.ranking.ease import NO_ITEM, Ease, best
from exrec_jax.components.ranking.interactions import Interactions
from exrec_jax.components.ranking.signals import EaseConfig, Signals
from exrec_jax.components.ranking.tuning import tune
from exrec_jax.config.schema import Config
from exrec_jax.runs.folder import RunFolder

_ARRAYS_FILE = "ranking/ranker.safetensors"
# The settings are tuned again once the reviews have grown by this factor.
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
    """`users` and `items` are the sorted IDs that it knows. No request changes it, so threads may share it.

    `config` holds the tuned settings, and `tuned_on` the number of reviews that they were tuned on.
    """

    FILE: ClassVar[str] = "ranking/ranker.json"

    def __init__(
        self, users: list[str], items: list[str], config: EaseConfig, tuned_on: int, arrays: Mapping[str, np.ndarray]
    ) -> None:
        self.users, self.items, self.config, self.tuned_on = users, items, config, tuned_on
        self._arrays = arrays
        self._model = Ease.from_arrays(arrays, config.prior)
        self._user_numbers = {user: number for number, user in enumerate(users)}
        self._item_numbers = {item: number for number, item in enumerate(items)}

    @classmethod
    def solve(cls, reviews: pa.Table, scale: tuple[float, float], config: EaseConfig, tuned_on: int = 0) -> Self:
        """Fits with the given settings on every row, whatever its split."""
        rows = Interactions.of(reviews, scale).distinct()
        signals = Signals(rows)
        histories = {name: getattr(signals.histories, name) for name in ("rating", "time", "liked")}
        return cls(rows.users, rows.items, config, tuned_on, {**signals.model(config).arrays(), **histories})

    @classmethod
    def fit(cls, config: Config, data: TrainingData) -> Self:
        return cls.solve(data.reviews, data.rating_scale, tune(data.reviews, data.rating_scale), len(data.reviews))

    def update(self, config: Config, data: TrainingData) -> Self:
        if len(data.reviews) >= _GROWTH * self.tuned_on:
            return self.fit(config, data)
        return self.solve(data.reviews, data.rating_scale, self.config, self.tuned_on)

    def save(self, assets: epath.Path) -> None:
        (assets / self.FILE).parent.mkdir(parents=True, exist_ok=True)
        arrays = {name: np.ascontiguousarray(array) for name, array in self._arrays.items()}
        (assets / _ARRAYS_FILE).write_bytes(safetensors.numpy.save(arrays))
        record = {"config": dataclasses.asdict(self.config), "tuned_on": self.tuned_on}
        (assets / self.FILE).write_text(json.dumps(record | {"users": self.users, "items": self.items}))

    @classmethod
    def load(cls, config: Config, run: RunFolder) -> Self:
        record, arrays = json.loads(run.read_asset(cls.FILE)), safetensors.numpy.load(run.read_asset(_ARRAYS_FILE))
        return cls(record["users"], record["items"], EaseConfig(**record["config"]), record["tuned_on"], arrays)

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
        scores = self._model.scores(history)[0] if history.nnz else self._model.popularity
        items = best(np.where(offered, scores, -np.inf)[None], min(k, len(self.items)))[0]
        items = items[items != NO_ITEM]
        contributions = self._model.contributions(history, items)
        reasons = best(np.where((contributions.T > 0) & is_liked, contributions.T, -np.inf), _MOST_REASONS)
        ranked = []
        for item, entries, personal in zip(items, reasons, contributions.sum(axis=0) > 0, strict=True):
            because = history.indices[entries[entries != NO_ITEM]] if personal else ()
            names = tuple(self.items[source] for source in because)
            ranked.append(Ranked(self.items[item], float(scores[item]), names, not personal))
        return ranked

    def eligible(
        self,
        user: str,
        *,
        candidates: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        liked: Iterable[str] = (),
        include_reviewed: bool = False,
    ) -> np.ndarray:
        """Returns a mask over `items` of those that may be offered. `liked` items count as reviewed."""
        offered = np.full(len(self.items), candidates is None)
        if candidates is not None:
            offered[self._numbers(candidates)] = True
        offered[self._numbers(exclude)] = False
        if not include_reviewed:
            offered[self._model.histories.indices[self._entries(user)]] = False
            offered[self._numbers(liked)] = False
        return offered

    def unknown(self, items: Iterable[str]) -> list[str]:
        """Returns those of `items` that nobody has reviewed, once each."""
        return [item for item in dict.fromkeys(items) if item not in self._item_numbers]

    def history(self, user: str) -> list[Reviewed]:
        """Returns what the user has reviewed, latest first; nothing for an unknown user."""
        names = ("history_item", "rating", "time", "liked")
        columns = (self._arrays[name][self._entries(user)][::-1].tolist() for name in names)
        return [
            Reviewed(self.items[item], _known(rating), _known(time), liked)
            for item, rating, time, liked in zip(*columns, strict=True)
        ]

    def _history(self, user: str, liked: Iterable[str]) -> tuple[sparse.csr_array, np.ndarray]:
        """Returns the user's row of the histories with `liked` put in, and which of its entries are liked."""
        entries, added = self._entries(user), self._numbers(liked)
        items, first = np.unique(np.append(added, self._model.histories.indices[entries]), return_index=True)
        strength = np.append(np.ones(len(added), np.float32), self._model.histories.data[entries])[first]
        is_liked = np.append(np.ones(len(added), bool), self._arrays["liked"][entries])[first]
        return sparse.csr_array((strength, items, [0, len(items)]), shape=(1, len(self.items))), is_liked

    def _entries(self, user: str) -> slice:
        number = self._user_numbers.get(user)
        return slice(0) if number is None else slice(*self._model.histories.indptr[number : number + 2])

    def _numbers(self, items: Iterable[str]) -> np.ndarray:
        return np.array([self._item_numbers[item] for item in items if item in self._item_numbers], np.int32)


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value

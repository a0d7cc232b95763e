"""Recommends by ID, and says which of the user's items each recommendation is due to."""

import dataclasses
import json
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import safetensors.numpy
from etils import epath
from scipy import sparse

from exrec_jax.components.ranking.amounts import Amounts
from exrec_jax.components.ranking.interactions import Interactions
from exrec_jax.components.ranking.metrics import NO_ITEM
from exrec_jax.components.ranking.model import Model, best
from exrec_jax.components.ranking.signals import Signals

RANKER_FILE = "ranker.json"
_ARRAYS_FILE = "ranker.safetensors"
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


def fit(reviews: pa.Table, scale: tuple[float, float], amounts: Amounts) -> "Ranker":
    """Fits on every row given, whatever its split."""
    rows = Interactions.of(reviews, scale).distinct()
    signals = Signals(rows)
    histories = {name: getattr(signals.histories, name) for name in ("rating", "time", "liked")}
    return Ranker(rows.users, rows.items, amounts, {**signals.model(amounts).arrays(), **histories})


def read_amounts(folder: epath.Path) -> Amounts:
    """Returns a saved ranker's amounts without loading its weights."""
    return Amounts(**json.loads((folder / RANKER_FILE).read_bytes())["amounts"])


class Ranker:
    """`users` and `items` are the sorted IDs that it knows. No request changes it, so threads may share it."""

    def __init__(self, users: list[str], items: list[str], amounts: Amounts, arrays: Mapping[str, np.ndarray]) -> None:
        self.users, self.items, self.amounts = users, items, amounts
        self._arrays = arrays
        self._model = Model.from_arrays(arrays, amounts.prior)
        self._user_numbers = {user: number for number, user in enumerate(users)}
        self._item_numbers = {item: number for number, item in enumerate(items)}

    def save(self, folder: epath.Path) -> None:
        """Writes two files into `folder`, which may hold others."""
        folder.mkdir(parents=True, exist_ok=True)
        arrays = {name: np.ascontiguousarray(array) for name, array in self._arrays.items()}
        (folder / _ARRAYS_FILE).write_bytes(safetensors.numpy.save(arrays))
        facts = {"amounts": dataclasses.asdict(self.amounts), "users": self.users, "items": self.items}
        (folder / RANKER_FILE).write_text(json.dumps(facts))

    @classmethod
    def load(cls, folder: epath.Path) -> "Ranker":
        facts = json.loads((folder / RANKER_FILE).read_bytes())
        arrays = safetensors.numpy.load((folder / _ARRAYS_FILE).read_bytes())
        return cls(facts["users"], facts["items"], Amounts(**facts["amounts"]), arrays)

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

"""Ratings from biases and factors, fitted by variational Bayes so that the data sets every amount of shrinkage.

    rating = mean + user's bias + user's range x item's bias + user's factors . item's factors

A user's range lies around 1: some use the whole scale and some never leave its middle. Each user also has a noise
level, so that an erratic one says less about an item. Factors that the data does not bear out shrink to zero.
"""

import dataclasses
import functools
import io
import json
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
import pyarrow.compute as pc
from etils import epath

from exrec_jax.components.component import TrainingData
from exrec_jax.config.schema import Config
from exrec_jax.data.batching.history import UNKNOWN, Owners
from exrec_jax.runs.folder import RunFolder

_FACTORS, _ROUNDS = 6, 60
# A user's noise level is drawn towards everyone's, as if by this many ratings.
_PRIOR_RATINGS = 100
_RANGE, _USER_BIAS = 0, 1
_ARRAYS = ("user_factors", "item_factors")


@dataclasses.dataclass(frozen=True, eq=False)
class RatingModel:
    """A rating is the product of a user's column and an item's. Column 0, for an unseen ID, is the prior's mean."""

    FILE: ClassVar[str] = "ratings/ratings.json"

    users: list[str]
    items: list[str]
    user_factors: np.ndarray
    item_factors: np.ndarray
    rating_range: Sequence[float]

    @classmethod
    def fit(cls, config: Config, data: TrainingData) -> Self:
        """Anonymous reviews count as those of one user, for whom no request can ask."""
        rated = data.reviews.select(["user", "item", "rating"]).filter(pc.is_finite(data.reviews["rating"]))
        users, items, ratings = Owners(rated["user"]), Owners(rated["item"]), rated["rating"].to_numpy()
        if not len(ratings):
            return cls([], [], np.full((1, 1), np.nan), np.ones((1, 1)), data.rating_scale)
        return cls(users.ids, items.ids, *_factors((users, items), ratings), (ratings.min(), ratings.max()))

    def update(self, config: Config, data: TrainingData) -> Self:
        return self.fit(config, data)

    def save(self, assets: epath.Path) -> None:
        (assets / "ratings").mkdir()
        for name in _ARRAYS:
            np.save(assets / f"ratings/{name}.npy", getattr(self, name), allow_pickle=False)
        record = {"users": self.users, "items": self.items, "rating_range": self.rating_range}
        (assets / self.FILE).write_text(json.dumps(record))

    @classmethod
    def load(cls, config: Config, run: RunFolder) -> Self:
        record = json.loads(run.read_asset(cls.FILE))
        users, items = (np.load(io.BytesIO(run.read_asset(f"ratings/{name}.npy"))) for name in _ARRAYS)
        return cls(record["users"], record["items"], users, items, record["rating_range"])

    @functools.cached_property
    def _columns(self) -> list[dict[str, int]]:
        return [{name: column for column, name in enumerate(ids, 1)} for ids in (self.users, self.items)]

    def predict_rating(self, users: Sequence[str], items: Sequence[str]) -> np.ndarray:
        """One user may stand for all. If no review had a rating, every prediction is NaN."""
        of_user, of_item = self._columns
        left = self.user_factors[:, [of_user.get(user, UNKNOWN) for user in users]]
        right = self.item_factors[:, [of_item.get(item, UNKNOWN) for item in items]]
        return (left * right).sum(0).clip(*self.rating_range)


def _factors(sides: tuple[Owners, Owners], ratings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ids, mean, spread = [side.of_row for side in sides], ratings.mean(), ratings.std() or 1.0
    random = np.random.RandomState(0)
    means = [random.normal(0, 0.1, (2 + _FACTORS, side.count)) for side in sides]
    variances = [np.zeros_like(values) for values in means]
    means[0][_RANGE] = means[1][_USER_BIAS] = 1
    priors = np.full((2, 2 + _FACTORS), 0.1)
    errors = (ratings - mean) / spread - (means[0][:, ids[0]] * means[1][:, ids[1]]).sum(0)
    trust, counts = np.ones(len(errors)), np.bincount(ids[0])
    for _ in range(_ROUNDS):
        unexplained = np.zeros(len(errors))
        for part in range(2 + _FACTORS):
            for side in (0,) if part == _USER_BIAS else (1, 0):
                own, values, size = ids[side], means[side][part], sides[side].count
                other, doubt = means[1 - side][part][ids[1 - side]], variances[1 - side][part][ids[1 - side]]
                centre = 1.0 if (side, part) == (0, _RANGE) else values[1:].mean()
                errors += values[own] * other
                variance = 1 / (1 / priors[side, part] + np.bincount(own, trust * (other**2 + doubt), size))
                values[:] = variance * (centre / priors[side, part] + np.bincount(own, trust * other * errors, size))
                errors -= values[own] * other
                variances[side][part], priors[side, part] = variance, ((values - centre) ** 2 + variance)[1:].mean()
            unexplained += variance[own] * (other**2 + doubt) + values[own] ** 2 * doubt
        squares = errors**2 + unexplained
        trust = ((_PRIOR_RATINGS + counts) / (_PRIOR_RATINGS * squares.mean() + np.bincount(ids[0], squares)))[ids[0]]
    users, items = means
    users *= spread
    users[_USER_BIAS] += mean
    return users, items

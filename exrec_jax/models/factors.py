"""Ratings from biases and factors, fitted by variational Bayes so that the data sets every amount of shrinkage.

    rating = mean + user's bias + user's range x item's bias + user's factors . item's factors

A user's range lies around 1: some use the whole scale and some never leave its middle. Each user also has a noise
level, so that an erratic one says less about an item. Factors that the data does not bear out shrink to zero.
"""

from typing import NamedTuple

import numpy as np

from exrec_jax.batching.history import History

_FACTORS, _ROUNDS = 6, 60
# A user's noise level is drawn towards everyone's, as if by this many ratings.
_PRIOR_RATINGS = 100
_RANGE, _USER_BIAS = 0, 1


class Factors(NamedTuple):
    """A rating is the product of a user's column and an item's. Column 0, for an unseen ID, is the prior's mean."""

    users: np.ndarray
    items: np.ndarray

    def predict_rating(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return (self.users[:, users] * self.items[:, items]).sum(0)


def fit_factors(history: History) -> Factors:
    sides = (history.users, history.items)
    ids, mean, spread = [side.of_row for side in sides], history.ratings.mean(), history.ratings.std() or 1.0
    random = np.random.RandomState(0)
    means = [random.normal(0, 0.1, (2 + _FACTORS, side.count)) for side in sides]
    variances = [np.zeros_like(values) for values in means]
    means[0][_RANGE] = means[1][_USER_BIAS] = 1
    priors = np.full((2, 2 + _FACTORS), 0.1)
    errors = (history.ratings - mean) / spread - Factors(*means).predict_rating(*ids)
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
    return Factors(users, items)

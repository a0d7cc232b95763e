"""Learns the network, and chooses the other settings by NDCG@10, on folds of the rows that are not test rows."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np

from exrec_jax.components.ranking.holdout import Holdout
from exrec_jax.components.ranking.interactions import Interactions
from exrec_jax.components.ranking.model import Weights
from exrec_jax.components.ranking.network import learn
from exrec_jax.components.ranking.signals import RankerConfig, Signals
from exrec_jax.components.ranking.words import Texts

_FOLDS, _ITEMS_FOR_ALL_FOLDS = 10, 1100
_FEWEST_USERS, _ENOUGH_USERS, _MOST_USERS = 50, 4000, 50_000
# EASE scores every item for every user, so it is tried on no more users than this many scores allow.
_MOST_SCORES = 100_000_000
_PENALTIES = (3.0, 10.0, 30.0, 100.0, 300.0, 1e3, 3e3, 1e4, 3e4)
_PRIORS = (1e-4, 0.003, 0.03, 0.1, 0.3, 1.0, 3.0)
_TRENDS = (0.0, 0.5, 1.0, 1.5, 2.0)

# Gives the NDCG of each user in each fold.
Trial = Callable[[RankerConfig], np.ndarray]


def tune(rows: Interactions, scored: str = "test") -> RankerConfig:
    """Ignores the test rows and those of the `scored` split, so that one tuning serves both scoring and answering."""
    rows = rows.take(~rows.in_split("test")).distinct()
    by_last = _is_split_last(rows)
    rows = rows.take(~rows.in_split(scored))
    rows = rows.of_items(np.flatnonzero(rows.count()))
    folds = _folds(rows, by_last)
    if sum(len(fold.users) for fold in folds) < _FEWEST_USERS:
        return RankerConfig()
    # Solving for EASE takes time as the cube of the items.
    few = max(1, int(_FOLDS * min(1, _ITEMS_FOR_ALL_FOLDS / len(rows.items)) ** 3))
    trial = _trial(folds[:few], min(_ENOUGH_USERS, _MOST_SCORES // len(rows.items)))
    config = _climb(trial, RankerConfig(), "penalty", _PENALTIES)
    examples = [fold.part(slice(_MOST_USERS)).examples(1 / len(folds)) for fold in folds]
    if examples := [each for each in examples if each.users]:
        learnt = dataclasses.replace(config, network=tuple(learn(examples).parameters().tolist()))
        # The network makes lists much faster, so EASE has to be clearly better.
        if _if_better(trial, config, learnt) is learnt:
            config, trial = learnt, _trial(folds, 2 * _ENOUGH_USERS)
    # The prior is flat below its useful range, where a climb would stop.
    priors = [dataclasses.replace(config, prior=prior) for prior in _PRIORS]
    config = _if_better(trial, max(priors, key=lambda choice: trial(choice).mean()), config)
    return _if_better(trial, _climb(trial, config, "trend", _TRENDS), config)


def _climb(trial: Trial, config: RankerConfig, name: str, ladder: Sequence[float]) -> RankerConfig:
    """Moves one setting up its ladder, or else down it, for as long as the score rises."""
    start = ladder.index(getattr(config, name))
    top = config
    for rungs in (ladder[start + 1 :], ladder[:start][::-1]):
        for rung in rungs:
            step = dataclasses.replace(top, **{name: rung})  # type: ignore[arg-type]
            if trial(step).mean() <= trial(top).mean():
                break
            top = step
        if top != config:
            break
    return top


def _if_better(trial: Trial, new: RankerConfig, old: RankerConfig) -> RankerConfig:
    """A gain within its standard error is taken for noise."""
    gains = trial(new) - trial(old)
    return new if gains.mean() > gains.std() / np.sqrt(len(gains)) else old


def _trial(folds: Sequence[Holdout], users: int) -> Trial:
    folds = [fold.part(slice(users)) for fold in folds]

    @functools.lru_cache(maxsize=1)
    def solved(config: RankerConfig) -> list[Weights]:
        return [fold.signals.weights(config) for fold in folds]

    @functools.cache
    def trial(config: RankerConfig) -> np.ndarray:
        pairs = zip(folds, solved(RankerConfig(config.penalty, network=config.network)), strict=True)
        return np.concatenate([fold.ndcg(fold.signals.model(config, weights)) for fold, weights in pairs])

    return trial


def _folds(rows: Interactions, by_last: bool) -> list[Holdout]:
    """Takes folds until they score enough users."""
    texts, folds = Texts.of(rows), list[Holdout]()
    for held in _held_rows(rows, by_last):
        if len((fold := Holdout.of(Signals(rows.take(~held), texts), rows.take(held))).users):
            folds.append(fold)
        if sum(len(fold.users) for fold in folds) >= _ENOUGH_USERS:
            break
    return folds


def _is_split_last(rows: Interactions) -> bool:
    """Whether users have one validation row each, and never their first, which stays true as updates add later rows."""
    rows = rows.by_user()
    held = rows.in_split("validation")
    users = len(np.unique(rows.user[held & (rows.places()[0] > 0)]))
    return bool(users >= max(_FEWEST_USERS, 0.99 * held.sum()))


def _held_rows(rows: Interactions, by_last: bool) -> Sequence[np.ndarray]:
    """Holds out rows as the corpus was split: each user's last, the latest of all, or random tenths."""
    if by_last:
        order, held = rows.order_by_user(), np.zeros(len(rows), bool)
        before, after = rows.take(order).places()
        held[order] = (before > 0) & (after == 0)
        return [held]
    validation = rows.in_split("validation")
    dated = ~np.isnan(rows.time)
    earlier, later = rows.time[dated & ~validation], rows.time[dated & validation]
    if len(earlier) and len(later) and earlier[0] < earlier[-1] <= later[0]:
        return [validation]
    fold = np.random.default_rng(0).permutation(len(rows)) % _FOLDS
    return [fold == index for index in range(_FOLDS)]

"""Chooses the config by NDCG@10 on folds of the rows that are not test rows."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np

from exrec_jax.components.ranking.ease import Weights
from exrec_jax.components.ranking.holdout import Holdout
from exrec_jax.components.ranking.interactions import Interactions
from exrec_jax.components.ranking.signals import EaseConfig, Signals
from exrec_jax.components.ranking.words import Texts

# The search solves for the weights some twenty times, so it sees only this many of the most reviewed items.
SEARCHED_ITEMS = 2500
_FOLDS, _ITEMS_FOR_ALL_FOLDS = 10, 1100
_FEWEST_USERS, _ENOUGH_USERS = 50, 4000
_LADDERS = {
    "penalty": (3.0, 10.0, 30.0, 100.0, 300.0, 1e3, 3e3, 1e4, 3e4),
    "text": (0.0, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1e3, 3e3),
    "sessions": (0.0, 0.35, 0.7),
    "trend": (0.0, 0.5, 1.0, 1.5, 2.0),
    "recency": (0.0, 0.3, 1.0, 3.0, 10.0),
    "popularity": (0.0, 0.1, 0.2, 0.4),
    "share": (0.5, 1.0, 2.0, 4.0),
    "disliked": (0.0, 0.5, 1.0),
    "prior": (1e-4, 0.003, 0.03, 0.1, 0.3, 1.0),
}

# Gives the NDCG of each user in each fold.
Trial = Callable[[EaseConfig], np.ndarray]


def tune(rows: Interactions) -> EaseConfig:
    """Ignores test rows, so that one tuning serves both the fit that is scored and the fit on all rows."""
    rows = rows.take(~rows.in_split("test")).distinct()
    counts = rows.count()
    most_reviewed = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    config = _search(rows.of_items(np.sort(most_reviewed[:SEARCHED_ITEMS])))
    if len(most_reviewed) > SEARCHED_ITEMS and (trial := _trial(rows, folds=1, enough=_ENOUGH_USERS // 2)):
        return _adapt(trial, config, _likely_text(counts[most_reviewed]))
    return config


def _adapt(trial: Trial, config: EaseConfig, text: float) -> EaseConfig:
    """Lets the whole catalogue correct two config, in at most five trials.

    The most reviewed items say little of how much `text` the rest need, and factored weights are close to dense ones
    only if the penalty is large enough.
    """

    def stricter(old: EaseConfig) -> EaseConfig:
        return _best(trial, [old, dataclasses.replace(old, penalty=10 * old.penalty)])

    plain = stricter(config.plain())
    chosen = _if_better(trial, stricter(_best(trial, [config, dataclasses.replace(config, text=text)])), plain)
    return dataclasses.replace(chosen, plain_penalty=plain.penalty)


def _search(rows: Interactions) -> EaseConfig:
    """Tunes plain EASE, then changes one amount at a time."""
    # Solving takes time as the cube of the items.
    folds = _FOLDS * (_ITEMS_FOR_ALL_FOLDS / max(len(rows.items), _ITEMS_FOR_ALL_FOLDS)) ** 3
    if not (trial := _trial(rows, max(1, int(folds)))):
        return EaseConfig()
    penalty = _climb(trial, EaseConfig(), "penalty").penalty
    config = EaseConfig(penalty=penalty, plain_penalty=penalty)
    worded = dataclasses.replace(config, text=_likely_text(rows.count()))
    for name in ("penalty", "text", "penalty"):
        worded = _if_better(trial, _climb(trial, worded, name), worded)
    config = _if_better(trial, worded, config)
    # The prior's useful range moves with the penalty and is flat below, where a climb would stop.
    priors = [dataclasses.replace(config, prior=prior) for prior in _LADDERS["prior"]]
    config = _if_better(trial, _best(trial, priors), config)
    dated = not np.isnan(rows.time).all()
    for name in (*(("sessions", "trend", "recency") if dated else ()), "popularity", "share", "disliked"):
        config = _if_better(trial, _climb(trial, config, name), config)
    return config


def _likely_text(counts: np.ndarray) -> float:
    """The rung at which an item's words count about as much as its users."""
    return min(_LADDERS["text"][1:], key=lambda text: abs(np.log(text / counts.mean())))


def _best(trial: Trial, choices: Sequence[EaseConfig]) -> EaseConfig:
    return max(choices, key=lambda choice: trial(choice).mean())


def _climb(trial: Trial, config: EaseConfig, name: str) -> EaseConfig:
    """Moves one amount up its ladder, or else down it, for as long as the score rises."""
    ladder = _LADDERS[name]
    start = ladder.index(getattr(config, name))
    top = config
    for rungs in (ladder[start + 1 :], ladder[:start][::-1]):
        for rung in rungs:
            step = dataclasses.replace(top, **{name: rung})
            if trial(step).mean() <= trial(top).mean():
                break
            top = step
        if top != config:
            break
    return top


def _if_better(trial: Trial, new: EaseConfig, old: EaseConfig) -> EaseConfig:
    """A gain within its standard error is taken for noise."""
    gains = trial(new) - trial(old)
    return new if gains.mean() > gains.std() / np.sqrt(len(gains)) else old


def _trial(rows: Interactions, folds: int, enough: int = _ENOUGH_USERS) -> Trial | None:
    """Takes up to `folds` folds, until they score `enough` users. Returns None if they are too few to choose by."""
    texts = Texts.of(rows)
    holdouts: list[Holdout] = []
    users = 0
    for held in _held_rows(rows)[:folds]:
        holdout = Holdout(Signals(rows.take(~held), texts), rows.take(held), enough)
        if len(holdout.users):
            holdouts.append(holdout)
        users += len(holdout.users)
        if users >= enough:
            break

    @functools.lru_cache(maxsize=2)
    def solved(penalty: float, text: float, sessions: float) -> list[Weights]:
        return [holdout.signals.weights(EaseConfig(penalty, text, sessions)) for holdout in holdouts]

    @functools.cache
    def trial(config: EaseConfig) -> np.ndarray:
        pairs = zip(holdouts, solved(config.penalty, config.text, config.sessions), strict=True)
        return np.concatenate([holdout.ndcg(holdout.signals.model(config, weights)) for holdout, weights in pairs])

    return trial if users >= _FEWEST_USERS else None


def _held_rows(rows: Interactions) -> Sequence[np.ndarray]:
    """Random tenths; but where the rows were split by time, the validation rows, since the task is to see ahead."""
    validation = rows.in_split("validation")
    dated = ~np.isnan(rows.time)
    earlier, later = rows.time[dated & ~validation], rows.time[dated & validation]
    if len(earlier) and len(later) and earlier[0] < earlier[-1] <= later[0]:
        return [validation]
    fold = np.random.default_rng(0).permutation(len(rows)) % _FOLDS
    return [fold == index for index in range(_FOLDS)]

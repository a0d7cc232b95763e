"""Scores recommendations on a held-out split, beside popularity and plain EASE."""

import dataclasses

import numpy as np

from exrec_jax.components.ranking.holdout import Holdout, ranking_scores
from exrec_jax.components.ranking.interactions import Interactions
from exrec_jax.components.ranking.signals import EaseConfig, Signals
from exrec_jax.components.ranking.tuning import tune
from exrec_jax.system.errors import Unavailable

MOST_USERS = 5000


@dataclasses.dataclass(frozen=True)
class RankingScores:
    """`floors` has the scores of `popularity` and `ease`. `users` counts those who were scored."""

    scores: dict[str, float]
    floors: dict[str, dict[str, float]]
    users: int
    config: EaseConfig


def score_ranking(rows: Interactions, split: str, config: EaseConfig | None = None) -> RankingScores:
    """Tunes and fits without the rows of `split` and the test rows. Raises `Unavailable` if there is nothing to score.

    `config`, from `tune`, save tuning again for the test split. They have seen the other splits, so those ignore them.
    """
    known = rows.take(~rows.in_split(split) & ~rows.in_split("test")).distinct()
    if not len(known):
        raise Unavailable(f"no review is left to fit on without the {split} rows; score another split")
    signals = Signals(known)
    holdout = Holdout(signals, rows.take(rows.in_split(split)).distinct(), MOST_USERS)
    if not len(holdout.users):
        raise Unavailable(f"no named user likes a new item in the {split} rows; it takes more reviews")
    if config is None or split != "test":
        config = tune(known)

    def scored(lists: np.ndarray) -> dict[str, float]:
        return ranking_scores(lists, holdout.liked, int(holdout.offered.sum()))

    plain = signals.model(config.plain())
    floors = {
        "popularity": scored(holdout.lists(plain, lambda histories: np.tile(signals.likes, (histories.shape[0], 1)))),
        "ease": scored(holdout.lists(plain)),
    }
    return RankingScores(scored(holdout.lists(signals.model(config))), floors, len(holdout.users), config)

"""Scores recommendations on a held-out split, beside popularity and plain EASE."""

import dataclasses

import numpy as np
from scipy import sparse

from exrec_jax.components.ranking.holdout import Holdout
from exrec_jax.components.ranking.interactions import Interactions
from exrec_jax.components.ranking.model import SparseWeights
from exrec_jax.components.ranking.signals import RankerConfig, Signals
from exrec_jax.components.ranking.tuning import tune
from exrec_jax.system.errors import Unavailable

# All users are scored unless that takes more scores, users times items, than this. A seeded sample is scored then.
MOST_SCORES, FEWEST_SAMPLED = 1_000_000_000, 5000


@dataclasses.dataclass(frozen=True)
class RankingScores:
    """`floors` has the scores of `popularity` and `ease`. `users` counts those who were scored."""

    scores: dict[str, float]
    floors: dict[str, dict[str, float]]
    users: int
    config: RankerConfig


def score_ranking(rows: Interactions, split: str, config: RankerConfig | None = None) -> RankingScores:
    """Tunes and fits without the rows of `split` and the test rows. Raises `Unavailable` if there is nothing to score.

    `config`, from `tune`, save tuning again for the test split. They have seen the other splits, so those ignore them.
    """
    known = rows.take(~rows.in_split(split) & ~rows.in_split("test")).distinct()
    if not len(known):
        raise Unavailable(f"no review is left to fit on without the {split} rows; score another split")
    signals = Signals(known)
    holdout = Holdout.of(signals, rows.take(rows.in_split(split)).distinct())
    holdout = holdout.part(slice(max(FEWEST_SAMPLED, MOST_SCORES // len(rows.items))))
    if not len(holdout.users):
        raise Unavailable(f"no named user likes a new item in the {split} rows; it takes more reviews")
    if config is None or split != "test":
        config = tune(rows, split)
    plain = signals.model(RankerConfig(config.penalty))
    unlinked = SparseWeights(sparse.csr_array((len(rows.items),) * 2, dtype=np.float32))
    words = dataclasses.replace(plain.words, scale=0)
    popular = dataclasses.replace(plain, weights=unlinked, words=words, popularity=signals.likes, prior=1)
    floors = {"popularity": holdout.scores(popular), "ease": holdout.scores(dataclasses.replace(plain, words=words))}
    return RankingScores(holdout.scores(signals.model(config)), floors, len(holdout.users), config)

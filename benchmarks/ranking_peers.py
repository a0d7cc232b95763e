"""Scores and times the ranker beside implicit's ALS and nearest neighbours, and Cornac's EASE.

A peer's settings are chosen on the corpus's validation rows. Each is then fitted on those and the training rows, in a
process of its own, and all lists are scored by the same code. The memory includes the imports and the corpus.

    pip install implicit cornac
    exrec prepare --events beauty.txt.gz --split last --out beauty
    python -m benchmarks ranking_peers beauty
"""

import argparse
import concurrent.futures
import multiprocessing
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from benchmarks.measuring import timed
from exrec_jax.components.component import TrainingData
from exrec_jax.components.ranking.holdout import LENGTH, Holdout, ndcg, ranking_scores
from exrec_jax.components.ranking.interactions import Interactions
from exrec_jax.components.ranking.matrices import best
from exrec_jax.components.ranking.ranker import Ranker
from exrec_jax.components.ranking.signals import RankerConfig, Signals
from exrec_jax.components.ranking.tuning import tune
from exrec_jax.data.corpus.format import open_corpus

SINGLES, ROUNDS = 2000, 3


class Fitted(NamedTuple):
    many: Callable[[np.ndarray], np.ndarray]
    one: Callable[[int], Any]


def of_implicit(model: Any, holdout: Holdout) -> Fitted:
    seen = sparse.csr_matrix(holdout.seen, dtype=float)
    model.fit(seen, show_progress=False)
    return Fitted(
        lambda users: model.recommend(users, seen[users], LENGTH)[0],
        lambda user: model.recommend(user, seen[user], LENGTH),
    )


def als(holdout: Holdout, factors: int, regularization: float, alpha: float) -> Fitted:
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):  # As implicit asks, since it fits with threads of its own.
        return of_implicit(AlternatingLeastSquares(factors, regularization, alpha, random_state=0), holdout)


def neighbours(holdout: Holdout, kind: str, count: int) -> Fitted:
    from implicit import nearest_neighbours

    return of_implicit(getattr(nearest_neighbours, f"{kind}Recommender")(K=count), holdout)


def ease(holdout: Holdout, penalty: float) -> Fitted:
    """Cornac ranks for one user at a time, so many lists are made here from its weights, in one product."""
    from cornac.data import Dataset
    from cornac.models import EASE

    seen, (users, items) = holdout.seen, holdout.seen.shape
    numbers = [{number: number for number in range(size)} for size in seen.shape]
    model = EASE(lamb=penalty, posB=False, verbose=False)
    model.fit(Dataset(users, items, *numbers, (*seen.nonzero(), np.ones(seen.nnz))))

    def block(users: np.ndarray) -> np.ndarray:
        scores = seen[users] @ model.B
        scores[seen[users].nonzero()] = -np.inf
        return best(scores, LENGTH)

    return Fitted(
        lambda users: np.concatenate([block(part) for part in np.array_split(users, 1 + len(users) // 250)]),
        lambda user: model.rank(user, k=LENGTH),
    )


PEERS: dict[str, tuple[Callable[..., Fitted], list[tuple]]] = {
    "als": (als, [(factors, penalty, alpha) for factors in (256, 512) for penalty in (10, 50) for alpha in (40, 160)]),
    "neighbours": (neighbours, [(kind, count) for kind in ("Cosine", "TFIDF", "BM25") for count in (20, 100, 500)]),
    "ease": (ease, [(10,), (30,), (100,)]),
}


def holdout_of(rows: Interactions, split: str) -> Holdout:
    known = rows.take(~(rows.in_split("test") | rows.in_split(split))).distinct()
    return Holdout.of(Signals(known), rows.take(rows.in_split(split)).distinct())


def tuned(name: str, rows: Interactions) -> Any:
    if name == "ours":
        return tune(rows)
    (fit, grid), validation = PEERS[name], holdout_of(rows, "validation")
    liked = validation.liked[validation.users]
    return max(grid, key=lambda settings: ndcg(fit(validation, *settings).many(validation.users), liked).mean())


def ours(rows: Interactions, holdout: Holdout, config: RankerConfig) -> Fitted:
    """A single list also finds `because` for its items."""
    ranker = Ranker.solve(rows.take(~rows.in_split("test")), config)
    return Fitted(
        lambda users: ranker.model.lists(users, LENGTH, holdout.seen, holdout.offered),
        lambda user: ranker.recommend(ranker.users[user], LENGTH),
    )


def figures_of(name: str, folder: str) -> dict[str, Any]:
    rows, figures = Interactions.in_data(TrainingData.of(open_corpus(folder))), dict[str, Any]()
    with timed() as figures["tuning"]:
        settings = tuned(name, rows)
    test = holdout_of(rows, "test")
    with timed() as figures["fitting"]:
        fitted = ours(rows, test, settings) if name == "ours" else PEERS[name][0](test, *settings)
    figures["settings"] = settings.summary() if name == "ours" else settings
    together, alone = [], []
    for _ in range(ROUNDS):
        with timed() as cost:
            lists = fitted.many(test.users)
        together.append(len(test.users) / cost["seconds"])
        with timed() as cost:
            for user in test.users[:SINGLES].tolist():
                fitted.one(user)
        alone.append(len(test.users[:SINGLES]) / cost["seconds"])
    figures["lists_a_second"] = {"all at once": np.median(together), "one at a time": np.median(alone)}
    scores = ranking_scores(lists, test.liked[test.users], int(test.offered.sum()))
    return figures | scores | {"peak_gb": cost["peak_gb"]}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus")
    parser.add_argument("--only", nargs="+", choices=["ours", *PEERS], default=["ours", *PEERS])


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        return {name: pool.submit(figures_of, name, arguments.corpus).result() for name in arguments.only}

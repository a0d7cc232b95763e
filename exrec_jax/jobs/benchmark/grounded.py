"""The figures of `exrec benchmark` for a model with no network, which indexes reviews and answers from them."""

import logging
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
from tabulate import tabulate

from exrec_jax.components.component import TrainingData
from exrec_jax.components.ranking.ranker import Ranker
from exrec_jax.config.schema import Config
from exrec_jax.data.corpus.format import Corpus
from exrec_jax.jobs.benchmark import hardware
from exrec_jax.jobs.benchmark.speed import describe_devices
from exrec_jax.jobs.benchmark.workload import peak_device_bytes
from exrec_jax.recommender.explainer import Explainer
from exrec_jax.recommender.recommender import Recommender

_LIST_LENGTH = 5
_log = logging.getLogger(__name__)


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def measure(config: Config, corpus: Corpus, data_name: str, rounds: int) -> dict[str, Any]:
    """Indexing is timed once. Each round asks about other random pairs, so that it finds little of the last one's."""
    _log.info("Timing indexing.")
    recommender = Recommender.fit(config, TrainingData.of(corpus))
    # Sentence vectors from the cache would make indexing look free.
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, EXREC_CACHE=empty):
        indexing, explainer = _timed(lambda: Explainer(recommender))
    ranking = _timed(lambda: recommender[Ranker])[0]
    _log.info("Timing answers.")
    random, size = np.random.default_rng(config.seed), config.eval.batch_size
    explainer.recommend(explainer.users[0] if explainer.users else "?", 1)

    def one_round() -> tuple[float, float, float]:
        users, items = (random.choice(ids or ["?"], size).tolist() for ids in (explainer.users, explainer.items))
        explaining, answers = _timed(lambda: explainer.explain_batch(zip(users, items, strict=True)))
        listing = _timed(lambda: [explainer.recommend(user, _LIST_LENGTH) for user in users])[0]
        return size / explaining, size / listing, statistics.mean(not answer.declined for answer in answers)

    texts, lists, answered = zip(*(one_round() for _ in range(rounds)), strict=True)
    reviews = corpus.reviews.num_rows
    return {
        "config": config.name,
        "model": config.model_name,
        "parameters": 0,
        "hardware": {"host": hardware.describe_host(), "devices": describe_devices()},
        "data": {
            "name": data_name,
            "synthetic": bool(corpus.info.get("synthetic")),
            "training_rows": reviews,
            "users": len(explainer.users),
            "items": len(explainer.items),
        },
        "training": {
            "indexing_seconds": indexing,
            "ranker_seconds": ranking,
            "examples_per_second": reviews / (indexing + ranking),
        },
        "decoding": {
            "batch_size": size,
            "texts_per_second": statistics.median(texts),
            "share_answered": statistics.mean(answered),
            "lists_per_second": statistics.median(lists),
        },
        "peak_memory": {"host_bytes": hardware.peak_host_bytes(), "device_bytes": peak_device_bytes()},
    }


def format_figures(figures: dict[str, Any]) -> str:
    data, training, decoding = (figures[part] for part in ("data", "training", "decoding"))
    lines = {
        "config": f"{figures['config']}: no network",
        "hardware": "{host}; {devices}".format_map(figures["hardware"]),
        "data": "{name}\n{training_rows:,} reviews, {users:,} users, {items:,} items".format_map(data),
        "training": "{examples_per_second:,.1f} reviews/s: {indexing_seconds:.1f} s to index them, "
        "{ranker_seconds:.1f} s to tune and fit the ranker".format_map(training),
        "explaining": "{texts_per_second:,.1f} random pairs/s in batches of {batch_size}; "
        "{share_answered:.0%} got a sentence".format_map(decoding),
        "recommending": f"{decoding['lists_per_second']:,.1f} explained lists of {_LIST_LENGTH}/s",
        "peak memory": hardware.describe_memory(**figures["peak_memory"]),
    }
    return tabulate(lines.items(), tablefmt="plain")

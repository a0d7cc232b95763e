"""Generates for a held-out split and scores the result."""

import logging
import math
from typing import Any

import numpy as np
import pyarrow as pa
from etils import epath

from exrec_jax.components.component import TrainingData
from exrec_jax.components.ranking.interactions import Interactions
from exrec_jax.components.ranking.ranker import Ranker
from exrec_jax.config import loading
from exrec_jax.config.schema import Config
from exrec_jax.data.corpus.format import Corpus
from exrec_jax.evaluation.ranking import score_ranking
from exrec_jax.evaluation.results import WORDS, write_results
from exrec_jax.models.interface import MayChange
from exrec_jax.nn import sharding
from exrec_jax.recommender.explainer import make_answerer
from exrec_jax.recommender.recommender import Recommender
from exrec_jax.runs.pins import ENCODER_KEYS
from exrec_jax.text.words import cut
from exrec_jax.training.conditions import ConditionBuilder, requests_from
from exrec_jax.training.losses import LossMeter
from exrec_jax.training.trained import Trained

_GPT2_TOKENS = 50_257
_log = logging.getLogger(__name__)


def scoring_keys(config: Config) -> dict[str, Any]:
    """Returns the settings that can change a trained run's scores."""
    keys, free = loading.keys_of(config), loading.changeable_keys(config, MayChange.ON_EVALUATE)
    return {key: keys[key] for key in free if not key.startswith(("seed", "sharding.", *ENCODER_KEYS))}


def scoring_settings(config: Config, step: int | None) -> dict[str, Any]:
    """Returns what scores.json records of how its scores were made."""
    return {**scoring_keys(config), "eval.extras": list(config.eval.extras), "best_step": step}


def warn_of_leaks(config: Config) -> None:
    if config.oracle:
        _log.warning(
            "Warning: persona.query='oracle' picks each row's history by the row's own sentence. The scores can be "
            "set beside the paper's, but no deployed model could reach them, and this run cannot be served."
        )


def _vocabulary(trained: Trained) -> str:
    config, size = trained.config, trained.config.data.vocabulary_size
    if config.model.pretrained_name:
        tokens = trained.assets.tokenizer.size
        return "GPT-2's byte pairs" if tokens == _GPT2_TOKENS else f"a pretrained vocabulary of {tokens:,}"
    return WORDS if trained.assets.tokenizer.size < size else f"the {size:,} commonest words"


def _perplexities(trained: Trained, table: pa.Table, meter: LossMeter) -> dict[str, float]:
    config, builder = trained.config, ConditionBuilder(trained.config, trained.assets)
    targets = builder.targets(table)
    loss = meter(trained.weights, builder.of_split(table, config.given_keywords), targets)["inference_text"]
    scores = {"text_ppl": float(np.exp(loss))}
    if config.model.pretrained_name:
        words = sum(len(cut(text, config.data.max_words).split()) + 1 for text in table["text"].to_pylist())
        scores["word_ppl"] = float(np.exp(loss * targets.lengths().sum() / words))
    return scores


def score_split(recommender: Recommender, corpus: Corpus, split: str, folder: epath.Path) -> dict[str, Any]:
    """Every host takes part in generating. The lead writes `folder` and returns scores.json; the others return {}.

    The run's claims, ratings and ranker have seen the held-out reviews, so they are fitted again without those.
    """
    config, table, generation = recommender.config, corpus.splits[split], recommender.generation
    data = TrainingData.of(corpus, training_rows_only=True, every_host=True)
    requests = list(requests_from(table, config.given_keywords, config.eval.rating == "given"))
    answerer = make_answerer(recommender.update(data), bulk=True)
    answers = answerer.answer(requests, table["text"] if config.oracle else None)
    trained = generation and generation.trained
    # A planned network words the claim that it is given, so the reference's perplexity says nothing of it.
    guesser = None if config.planned else generation
    model_scores = _perplexities(guesser.trained, table, guesser.meter) if guesser else {}
    if not sharding.is_lead():
        return {}
    rows = [
        {
            "user": row["user"],
            "item": row["item"],
            "reference": cut(row["text"], config.data.max_words),
            "explanation": cut(answer.text, config.data.max_words),
            "rating": row["rating"] if math.isfinite(row["rating"]) else None,
            "predicted_rating": answer.predicted_rating,
            "feature": row["feature"],
            "evidence": answer.evidence if config.grounding else None,
            **{name: getattr(answer, name) for name in ("quote", "cold_start", "display", "declined")},
        }
        for row, answer in zip(table.to_pylist(), answers, strict=True)
    ]
    tuned = recommender[Ranker].config if Ranker in recommender.reusable and recommender[Ranker].tuned_on else None
    return write_results(
        folder,
        rows,
        corpus,
        split,
        sees=config.sees,
        protocol=config.eval.protocol,
        max_words=config.data.max_words,
        model_scores=model_scores,
        extras=config.eval.extras,
        settings=scoring_settings(config, trained.step if trained else None),
        vocabulary=_vocabulary(trained) if trained else WORDS,
        rank=lambda: score_ranking(Interactions.in_data(TrainingData.of(corpus)), split, tuned),
    )

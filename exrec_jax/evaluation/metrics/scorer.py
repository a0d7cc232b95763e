"""The one scorer, behind `exrec_jax.score`, `exrec score` and every run's scores.json."""

import dataclasses
import itertools
import logging
import math
import numbers
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from exrec_jax.data.corpus.format import open_corpus
from exrec_jax.evaluation.metrics.background import Background
from exrec_jax.evaluation.metrics.extras import check_extras, score_extra
from exrec_jax.evaluation.metrics.judged_sample import JUDGE_OF, JudgedSample
from exrec_jax.evaluation.metrics.judges import Embed
from exrec_jax.evaluation.metrics.names import JUDGED, in_order
from exrec_jax.evaluation.metrics.overlap import bleu_tokenizer, overlap_stats, standard_signature
from exrec_jax.evaluation.metrics.predictions import Predictions
from exrec_jax.evaluation.metrics.row_stats import RowStats, mean_of, mean_of_known
from exrec_jax.system.errors import InputError, Unavailable
from exrec_jax.text import features as feature_metrics
from exrec_jax.text.sentiment import coherence

_log = logging.getLogger(__name__)
_NOT_ASKED = (
    "not asked for, as they take minutes and download models: use `exrec evaluate RUN --set eval.extras=entailed,fit` "
    "or `exrec score FILE --corpus CORPUS --extra entailed fit`"
)


@dataclasses.dataclass
class Scorecard:
    """`unavailable` gives the cure for each metric without a score; `signatures` names the variant of some.

    For `entailed` and `fit`, `judged` gives the judge, the size of the sample and how many of its rows were answered,
    and `by_row` each row's value, which is NaN where there is none.
    """

    scores: dict[str, float] = dataclasses.field(default_factory=dict)
    unavailable: dict[str, str] = dataclasses.field(default_factory=dict)
    signatures: dict[str, str] = dataclasses.field(default_factory=dict)
    judged: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    by_row: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "by_row"}

    def lacks(self, names: str, cure: str) -> None:
        self.unavailable |= dict.fromkeys(names.split(), cure)


def score(
    references: Iterable[str],
    explanations: Iterable[str],
    *,
    protocol: str = "peter",
    ratings: Iterable[float] | None = None,
    predicted_ratings: Iterable[float] | None = None,
    features: Iterable[str] | None = None,
    items: Iterable[str] | None = None,
    corpus: str | os.PathLike[str] | None = None,
) -> dict[str, float]:
    """Scores explanations against references, row by row, taking the text as given.

    Args:
        references: What each user wrote.
        explanations: What the system wrote.
        protocol: `peter`, as this field's tables are computed, or `standard`, for sacreBLEU and rouge-score.
        ratings: The true ratings. With `predicted_ratings` they add `rmse` and `mae`.
        predicted_ratings: The system's ratings, which add `coherence`.
        features: Each row's feature, which adds `fmr`.
        items: Each row's item. With `corpus` they add `support`.
        corpus: A folder made by `exrec prepare`, which adds `fcr`, `div` and `copied` and sets the rating range.

    Returns:
        Each metric that the arguments allow, by name.
    """
    predictions = Predictions(
        _column("references", references, str),
        _column("explanations", explanations, str),
        items=None if items is None else _column("items", items, str),
        features=None if features is None else _column("features", features, str),
        ratings=None if ratings is None else _column("ratings", ratings, numbers.Real),
        predicted_ratings=(
            None if predicted_ratings is None else _column("predicted_ratings", predicted_ratings, numbers.Real)
        ),
    )
    background = None if corpus is None else Background(open_corpus(corpus))
    return score_predictions(predictions, background, protocol=protocol).scores


def score_predictions(
    predictions: Predictions,
    background: Background | None,
    *,
    protocol: str,
    extras: Sequence[str] = (),
    embed: Embed | None = None,
    sample: JudgedSample | None = None,
) -> Scorecard:
    """Returns every default metric and the named `extras`, or for each the reason why not."""
    check_extras(extras)
    outputs = predictions.explanations
    rating_range = background.rating_range if background else _likely_range(predictions.ratings)
    card = Scorecard({name: metric.value for name, metric in row_stats(predictions, protocol, rating_range).items()})
    card.scores["usr"] = len({" ".join(text.split()) for text in outputs}) / len(outputs)
    card.scores["repetition"] = sum(map(repeats_a_bigram, outputs)) / len(outputs)
    if protocol == "standard":
        card.signatures["bleu"] = standard_signature(predictions.references)
    elif _lacks_spaces(predictions.references):
        _log.warning("The peter protocol splits at spaces, and these references have none. Use --protocol standard.")
    if "lift" not in card.scores:
        card.lacks("lift", "needs two rows or more")
    if "fmr" not in card.scores:
        card.lacks("fmr", "needs rows with a feature")
    if "rmse" not in card.scores:
        card.lacks("rmse mae", "needs a rating and a predicted_rating in every row")
    _add_corpus_metrics(card, predictions, background)
    try:
        if predictions.predicted_ratings is None:
            raise Unavailable("needs a predicted_rating in every row")
        scale = background.rating_scale if background else rating_range
        card.scores["coherence"] = coherence(outputs, predictions.predicted_ratings, scale)
    except Unavailable as cure:
        card.lacks("coherence", str(cure))
    card.lacks(" ".join(name for name in JUDGED if name not in extras), _NOT_ASKED)
    for name in dict.fromkeys(extras):
        try:
            if name in JUDGED:
                add_judged_metric(card, name, predictions.displays or outputs, sample)
            else:
                card.scores[name], card.signatures[name] = score_extra(name, predictions.references, outputs, embed)
        except Unavailable as cure:
            card.lacks(name, str(cure))
    card.scores = {name: card.scores[name] for name in in_order(card.scores)}
    return card


def add_judged_metric(card: Scorecard, name: str, outputs: Sequence[str], sample: JudgedSample | None) -> None:
    if sample is None:
        raise Unavailable("needs the corpus: add --corpus")
    card.by_row[name] = values = sample.judge(name, outputs)
    card.scores[name], card.signatures[name] = mean_of_known(values).value, sample.signature(name)
    card.judged[name] = {"judge": JUDGE_OF[name], "sample": len(sample), "rows": int(np.isfinite(values).sum())}


def row_stats(predictions: Predictions, protocol: str, rating_range: tuple[float, float]) -> dict[str, RowStats]:
    """The metrics that add up over rows and need no corpus, which are those that `compare` can resample."""
    stats = overlap_stats(predictions.references, predictions.explanations, protocol)
    stats["answered"] = mean_of(np.array([bool(text.strip()) for text in predictions.explanations], float))
    if predictions.features is not None and any(predictions.features):
        stats["fmr"] = feature_metrics.matching_ratio(predictions.explanations, predictions.features)
    if predictions.ratings is not None and predictions.predicted_ratings is not None:
        stats |= rating_stats(predictions.ratings, predictions.predicted_ratings, rating_range)
    return stats


def rating_stats(
    ratings: Sequence[float], predicted: Sequence[float], rating_range: tuple[float, float]
) -> dict[str, RowStats]:
    errors = np.clip(np.asarray(predicted, float), *rating_range) - np.asarray(ratings, float)
    return {"rmse": mean_of(errors**2, power=0.5), "mae": mean_of(np.abs(errors))}


def repeats_a_bigram(text: str) -> bool:
    bigrams = list(itertools.pairwise(text.split()))
    return len(set(bigrams)) < len(bigrams)


def _add_corpus_metrics(card: Scorecard, predictions: Predictions, background: Background | None) -> None:
    if background is None:
        card.lacks("fcr div support copied", "needs the corpus: add --corpus")
        return
    outputs = predictions.explanations
    card.scores["copied"] = sum(map(background.is_training_sentence, outputs)) / len(outputs)
    if not background.features:
        card.lacks("fcr div support", "needs a corpus with features")
        return
    named = list(map(background.features.named_in, outputs))
    card.scores["fcr"] = feature_metrics.coverage_ratio(named, background.features)
    card.scores["div"] = feature_metrics.diversity(named)
    if predictions.items is None:
        card.lacks("support", "needs an item in every row")
    elif set(predictions.items).isdisjoint(background.corpus.splits["train"]["item"].unique().to_pylist()):
        card.lacks("support", "none of the rows' items is in the corpus's training split; check that it is theirs")
    else:
        supported = map(feature_metrics.is_supported, named, map(background.item_features, predictions.items))
        card.scores["support"] = sum(supported) / len(outputs)


def _lacks_spaces(references: Sequence[str]) -> bool:
    return sum(text.count(" ") for text in references) < 2 * len(references) and bleu_tokenizer(references) != "13a"


def _likely_range(ratings: Sequence[float] | None) -> tuple[float, float]:
    """Never narrower than 1 to 5: clipping to the few ratings that a file happens to hold would flatter a model."""
    return min([1.0, *(ratings or ())]), max([5.0, *(ratings or ())])


def _column(name: str, values: Iterable[Any], kind: type) -> list[Any]:
    wanted = "string" if kind is str else "finite number"
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list with one {wanted} for each row, not a {type(values).__name__}.")
    column = values.tolist() if hasattr(values, "tolist") else list(values)
    for row, value in enumerate(column):
        if not isinstance(value, kind) or (isinstance(value, numbers.Real) and not math.isfinite(value)):
            raise InputError(f"{name}[{row}] is {value!r}, but must be a {wanted}.")
    return column

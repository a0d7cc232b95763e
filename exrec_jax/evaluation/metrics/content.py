"""The metrics of what explanations say, apart from overlap: variety, features and sentiment; and the rating errors."""

import collections
import functools
import itertools
from collections.abc import Sequence, Set

import numpy as np

from exrec_jax.evaluation.metrics.bootstrap import RowStats, mean_of
from exrec_jax.evaluation.metrics.inputs import Context, Predictions, from_corpus
from exrec_jax.evaluation.metrics.overlap import AnyScriptTokenizer
from exrec_jax.system.errors import Unavailable
from exrec_jax.text.features import holds
from exrec_jax.text.sentiment import polarity

POSITIVE_FROM = 3.5
NEGATIVE_UP_TO = 2.5


def answered(predictions: Predictions, context: Context) -> RowStats:
    return mean_of(np.array(list(map(bool, predictions.words)), float))


def usr(predictions: Predictions, context: Context) -> float:
    return len(set(predictions.words)) / len(predictions.words)


def distinct(predictions: Predictions, context: Context) -> dict[str, float]:
    """Returns Distinct-1 and -2 (Li et al., 2016) over all explanations together, with the protocol's ROUGE tokens."""
    split = str.split if context.protocol == "peter" else AnyScriptTokenizer().tokenize
    seen: dict[int, set[tuple[str, ...]]] = {1: set(), 2: set()}
    totals = dict.fromkeys(seen, 0)
    for text, count in collections.Counter(predictions.explanations).items():
        words = split(text)
        for order, ngrams in ((1, list(zip(words))), (2, list(itertools.pairwise(words)))):
            seen[order].update(ngrams)
            totals[order] += count * len(ngrams)
    return {f"distinct{order}": len(seen[order]) / max(totals[order], 1) for order in seen}


def repetition(predictions: Predictions, context: Context) -> float:
    repeats = [len(set(itertools.pairwise(words))) < len(words) - 1 for words in predictions.words]
    return sum(repeats) / len(repeats)


def copied(predictions: Predictions, context: Context) -> float:
    """An explanation counts if it equals a training sentence up to the word limit."""
    background = from_corpus(context.background)
    copies = [" ".join(words[: background.max_words]) in background.distinct_sentences for words in predictions.words]
    return sum(copies) / len(copies)


def fmr(predictions: Predictions, context: Context) -> RowStats:
    """Only the rows that have a feature count."""
    if predictions.features is None or not any(predictions.features):
        raise Unavailable("needs rows with a feature")
    matches = list(map(holds, predictions.explanations, predictions.features))
    return mean_of(np.array(matches), counted=np.array(list(map(bool, predictions.features))))


def features(predictions: Predictions, context: Context) -> dict[str, float | Unavailable]:
    """Returns `fcr`, `div` and `support`, which all follow from the features that each explanation names."""
    background = from_corpus(context.background)
    if not background.features:
        raise Unavailable("needs a corpus with features")
    named = list(map(functools.cache(background.features.named_in), predictions.explanations))
    support: float | Unavailable
    if predictions.items is None:
        support = Unavailable("needs an item in every row")
    elif (known := background.item_features).keys().isdisjoint(predictions.items):
        support = Unavailable("none of the rows' items is in the corpus's training split; check that it is theirs")
    else:
        rows = zip(named, predictions.items, strict=True)
        support = sum(own <= known.get(item, frozenset()) for own, item in rows if own) / len(named)
    return {"fcr": len(set().union(*named)) / len(background.features), "div": diversity(named), "support": support}


def diversity(named: Sequence[Set[str]]) -> float:
    """A feature that c outputs name is shared by c(c - 1) ordered pairs, so no pair need be visited."""
    counts = collections.Counter(itertools.chain.from_iterable(named))
    return sum(count * (count - 1) for count in counts.values()) / max(len(named) * (len(named) - 1), 1)


def coherence(predictions: Predictions, context: Context) -> float:
    if predictions.predicted_ratings is None:
        raise Unavailable("needs a predicted_rating in every row")
    scale = context.background.rating_scale if context.background else context.rating_range
    signs = [wanted_sign(rating, scale) for rating in predictions.predicted_ratings]
    for sign, group in ((1, f"{POSITIVE_FROM} or more"), (-1, f"{NEGATIVE_UP_TO} or less")):
        if sign not in signs:
            raise Unavailable(f"no row is rated {group} out of 5 by the model; it needs both high and low predictions")
    rows = list(zip(predictions.explanations, signs, strict=True))
    shares = [np.mean([polarity(text) * side > 0 for text, sign in rows if sign == side]) for side in (1, -1)]
    return float(np.mean(shares))


def on_five_point_scale(rating: float, scale: tuple[float, float]) -> float:
    """Leaves ratings out of five stars as they are, and maps any other scale linearly onto 1 to 5."""
    low, high = scale
    if low >= 0 and 4 < high <= 5:
        return rating
    return 1 + 4 * (rating - low) / (high - low) if high > low else 3.0


def wanted_sign(rating: float, scale: tuple[float, float]) -> int:
    """The sign of polarity that agrees with `rating`, or 0 where `coherence` asks for neither."""
    stars = on_five_point_scale(rating, scale)
    return 1 if stars >= POSITIVE_FROM else -1 if stars <= NEGATIVE_UP_TO else 0


def rmse(predictions: Predictions, context: Context) -> RowStats:
    return mean_of(_rating_errors(predictions, context) ** 2, power=0.5)


def mae(predictions: Predictions, context: Context) -> RowStats:
    return mean_of(np.abs(_rating_errors(predictions, context)))


def _rating_errors(predictions: Predictions, context: Context) -> np.ndarray:
    if predictions.ratings is None or predictions.predicted_ratings is None:
        raise Unavailable("needs a rating and a predicted_rating in every row")
    return np.clip(np.asarray(predictions.predicted_ratings, float), *context.rating_range) - predictions.ratings

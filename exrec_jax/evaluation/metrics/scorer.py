"""The one scorer, behind `exrec_jax.score`, `exrec score` and every run's scores.json."""

import dataclasses
import importlib
import logging
import math
import os
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from exrec_jax.data.corpus.format import open_corpus
from exrec_jax.evaluation.metrics.bootstrap import RowStats
from exrec_jax.evaluation.metrics.inputs import Background, Context, Embed, Measurement, Predictions
from exrec_jax.evaluation.metrics.meaning import JudgedSample
from exrec_jax.evaluation.metrics.overlap import bleu_tokenizer, standard_signature
from exrec_jax.evaluation.metrics.registry import EXTRAS, JUDGED, METRICS, PROTOCOLS, in_order, of_kind
from exrec_jax.system.errors import InputError, Unavailable, did_you_mean

_log = logging.getLogger(__name__)
_NOT_ASKED = (
    "not asked for, as they take minutes and download models: use `exrec evaluate RUN --set eval.extras=entailed,fit` "
    "or `exrec score FILE --corpus CORPUS --extra entailed fit`"
)


@dataclasses.dataclass
class Scorecard:
    """`unavailable` gives the cure for each metric without a score; `signatures` names the variant of some.

    For `entailed` and `fit`, `judged` gives the judge, the size of the sample and how many of its rows were answered.
    `by_row` has each row's value where a pretrained model gave it, or else NaN. `row_stats` has what a bootstrap needs.
    """

    scores: dict[str, float] = dataclasses.field(default_factory=dict)
    unavailable: dict[str, str] = dataclasses.field(default_factory=dict)
    signatures: dict[str, str] = dataclasses.field(default_factory=dict)
    judged: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    by_row: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    row_stats: dict[str, RowStats] = dataclasses.field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        """The part that scores.json holds."""
        return {name: getattr(self, name) for name in ("scores", "unavailable", "signatures", "judged")}

    def lacks(self, names: Iterable[str], cure: str) -> None:
        self.unavailable |= dict.fromkeys(names, cure)

    def add(self, name: str, result: float | RowStats | Measurement | Exception) -> None:
        """Records what a metric's function returned or raised."""
        match result:
            case Exception():
                self.unavailable[name] = str(result)
            case RowStats():
                self.scores[name], self.row_stats[name] = result.value, result
            case Measurement():
                self.scores[name], self.signatures[name] = result.value, result.signature
                if result.judge is not None:
                    self.judged[name] = result.judge
                if result.by_row is not None:
                    self.by_row[name] = result.by_row
            case _:
                self.scores[name] = result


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
        ratings=None if ratings is None else _column("ratings", ratings, Real),
        predicted_ratings=None if predicted_ratings is None else _column("predicted_ratings", predicted_ratings, Real),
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
    if protocol not in PROTOCOLS:
        raise InputError(f"Unknown protocol {protocol!r}: use peter or standard.{did_you_mean(protocol, PROTOCOLS)}")
    for name in extras:
        if name not in EXTRAS:
            raise InputError(f"Unknown metric {name!r}: choose from {', '.join(EXTRAS)}.{did_you_mean(name, EXTRAS)}")
    rating_range = background.rating_range if background else _likely_range(predictions.ratings)
    context = Context(protocol, rating_range, background, embed, sample)
    card = measure(predictions, context, [*of_kind("default"), *extras])
    if protocol == "standard":
        card.signatures["bleu"] = standard_signature(predictions.references)
    elif _lacks_spaces(predictions.references):
        _log.warning("The peter protocol splits at spaces, and these references have none. Use --protocol standard.")
    card.lacks([name for name in JUDGED if name not in extras], _NOT_ASKED)
    return card


def measure(predictions: Predictions, context: Context, names: Iterable[str]) -> Scorecard:
    """Calls each metric's function, once where several share it. One that lacks a resource costs no other score."""
    card, results = Scorecard(), {}
    for name in in_order(set(names)):
        if (function := METRICS[name].function) not in results:
            module, _, member = str(function).partition(":")
            compute = getattr(importlib.import_module(f".{module}", __package__), member)
            try:
                results[function] = compute(predictions, context)
            except (Unavailable, InputError) as reason:
                results[function] = reason
        card.add(name, results[function][name] if isinstance(results[function], dict) else results[function])
    return card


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
        if not isinstance(value, kind) or (isinstance(value, Real) and not math.isfinite(value)):
            raise InputError(f"{name}[{row}] is {value!r}, but must be a {wanted}.")
    return column

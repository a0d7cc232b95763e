"""What a metric's function is given: a system's predictions, and the corpus and models to judge them by."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.data.corpus.format import Corpus
from exrec_jax.system.errors import InputError, Unavailable
from exrec_jax.text.features import FeatureSet

if TYPE_CHECKING:
    from exrec_jax.evaluation.metrics.meaning import JudgedSample

Embed = Callable[[Sequence[str]], np.ndarray]  # A unit vector for each text.
T = TypeVar("T")
DEFAULT_MAX_WORDS = 15


def split_words(texts: Sequence[str]) -> list[tuple[str, ...]]:
    """Gives tuples, since the garbage collector would walk through so many lists again and again."""
    return [tuple(text.split()) for text in texts]


@dataclasses.dataclass(frozen=True)
class Predictions:
    """Columns of equal length. One that is None was not given. An empty explanation is a declined one.

    `displays` are the explanations as they were shown, with capitals and normal spacing.
    """

    references: Sequence[str]
    explanations: Sequence[str]
    items: Sequence[str] | None = None
    features: Sequence[str] | None = None
    ratings: Sequence[float] | None = None
    predicted_ratings: Sequence[float] | None = None
    users: Sequence[str] | None = None
    displays: Sequence[str] | None = None

    def __post_init__(self) -> None:
        for name, column in vars(self).items():
            if column is not None and len(column) != len(self.references):
                raise InputError(
                    f"There are {len(self.references)} references but {len(column)} {name}: give one for each row."
                )
        if not self.references:
            raise InputError("There is nothing to score: give at least one reference and its explanation.")

    @functools.cached_property
    def words(self) -> list[tuple[str, ...]]:
        return split_words(self.explanations)

    @classmethod
    def from_rows(cls, rows: Sequence[Mapping[str, Any]]) -> Self:
        """Reads rows like those of predictions.jsonl. A gap drops its column: a score of some rows would mislead."""

        def numbers(key: str) -> list[float] | None:
            values = np.array([row.get(key) for row in rows], float)
            return values.tolist() if np.isfinite(values).all() else None

        def labels(key: str) -> list[str] | None:
            return [row[key] for row in rows] if all(row.get(key) is not None for row in rows) else None

        explanations = ["" if row.get("declined") else row["explanation"] for row in rows]
        return cls(
            references=[row["reference"] for row in rows],
            explanations=explanations,
            items=labels("item"),
            features=[row.get("feature") or "" for row in rows],
            ratings=numbers("rating"),
            predicted_ratings=numbers("predicted_rating"),
            users=labels("user"),
            displays=[
                text.strip() and (row.get("display") or text) for row, text in zip(rows, explanations, strict=True)
            ],
        )


class Background:
    """What the scorer needs to know of a corpus at one word limit, worked out once for any number of systems."""

    def __init__(self, corpus: Corpus, max_words: int = DEFAULT_MAX_WORDS) -> None:
        self.corpus, self._training = corpus, corpus.splits["train"]
        self.max_words = max_words

    @functools.cached_property
    def features(self) -> FeatureSet:
        """Those of all splits."""
        return FeatureSet(name for rows in self.corpus.splits.values() for name in rows["feature"].unique().to_pylist())

    @functools.cached_property
    def rating_range(self) -> tuple[float, float]:
        ends = [pc.min_max(rows["rating"]).as_py() for rows in self.corpus.splits.values() if rows.num_rows]
        ends = [end for end in ends if end["min"] is not None and math.isfinite(end["min"])] or [{"min": 1, "max": 5}]
        return min(end["min"] for end in ends), max(end["max"] for end in ends)

    @property
    def rating_scale(self) -> tuple[float, float]:
        low, high = self.corpus.info.get("rating_scale") or self.rating_range
        return low, high

    @functools.cached_property
    def words(self) -> pa.ListArray:
        """The words of each training sentence, up to the word limit. An empty sentence has one empty word."""
        texts = self._training["text"].cast(pa.large_string()).combine_chunks()
        return pc.list_slice(pc.utf8_split_whitespace(pc.utf8_trim_whitespace(texts)), 0, self.max_words)

    @functools.cached_property
    def sentences(self) -> list[str]:
        """The training sentences, cut to the word limit."""
        return pc.binary_join(self.words, pa.scalar(" ", pa.large_string())).to_pylist()

    @functools.cached_property
    def distinct_sentences(self) -> frozenset[str]:
        return frozenset(self.sentences) - {""}

    @functools.cached_property
    def rows_of_item(self) -> dict[str, np.ndarray]:
        return self._group("item")

    @functools.cached_property
    def rows_of_user(self) -> dict[str, np.ndarray]:
        return self._group("user")

    @functools.cached_property
    def item_features(self) -> dict[str, frozenset[str]]:
        """The features that each item's training sentences name, however far into a sentence."""
        texts = self._training["text"].to_numpy()
        # The mark between sentences keeps a feature of several words from spanning two.
        return {item: self.features.named_in(" \0 ".join(texts[rows])) for item, rows in self.rows_of_item.items()}

    def _group(self, column: str) -> dict[str, np.ndarray]:
        ids = self._training[column].unique()
        numbers = pc.index_in(self._training[column], ids).to_numpy()
        groups = np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum())
        return dict(zip(ids.to_pylist(), groups[:-1], strict=True))


@dataclasses.dataclass(frozen=True)
class Context:
    """What is the same for every system that answers one split. Predicted ratings are clipped to `rating_range`."""

    protocol: str
    rating_range: tuple[float, float]
    background: Background | None = None
    embed: Embed | None = None
    sample: "JudgedSample | None" = None


@dataclasses.dataclass(frozen=True)
class Measurement:
    """A score with the name of its variant. `by_row` has each row's value, or NaN where there is none."""

    value: float
    signature: str
    judge: dict[str, Any] | None = None
    by_row: np.ndarray | None = None


def from_corpus(part: T | None) -> T:
    """Returns a part of the context that is there only with a corpus, or says that the metric needs one."""
    if part is None:
        raise Unavailable("needs the corpus: add --corpus")
    return part

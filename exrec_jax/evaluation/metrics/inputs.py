"""What a metric's function is given: a system's predictions, and the corpus and models to judge them by."""

import collections
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from exrec_jax.data.corpus.format import Corpus
from exrec_jax.system.errors import InputError, Unavailable
from exrec_jax.text.features import FeatureSet

if TYPE_CHECKING:
    from exrec_jax.evaluation.metrics.meaning import JudgedSample

Embed = Callable[[Sequence[str]], np.ndarray]  # A unit vector for each text.
T = TypeVar("T")
DEFAULT_MAX_WORDS = 15
_ROWS_AT_ONCE = 100_000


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
    def words(self) -> list[list[str]]:
        """The explanations, split at white space."""
        return [text.split() for text in self.explanations]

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
        self.corpus = corpus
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
    def sentences(self) -> list[str]:
        """The training sentences, cut to the word limit."""
        return [
            text
            for _, words in self._training_words()
            for text in pc.binary_join(pc.list_slice(words, 0, self.max_words), " ").to_pylist()
        ]

    @functools.cached_property
    def rows_of_item(self) -> dict[str, list[int]]:
        return self._group("item")

    @functools.cached_property
    def rows_of_user(self) -> dict[str, list[int]]:
        return self._group("user")

    @functools.cached_property
    def item_features(self) -> dict[str, frozenset[str]]:
        """The features that each item's training sentences name, however far into a sentence."""
        names = np.array(sorted(self.features.names), object)
        items = self.corpus.splits["train"]["item"].unique()
        single_words, openers = pa.array(names, pa.string()), pa.array(self.features.phrase_openers, pa.string())
        numbers = {name: number for number, name in enumerate(names)}
        pairs = []
        for batch, words in self._training_words():
            item_of_row = pc.index_in(batch["item"], items).to_numpy()
            rows, flat = pc.list_parent_indices(words).to_numpy(), pc.list_flatten(words)
            found = pc.index_in(flat, single_words).fill_null(-1).to_numpy()
            pairs.append(np.stack([item_of_row[rows], found])[:, found >= 0])
            # Arrow finds single words for all rows at once; only rows that may hold a phrase are read one by one.
            phrases = [
                (item_of_row[row], numbers[name])
                for row in np.unique(rows[pc.is_in(flat, openers).to_numpy(zero_copy_only=False)])
                for name in self.features.named_in(batch["text"][row].as_py())
            ]
            pairs.append(np.array(phrases, np.int32).reshape(-1, 2).T)
        cells = np.hstack(pairs)
        named = sparse.csr_array((np.ones(cells.shape[1], bool), tuple(cells)), shape=(len(items), len(names)))
        groups = np.split(names[named.indices], named.indptr[1:-1])
        return dict(zip(items.to_pylist(), map(frozenset, groups), strict=True))

    @functools.cached_property
    def distinct_sentences(self) -> frozenset[str]:
        return frozenset(self.sentences) - {""}

    def _training_words(self) -> Iterator[tuple[pa.RecordBatch, pa.ListArray]]:
        for batch in self.corpus.splits["train"].select(["item", "text"]).to_batches(_ROWS_AT_ONCE):
            yield batch, pc.utf8_split_whitespace(pc.utf8_trim_whitespace(batch["text"]))

    def _group(self, column: str) -> dict[str, list[int]]:
        groups = collections.defaultdict(list)
        for row, name in enumerate(self.corpus.splits["train"][column].to_pylist()):
            groups[name].append(row)
        return dict(groups)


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
    """A score with the name of its variant. One that a `judge` gave also has each row's value, or NaN for none."""

    value: float
    signature: str
    judge: dict[str, Any] | None = None
    by_row: np.ndarray | None = None


def from_corpus(part: T | None) -> T:
    """Returns a part of the context that is there only with a corpus, or says that the metric needs one."""
    if part is None:
        raise Unavailable("needs the corpus: add --corpus")
    return part

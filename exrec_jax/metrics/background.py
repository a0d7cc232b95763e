"""What the scorer needs to know of a corpus, worked out once for any number of systems."""

import collections
import functools

import pyarrow.compute as pc

from exrec_jax.data.corpus import Corpus
from exrec_jax.metrics.features import FeatureSet
from exrec_jax.text import cut

DEFAULT_MAX_WORDS = 15


class Background:
    """A corpus and the word limit under which its training sentences count as copied."""

    def __init__(self, corpus: Corpus, max_words: int = DEFAULT_MAX_WORDS) -> None:
        self.corpus = corpus
        self.max_words = max_words
        self._item_features: dict[str, frozenset[str]] = {}

    @functools.cached_property
    def features(self) -> FeatureSet:
        """Those of all splits."""
        return FeatureSet(name for rows in self.corpus.splits.values() for name in rows["feature"].unique().to_pylist())

    @functools.cached_property
    def rating_range(self) -> tuple[float, float]:
        ends = [pc.min_max(rows["rating"]).as_py() for rows in self.corpus.splits.values() if rows.num_rows]
        return min(end["min"] for end in ends), max(end["max"] for end in ends)

    @functools.cached_property
    def sentences(self) -> list[str]:
        """The training sentences, cut to the word limit."""
        return [cut(text, self.max_words) for text in self.corpus.splits["train"]["text"].to_pylist()]

    @functools.cached_property
    def rows_of_item(self) -> dict[str, list[int]]:
        return self._group("item")

    @functools.cached_property
    def rows_of_user(self) -> dict[str, list[int]]:
        return self._group("user")

    def item_features(self, item: str) -> frozenset[str]:
        """The features that the item's training sentences name, however far into a sentence."""
        if item not in self._item_features:
            rows = self.rows_of_item.get(item, ())
            self._item_features[item] = frozenset().union(*(self.features.named_in(self._whole[row]) for row in rows))
        return self._item_features[item]

    def is_training_sentence(self, text: str) -> bool:
        """Whether the two are the same up to the word limit."""
        return cut(text, self.max_words) in self._distinct

    @functools.cached_property
    def _whole(self) -> list[str]:
        return self.corpus.splits["train"]["text"].to_pylist()

    @functools.cached_property
    def _distinct(self) -> frozenset[str]:
        return frozenset(self.sentences) - {""}

    def _group(self, column: str) -> dict[str, list[int]]:
        groups = collections.defaultdict(list)
        for row, name in enumerate(self.corpus.splits["train"][column].to_pylist()):
            groups[name].append(row)
        return dict(groups)

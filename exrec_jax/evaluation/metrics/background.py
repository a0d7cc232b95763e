"""What the scorer needs to know of a corpus, worked out once for any number of systems."""

import collections
import functools
import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from exrec_jax.data.corpus.format import Corpus
from exrec_jax.text.features import FeatureSet
from exrec_jax.text.words import cut

DEFAULT_MAX_WORDS = 15
_ROWS_AT_ONCE = 100_000


class Background:
    """A corpus and the word limit under which its training sentences count as copied."""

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

    def item_features(self, item: str) -> frozenset[str]:
        """The features that the item's training sentences name, however far into a sentence."""
        return self._item_features.get(item, frozenset())

    def is_training_sentence(self, text: str) -> bool:
        """Whether the two are the same up to the word limit."""
        return cut(text, self.max_words) in self._distinct

    @functools.cached_property
    def _item_features(self) -> dict[str, frozenset[str]]:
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
    def _distinct(self) -> frozenset[str]:
        return frozenset(self.sentences) - {""}

    def _training_words(self) -> Iterator[tuple[pa.RecordBatch, pa.ListArray]]:
        for batch in self.corpus.splits["train"].select(["item", "text"]).to_batches(_ROWS_AT_ONCE):
            yield batch, pc.utf8_split_whitespace(pc.utf8_trim_whitespace(batch["text"]))

    def _group(self, column: str) -> dict[str, list[int]]:
        groups = collections.defaultdict(list)
        for row, name in enumerate(self.corpus.splits["train"][column].to_pylist()):
            groups[name].append(row)
        return dict(groups)

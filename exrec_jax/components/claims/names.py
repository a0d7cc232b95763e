"""How a shop's reviews use the names of aspects: which are common, and which could name a topic."""

import collections
import functools
import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from exrec_jax.components.claims.meaning import UNSPACED, centred, folded, words_in

_MOST_SENTENCES, _MOST_CONTEXTS, _MOST_SAID, _LONGEST_LABEL = 30_000, 200, 1000, 32
_ESTABLISHED, _FEW_ITEMS = 4, 4


def even_sample(rows: int) -> np.ndarray:
    return np.arange(0, rows, 1 + rows // _MOST_SENTENCES)


class Names:
    """The names in the sentences that may be shown, since another may be a person's. They are keyed as `folded`."""

    def __init__(self, sentences: pa.Table) -> None:
        self._sentences = sentences
        self.rows: dict[str, list[int]] = collections.defaultdict(list)
        # A capital that opens a sentence says nothing of how the name is spelt.
        self._spellings: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        aspects, shown = sentences["aspects"].combine_chunks(), sentences["text"].is_valid().to_numpy()
        spellings, opens = (aspects.flatten().field(name).to_pylist() for name in ("name", "opens"))
        for row, spelling, first in zip(pc.list_parent_indices(aspects).to_pylist(), spellings, opens, strict=True):
            if shown[row] and (name := folded(spelling)):
                self.rows[name].append(row)
                self._spellings[name][spelling] += not first
        self.uses = sum(map(len, self.rows.values()))

    def commonest(self, most: int, language: str) -> list[str]:
        """Those most used in `language` come first."""
        native = pc.equal(self._sentences["language"], language).to_numpy()
        common = sorted(self.rows, key=lambda name: (-len(self.rows[name]), name))[:most]
        return sorted(common, key=lambda name: -native[self.rows[name]].sum())

    @functools.cached_property
    def _items(self) -> np.ndarray:
        return self._sentences["item"].combine_chunks().dictionary_encode().indices.to_numpy()

    def is_general(self, name: str) -> bool:
        """Whether it is too common to be a slip, and not mostly for one item, unless there are hardly any others."""
        items = self._items[self.rows.get(name, [])]
        if len(items) < _ESTABLISHED:
            return False
        return self._items[-1] < _FEW_ITEMS or np.unique(items, return_counts=True)[1].max() <= 0.6 * len(items)

    def spelling(self, name: str) -> str:
        spelling, times = self._spellings[name].most_common(1)[0] if name in self._spellings else (name, 1)
        return spelling if times or not spelling[1:].islower() else spelling.lower()

    @functools.cached_property
    def capitalised(self) -> bool:
        """Whether most names have a capital, as German nouns do."""
        return 2 * sum(len(rows) for name, rows in self.rows.items() if self.spelling(name).istitle()) > self.uses

    def could_label(self, name: str, capitalised: bool) -> bool:
        """A label is short, has no number, and is not spelt as the name of a product or a place is."""
        spelling, spellings = self.spelling(name), self._spellings[name]
        capitals = sum(times for each, times in spellings.items() if each[0].isupper() and not each.isupper())
        proper = not capitalised and capitals > 0.7 * spellings.total()
        return (
            len(spelling) > 1
            and len(spelling.encode()) <= _LONGEST_LABEL
            and not (proper or any(map(str.isdigit, spelling)))
        )

    def marked_shares(self, names: list[str]) -> dict[str, float]:
        """Of the opinions that hold each name, the share in which the reader takes it, or more, for an aspect."""
        terms = self._sentences["terms"].take(even_sample(len(self._sentences))).to_pylist()
        marked, held = collections.Counter[str](), collections.Counter[str]()
        for name, rows in self.rows.items():
            marked.update(dict.fromkeys(_parts(name), len(rows)))
        wanted = set(names)
        for text in terms:
            held.update(_parts(text.strip()) & wanted)
        scale = len(self._sentences) / max(len(terms), 1)
        return {name: (marked[name] + 1) / (held[name] * scale + 1) for name in names}

    def contexts(self, uses: Sequence[list[int]], vectors: np.ndarray) -> np.ndarray:
        """The direction of each name's sentences, which is shorter for a name that has few. `uses` has their rows."""
        rows = [own[:: 1 + len(own) // _MOST_CONTEXTS] for own in uses]
        counts = np.array([len(own) for own in rows], np.float32)[:, None]
        sums = np.array([vectors[own].sum(0, dtype=np.float32) for own in rows]).reshape(len(rows), vectors.shape[1])
        return centred(sums, 0) * counts / (counts + 2)

    def lifts(self, uses: Sequence[list[int]], usual: float) -> np.ndarray:
        """How many times as often as is `usual`, against chance, two names stand in one review, in bits up to one.

        Chance is reckoned item by item: "cable" and "cord" meet often only because both are said of cables.
        """
        reviews = self._sentences["key"].combine_chunks().dictionary_encode().indices.to_numpy()
        items = np.zeros(len(reviews), np.int64)
        items[reviews] = self._items
        pairs = [(review, column) for column, own in enumerate(uses) for review in set(reviews[own])]
        rows, columns = np.array(pairs, np.int64).reshape(-1, 2).T
        ones, shape = np.ones(len(rows), np.float32), (len(reviews), len(uses))
        by_review, by_item = (sparse.csr_array((ones, (owners, columns)), shape) for owners in (rows, items[rows]))
        sizes, totals = by_review.sum(1), by_item.sum(1)
        meeting = np.bincount(items, sizes * (sizes - 1), len(reviews)) / np.maximum(totals * (totals - 1), 1)
        expected = (by_item.T @ sparse.diags_array(meeting.astype(np.float32)) @ by_item).toarray()
        return np.log2(((by_review.T @ by_review).toarray() + 3) / (usual * expected + 3)).clip(-1, 1)

    def company(self, uses: Sequence[list[int]]) -> np.ndarray:
        """For each name, a unit vector of the words that are said of it more or less often than of the others."""
        said = [collections.defaultdict[str, float](float) for _ in uses]
        for counts, own in zip(said, uses, strict=True):
            for row in (
                self._sentences.select(["terms", "aspects"]).take(own[:: 1 + len(own) // _MOST_SAID]).to_pylist()
            ):
                names = {word for aspect in row["aspects"] for word in words_in(folded(aspect["name"]))}
                for word in set(words_in(row["terms"])) - names:
                    counts[word] += 1 / len(row["aspects"])
        words = sorted({word for counts in said for word in counts})
        found = np.array([[counts.get(word, 0) for word in words] for counts in said]).reshape(len(said), len(words))
        expected = np.outer(found.sum(1), found.sum(0)) / max(found.sum(), 1)
        return centred((found - expected) / np.sqrt(expected + 1), 0)


def _parts(text: str) -> set[str]:
    """Each run of up to three words, or of up to four characters in a script without spaces."""
    words = text.split()
    runs = (" ".join(words[start : start + n]) for start, n in itertools.product(range(len(words)), (1, 2, 3)))
    unspaced = (word for word in words if not word.isascii() and UNSPACED.search(word))
    return {*runs, *(word[at : at + n] for word in unspaced for at in range(len(word)) for n in (1, 2, 3, 4))}

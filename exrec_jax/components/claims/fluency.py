"""Finds slips of grammar and typing, in any language with spaces, by what the other reviewers write."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Enough to tell a slip. The first of a larger set stand for the rest, which bounds the memory.
_MOST_CHARACTERS = 20_000_000
# In the units of a penalty.
_ODD, _MOST_FOR_ODD, _MISSPELT = 0.55, 1.2, 1.2
# A word is taken for a slip if it is one keystroke from a word that is this many times as common.
_COMMONER = 100


def slips(sentences: pa.ChunkedArray, reviews: pa.ChunkedArray) -> np.ndarray:
    """The penalty of each of the reviews' sentences, for its oddest pair of words and for a misspelling."""
    usage = Usage(reviews)
    return np.minimum(_ODD * np.log1p(usage.oddness(sentences)), _MOST_FOR_ODD) + _MISSPELT * usage.misspelt(sentences)


class Usage:
    """How often the reviews use each word and each pair of words."""

    def __init__(self, reviews: pa.ChunkedArray) -> None:
        lengths = np.cumsum(pc.binary_length(reviews).to_numpy())
        sample = reviews[: int(np.searchsorted(lengths, _MOST_CHARACTERS)) + 1]
        everyone = pc.dictionary_encode(_words(sample).flatten())
        self._written, self._known = everyone.indices.to_numpy().astype(np.int64), everyone.dictionary
        self._frequency = np.bincount(self._written, minlength=len(self._known) + 1)

    def oddness(self, sentences: pa.ChunkedArray) -> np.ndarray:
        """How often chance alone would have repeated each sentence's oddest pair of words.

        Only a pair that occurs once is odd. "That great" is, in "a sound that great for picking", since both words are
        common; a pair of rare words is not. Few reviews make nothing odd.
        """
        written, frequency, size = self._written, self._frequency, len(self._frequency)
        pairs, counts = np.unique(written[:-1] * size + written[1:], return_counts=True)
        own = _words(sentences)
        words = pc.index_in(own.flatten(), self._known).fill_null(size - 1).to_numpy().astype(np.int64)
        owner = pc.list_parent_indices(own).to_numpy()
        odd = (owner[:-1] == owner[1:]) & ~np.isin(words[:-1] * size + words[1:], pairs[counts > 1])
        result = np.zeros(len(sentences))
        np.maximum.at(result, owner[1:][odd], frequency[words[:-1][odd]] * frequency[words[1:][odd]] / len(written))
        return result

    def misspelt(self, sentences: pa.ChunkedArray) -> np.ndarray:
        """Whether a sentence has a word like "stings" among reviews of strings, which no dictionary would catch."""
        times = dict(zip(self._known.to_pylist(), self._frequency.tolist(), strict=False))
        common = ((word, count) for word, count in times.items() if count > _COMMONER and len(word) > 4)
        wrong = [slip for word, count in common for slip in _mistyped(word) if _COMMONER * times.get(slip, 0) < count]
        own = _words(sentences)
        found = pc.list_parent_indices(own).filter(pc.is_in(own.flatten(), pa.array(wrong, pa.string())))
        return np.isin(np.arange(len(sentences)), found.to_numpy())


def _mistyped(word: str) -> list[str]:
    """With an inner letter left out or two swapped. A change at either end too often makes another good word."""
    inner = range(1, len(word) - 1)
    swapped = (word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in inner)
    return [*(word[:at] + word[at + 1 :] for at in inner), *swapped]


def _words(texts: pa.ChunkedArray) -> pa.ListArray:
    spaced = pc.replace_substring_regex(pc.utf8_lower(texts), r"[.!?]+", " . ")
    return pc.utf8_split_whitespace(pc.utf8_trim_whitespace(pc.replace_substring(spaced, ",", " , "))).combine_chunks()

"""Finds slips of grammar and typing, in any language with spaces, by the pairs of words that no one else writes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Enough to tell a slip. The first of a larger set stand for the rest, which bounds the memory.
_MOST_CHARACTERS = 20_000_000


def oddness(sentences: pa.ChunkedArray, reviews: pa.ChunkedArray) -> np.ndarray:
    """For each of the reviews' sentences, how often chance alone would have repeated its oddest pair of words.

    Only a pair that occurs once is odd. "That great" is, in "a sound that great for picking", since both words are
    common; a pair of rare words is not. Few reviews make nothing odd.
    """
    lengths = np.cumsum(pc.binary_length(reviews).to_numpy())
    sample = reviews[: int(np.searchsorted(lengths, _MOST_CHARACTERS)) + 1]
    everyone = pc.dictionary_encode(_words(sample).flatten())
    written, size = everyone.indices.to_numpy().astype(np.int64), len(everyone.dictionary) + 1
    frequency = np.bincount(written, minlength=size)
    pairs, counts = np.unique(written[:-1] * size + written[1:], return_counts=True)
    own = _words(sentences)
    words = pc.index_in(own.flatten(), everyone.dictionary).fill_null(size - 1).to_numpy().astype(np.int64)
    owner = pc.list_parent_indices(own).to_numpy()
    odd = (owner[:-1] == owner[1:]) & ~np.isin(words[:-1] * size + words[1:], pairs[counts > 1])
    result = np.zeros(len(sentences))
    np.maximum.at(result, owner[1:][odd], frequency[words[:-1][odd]] * frequency[words[1:][odd]] / len(written))
    return result


def _words(texts: pa.ChunkedArray) -> pa.ListArray:
    spaced = pc.replace_substring_regex(pc.utf8_lower(texts), r"[.!?]+", " . ")
    return pc.utf8_split_whitespace(pc.utf8_trim_whitespace(pc.replace_substring(spaced, ",", " , "))).combine_chunks()

"""Sentences as sparse matrices of n-gram counts, on which overlap is one array operation for all rows."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import sparse

Tokens = Sequence[str]


def count_ngrams(sentences: Sequence[Tokens], max_order: int) -> list[sparse.csr_array]:
    """Returns a matrix for each order from 1 up, with a row for each sentence and a column for each n-gram."""
    numbers = {word: number for number, word in enumerate(dict.fromkeys(itertools.chain.from_iterable(sentences)))}
    words = np.fromiter(map(numbers.__getitem__, itertools.chain.from_iterable(sentences)), np.int64)
    rows = np.repeat(np.arange(len(sentences)), [len(sentence) for sentence in sentences])
    ends, grams = np.arange(len(words)), words
    matrices = []
    for order in range(1, max_order + 1):
        if order > 1:
            goes_on = np.append(rows[1:] == rows[:-1], False)[ends]
            ends = ends[goes_on] + 1
            # Numbering afresh at each order keeps the codes far below 2**63.
            grams = np.unique(grams[goes_on] * len(numbers) + words[ends], return_inverse=True)[1]
        shape = (len(sentences), int(grams.max(initial=0)) + 1)
        matrices.append(sparse.csr_array((np.ones(len(grams), np.int32), (rows[ends], grams)), shape=shape))
    return matrices


def count_pairs(
    references: Sequence[Tokens], outputs: Sequence[Tokens], max_order: int
) -> list[tuple[sparse.csr_array, sparse.csr_array]]:
    """Returns for each order the counts of the references and of the outputs, over the same columns."""
    rows = len(references)
    return [(counts[:rows], counts[rows:]) for counts in count_ngrams([*references, *outputs], max_order)]


def shared(first: sparse.csr_array, second: sparse.csr_array) -> np.ndarray:
    """The number of n-grams that each row has in both, an n-gram counting as often as the poorer side has it."""
    return first.minimum(second).sum(axis=1)

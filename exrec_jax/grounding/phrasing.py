"""Which whole sentences, and which runs of three words, the training reviews hold."""

import array
import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from exrec_jax.data.history import History, strings


def _fingerprint(words: Sequence[str]) -> int:
    data = " ".join(words).encode()
    return zlib.crc32(data) << 31 ^ zlib.crc32(data[::-1])


def _triples(words: list[str]) -> Iterator[int]:
    """Empty words mark both ends, so that a sentence must also begin and end as some reviewer's did."""
    padded = ["", *words, ""]
    return map(_fingerprint, zip(padded, padded[1:], padded[2:], strict=False))


def _found(known: np.ndarray, wanted: list[int]) -> np.ndarray:
    return known[np.searchsorted(known, wanted).clip(max=len(known) - 1)] == wanted


class Phrasing:
    def __init__(self, history: History, max_words: int) -> None:
        sentences, triples = array.array("q"), array.array("q", [-1])
        for text in strings(history.table["text"]):
            words = text.split()
            sentences.append(_fingerprint(words[:max_words]))
            triples.extend(_triples(words))
        self._sentences, self._triples = np.unique(sentences), np.unique(triples)

    def is_copy(self, words: list[str]) -> bool:
        return bool(_found(self._sentences, [_fingerprint(words)])[0])

    def strange_triples(self, words: list[str]) -> int:
        """Counts the runs of three words that nobody wrote. A small model's slips nearly all lie in them."""
        return int((~_found(self._triples, list(_triples(words)))).sum())

"""Which whole sentences, and which runs of three or four words, the training reviews hold."""

import array
import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from exrec_jax.batching.history import History, strings


def _fingerprint(words: Sequence[str]) -> int:
    data = " ".join(words).encode()
    return zlib.crc32(data) << 31 ^ zlib.crc32(data[::-1])


def _runs(words: list[str]) -> Iterator[int]:
    """Empty words mark both ends, so that a sentence must also begin and end as some reviewer's did."""
    padded = ["", *words, ""]
    return (_fingerprint(padded[at : at + size]) for size in (3, 4) for at in range(len(padded) - size + 1))


def _found(known: np.ndarray, wanted: list[int]) -> np.ndarray:
    return known[np.searchsorted(known, wanted).clip(max=len(known) - 1)] == wanted


class Phrasing:
    def __init__(self, history: History, max_words: int) -> None:
        sentences, runs = array.array("q"), array.array("q", [-1])
        for text in strings(history.table["text"]):
            words = text.split()
            sentences.append(_fingerprint(words[:max_words]))
            runs.extend(_runs(words))
        self._sentences, self._runs = np.unique(sentences), np.unique(runs)

    def is_copy(self, words: list[str]) -> bool:
        return bool(_found(self._sentences, [_fingerprint(words)])[0])

    def strange_runs(self, words: list[str]) -> int:
        """Counts the runs of words that nobody wrote. A small model's slips nearly all lie in them."""
        return int((~_found(self._runs, list(_runs(words)))).sum())

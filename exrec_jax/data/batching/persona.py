"""Chooses the training sentences that stand for a user and for an item (Diffusion-EXR, section 3.1.1)."""

import collections
import contextlib
import hashlib
import math
import mmap
import tempfile
from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from exrec_jax.data.batching.history import History, Owners, strings
from exrec_jax.data.batching.tokenizers import PAD
from exrec_jax.system.machine import cache_folder

Embedder = Callable[[Sequence[str]], np.ndarray]
_CHUNK = 16_384
_MOST_BYTES_HELD = 2**26
_MOST_ROWS_OF_A_REQUEST = 64


class LexicalEmbedder:
    """Sentence vectors that need no download: a fixed random projection of TF-IDF weights, at unit length."""

    WIDTH = 256

    def __init__(self, history: History) -> None:
        texts = strings(history.table["text"])
        counts = collections.Counter(word for text in texts for word in set(text.lower().split()))
        self._weights = {word: math.log(1 + len(history) / count) for word, count in counts.items()}

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        columns: dict[str, int] = {}
        cells = [
            (self._weights[word], row, columns.setdefault(word, len(columns)))
            for row, text in enumerate(texts)
            for word in text.lower().split()
            if word in self._weights
        ]
        if not cells:
            return np.zeros((len(texts), self.WIDTH), np.float16)
        weights, rows, words = zip(*cells, strict=True)
        # A hash, not a random generator, so that stored vectors match those of any later NumPy.
        bits = b"".join(hashlib.shake_128(word.encode()).digest(self.WIDTH // 8) for word in columns)
        signs = np.unpackbits(np.frombuffer(bits, np.uint8)).reshape(-1, self.WIDTH) * 2.0 - 1
        vectors = sparse.csr_array((weights, (rows, words)), shape=(len(texts), len(columns))) @ signs
        return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)).astype(np.float16)


def embed_history(history: History, embed: Embedder) -> np.ndarray:
    """Returns one half-precision vector for each training row.

    Training reads them only before its first step, so many of them lie in a mapped file that has no name.
    """
    texts, shape = history.table["text"], (len(history), embed(["."]).shape[1])
    starts = range(0, len(history), _CHUNK)

    def chunk(start: int) -> np.ndarray:
        return embed(texts.slice(start, _CHUNK).to_pylist()).astype(np.float16)

    if 2 * math.prod(shape) > _MOST_BYTES_HELD:
        # The temporary folder is often memory itself. Without room in the cache, the vectors are held after all.
        with contextlib.suppress(OSError), tempfile.TemporaryFile(dir=cache_folder("scratch")) as file:
            file.writelines(chunk(start).tobytes() for start in starts)
            file.flush()
            return np.ndarray(shape, np.float16, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    vectors = np.empty(shape, np.float16)
    for start in starts:
        vectors[start : start + _CHUNK] = chunk(start)
    return vectors


def _release(vectors: np.ndarray) -> None:
    """Hands a mapped file's pages back to the system, which fetches them again if they are read."""
    if isinstance(vectors.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        vectors.base.madvise(mmap.MADV_DONTNEED)


class PersonaStore:
    def __init__(self, history: History, vectors: np.ndarray, sentences: int) -> None:
        self._history, self._vectors, self._sentences = history, vectors, sentences
        self._user_sums, self._item_sums = self._sums(history.users), self._sums(history.items)

    def _sums(self, owners: Owners) -> np.ndarray:
        """A sum ranks candidates as the mean does, and one row is easily taken out of it."""
        sums = np.zeros((owners.count, self._vectors.shape[1]), np.float32)
        for number in range(1, owners.count):
            sums[number] = self._vectors[owners.rows(number, None)].sum(0, dtype=np.float32)
        return sums

    def retrieve(
        self,
        users: np.ndarray,
        items: np.ndarray,
        *,
        own_rows: np.ndarray | None = None,
        queries: np.ndarray | None = None,
        query_of_row: np.ndarray | None = None,
    ) -> np.ndarray:
        """Returns [N, 2 * sentences] training rows, nearest first: the user's, then the item's, padded with PAD.

        Row n asks with `queries[query_of_row[n]]`. Where that index is negative or absent, the user's sentences are
        ranked against the item's mean vector, and the item's against the user's. `own_rows` names each pair's own
        training row, which is then neither a candidate nor a part of those means.
        """
        history = self._history
        sides = ((history.users, users, self._item_sums, items), (history.items, items, self._user_sums, users))
        chosen = np.full((len(users), 2, self._sentences), PAD, np.int32)
        for side, (owners, numbers, other_sums, others) in enumerate(sides):
            order = np.argsort(numbers, kind="stable")
            for group in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
                candidates = owners.rows(numbers[group[0]])
                candidate_vectors = self._vectors[candidates].astype(np.float32)
                for start in range(0, len(group), _CHUNK):
                    rows = group[start : start + _CHUNK]
                    asked = other_sums[others[rows]]
                    if own_rows is not None:
                        asked -= self._vectors[own_rows[rows]]
                    if queries is not None and query_of_row is not None:
                        given = query_of_row[rows] >= 0
                        asked[given] = queries[query_of_row[rows][given]]
                    # Not BLAS: on a busy machine its threads wait for each other far longer than these products take.
                    similarity = np.einsum("nd,cd->nc", asked, candidate_vectors)
                    if own_rows is not None:
                        similarity[own_rows[rows, None] == candidates] = -np.inf
                    # Rounding keeps the last bits of a product, which vary with its shape, from breaking ties.
                    best = np.argsort(-similarity.round(4), axis=1, kind="stable")[:, : self._sentences]
                    found = np.isfinite(np.take_along_axis(similarity, best, 1))
                    chosen[rows, side, : best.shape[1]] = np.where(found, candidates[best], PAD)
        if len(users) > _MOST_ROWS_OF_A_REQUEST:
            _release(self._vectors)
        return chosen.reshape(len(users), -1)

"""Chooses the training sentences that stand for a user and for an item (Diffusion-EXR, section 3.1.1)."""

import collections
import concurrent.futures
import contextlib
import hashlib
import math
import mmap
import tempfile
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy import sparse

from exrec_jax.data.batching.history import History, Owners, strings
from exrec_jax.data.batching.tokenizers import PAD, in_chunks, split_words
from exrec_jax.system.machine import cache_folder

Embedder = Callable[[Sequence[str]], np.ndarray]
_CHUNK = 16_384
_ROWS_COMPARED_AT_ONCE = 1024
_MOST_BYTES_HELD = 2**26
_MOST_ROWS_OF_A_REQUEST = 64
_SIGNS_OF_A_BYTE = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1) * 2.0 - 1


class LexicalEmbedder:
    """Sentence vectors that need no download: a fixed random projection of TF-IDF weights, at unit length."""

    WIDTH = 256

    def __init__(self, history: History) -> None:
        counts: collections.Counter[str] = collections.Counter()
        for texts in in_chunks(strings(history.table["text"])):
            words, occurrences = _word_counts(texts)
            counts.update(dict(zip(words, np.bincount(occurrences.indices).tolist(), strict=True)))
        self._weights = {word: math.log(1 + len(history) / count) for word, count in counts.items()}

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        words, weighted = _word_counts(texts)
        weighted.data *= np.array([self._weights.get(word, 0.0) for word in words])[weighted.indices]
        # A hash, not a random generator, so that stored vectors match those of any later NumPy.
        bits = b"".join(hashlib.shake_128(word.encode()).digest(self.WIDTH // 8) for word in words)
        vectors = weighted @ _SIGNS_OF_A_BYTE.take(np.frombuffer(bits, np.uint8), 0).reshape(-1, self.WIDTH)
        vectors /= np.sqrt(np.einsum("nd,nd->n", vectors, vectors)).clip(1e-9)[:, None]
        return vectors.astype(np.float16)


def _word_counts(texts: Sequence[str]) -> tuple[list[str], sparse.csr_array]:
    """Returns the distinct words in lower case, and how often each text holds each."""
    distinct, rows, words = split_words([text.lower() for text in texts])
    return distinct, sparse.csr_array((np.ones(len(rows)), (rows, words)), shape=(len(texts), len(distinct)))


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


def _alike_groups(owners: Owners, numbers: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields [G, N] places in `numbers` and [G, C] candidates, for G owners at a time that have as many of both."""
    order, by_shape = np.argsort(numbers, kind="stable"), collections.defaultdict(list)
    for group in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
        candidates = owners.rows(numbers[group[0]])
        for start in range(0, len(group), _ROWS_COMPARED_AT_ONCE):
            places = group[start : start + _ROWS_COMPARED_AT_ONCE]
            by_shape[len(places), len(candidates)].append((places, candidates))
    for shape, groups in by_shape.items():
        together = _ROWS_COMPARED_AT_ONCE // max(shape)
        for start in range(0, len(groups), together):
            some_places, some_candidates = zip(*groups[start : start + together], strict=True)
            yield np.array(some_places), np.array(some_candidates)


def _best(scores: np.ndarray, candidates: np.ndarray, count: int) -> np.ndarray:
    """Returns the [G, N, count] best of [G, C] candidates by [G, N, C] scores, the earlier of equals first."""
    chosen, (groups, rows) = np.full((*scores.shape[:2], count), PAD), np.indices(scores.shape[:2])
    for rank in range(min(count, scores.shape[2])):
        best = scores.argmax(2)
        chosen[..., rank] = np.where(np.isfinite(scores[groups, rows, best]), candidates[groups, best], PAD)
        scores[groups, rows, best] = -np.inf
    return chosen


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
        history, chosen = self._history, np.empty((len(users), 2, self._sentences), np.int32)

        def choose(side: int, rows: np.ndarray, candidates: np.ndarray) -> None:
            asked = self._user_sums[users[rows]] if side else self._item_sums[items[rows]]
            if own_rows is not None:
                asked -= self._vectors[own_rows[rows]]
            if queries is not None and query_of_row is not None:
                given = query_of_row[rows] >= 0
                asked[given] = queries[query_of_row[rows][given]]
            # Not BLAS: on a busy machine its threads wait for each other far longer than these products take.
            similarity = np.einsum("gnd,gcd->gnc", asked, self._vectors[candidates].astype(np.float32))
            if own_rows is not None:
                similarity[own_rows[rows][:, :, None] == candidates[:, None]] = -np.inf
            # Rounding keeps the last bits of a product, which vary with its shape, from breaking ties.
            chosen[rows, side] = _best(similarity.round(4), candidates, self._sentences)

        with concurrent.futures.ThreadPoolExecutor() as workers:
            sides = enumerate((_alike_groups(history.users, users), _alike_groups(history.items, items)))
            for task in [workers.submit(choose, side, *group) for side, groups in sides for group in groups]:
                task.result()
        if len(users) > _MOST_ROWS_OF_A_REQUEST:
            _release(self._vectors)
        return chosen.reshape(len(users), -1)

"""What a model is given and what it is scored against, and the order in which training visits rows."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from exrec_jax.data.batching.history import UNKNOWN
from exrec_jax.data.batching.tokenizers import PAD

# NumPy arrays on the host and JAX arrays on devices; this package cannot name the second.
Tensor = Any
NO_ROW = -1


@dataclasses.dataclass(frozen=True)
class Budget:
    """How many real tokens each of `groups` equal runs of rows holds at most. None leaves the padding in."""

    groups: int = 1
    words: int | None = None
    history: int | None = None

    def widened(self, words: float = 1.0, history: float = 1.0) -> "Budget":
        """Returns a budget with that many times the room, which other batches may then share, and its program too."""
        return Budget(
            self.groups, self.words and _rounded(self.words * words), self.history and _rounded(self.history * history)
        )

    def covering(self, other: "Budget") -> "Budget":
        """Returns the least budget that has room for the batches of both."""
        pairs = ((self.words, other.words), (self.history, other.history))
        return Budget(self.groups, *(None if a is None or b is None else max(a, b) for a, b in pairs))


def _rounded(tokens: float) -> int:
    return -(-int(tokens) // 16) * 16


class Condition(NamedTuple):
    """Everything that generation may use."""

    user: Tensor  # [B]
    item: Tensor  # [B]
    rating: Tensor  # [B], meaningful where has_rating
    has_rating: Tensor  # [B]
    keywords: Tensor  # [B, K] tokens
    history: Tensor  # [B, sentences, words] tokens; no sentences for a model that reads none
    seed: Tensor  # [B], a hash of the pair, so that a sampled answer does not depend on its batch
    budget: Budget = Budget()
    vectors: Any = None  # each ID table's rows for this batch, filled in on the device


class Target(NamedTuple):
    """The held-out part of a row. A row that only fills a batch has weight 0 and no words."""

    words: Tensor  # [B, L] tokens, the end token included
    rating: Tensor  # [B]
    weight: Tensor  # [B]


class Dropped(NamedTuple):
    """Marks the rows from which training hides each part of the condition."""

    user: Tensor
    item: Tensor
    keywords: Tensor
    history: Tensor


@dataclasses.dataclass(frozen=True)
class Conditions:
    """Conditions for many rows, with histories as row numbers in `sentences` until a batch needs their tokens."""

    user: Tensor
    item: Tensor
    rating: Tensor  # NaN where none is given
    keywords: Tensor
    history_rows: Tensor
    seed: Tensor
    sentences: Tensor

    def __len__(self) -> int:
        return len(self.user)

    def history_lengths(self) -> np.ndarray:
        return _total(np.append(_lengths(self.sentences), np.int32(0))[self.history_rows])

    def select(self, rows: Tensor) -> "Conditions":
        """Returns the conditions of `rows`, which may have any shape. NO_ROW has no history."""
        history_rows = _namespace(rows).where((rows != NO_ROW)[..., None], self.history_rows[rows], PAD)
        columns = {name: getattr(self, name)[rows] for name in ("user", "item", "rating", "keywords", "seed")}
        return dataclasses.replace(self, **columns, history_rows=history_rows)

    def without(self, dropped: Dropped, plain: "Conditions | None") -> "Conditions":
        """A row that loses its keywords takes its history from `plain`, where it was retrieved without them."""
        where, keywords, history_rows = _namespace(self.user).where, self.keywords, self.history_rows
        if plain is not None:
            keywords = where(dropped.keywords[..., None], plain.keywords, keywords)
            history_rows = where(dropped.keywords[..., None], plain.history_rows, history_rows)
        return dataclasses.replace(
            self,
            user=where(dropped.user, UNKNOWN, self.user),
            item=where(dropped.item, UNKNOWN, self.item),
            keywords=keywords,
            history_rows=where(dropped.history[..., None], PAD, history_rows),
        )

    def as_batch(self, budget: Budget) -> Condition:
        xp = _namespace(self.user)
        tokens = xp.take(self.sentences, self.history_rows, axis=0)
        history = xp.where((self.history_rows != PAD)[..., None], tokens, PAD)
        rating, has_rating = xp.nan_to_num(self.rating), ~xp.isnan(self.rating)
        return Condition(self.user, self.item, rating, has_rating, self.keywords, history, self.seed, budget)

    def take(self, rows: Tensor, budget: Budget) -> Condition:
        return self.select(rows).as_batch(budget)


@dataclasses.dataclass(frozen=True)
class Targets:
    words: Tensor
    rating: Tensor

    def lengths(self) -> np.ndarray:
        return _lengths(self.words)

    def take(self, rows: Tensor) -> Target:
        real = rows != NO_ROW
        words = _namespace(rows).where(real[..., None], self.words[rows], PAD)
        return Target(words, self.rating[rows], real.astype(np.float32))


def _namespace(array: Tensor) -> Any:
    """Returns NumPy for an array on the host, and `jax.numpy` for one within a program."""
    return array.__array_namespace__()


def _total(values: np.ndarray) -> np.ndarray:
    """Sums each row. Rows are short, and `sum` takes several times as long over them."""
    return np.einsum("nl->n", values, dtype=np.int32)


def _lengths(tokens: np.ndarray) -> np.ndarray:
    return _total(tokens != PAD)


def deal(lengths: tuple[np.ndarray, ...], batch_size: int, random: np.random.Generator) -> np.ndarray:
    """Shuffles all rows into [batches, batch_size] so that every batch holds nearly the same number of tokens.

    Rows are ranked by `lengths` (the first decides, the next breaks ties) and cut into `batch_size` strata, and each
    batch draws one row from each. Unlike buckets of equal length, such a batch is a fair sample of the corpus.
    """
    count = len(lengths[0])
    # Sorting one combined key is several times as fast as `np.lexsort`.
    keys = (*lengths, random.permutation(count))
    ranked = np.argsort(np.ravel_multi_index(keys, [int(key.max(initial=0)) + 1 for key in keys]))
    strata = np.append(np.full(-count % batch_size, NO_ROW), ranked).reshape(batch_size, -1)
    # Golden-ratio order spreads short and long rows evenly along the batch, and so over any number of devices.
    places = np.argsort(np.argsort(np.arange(batch_size) * 0.6180339887498949 % 1))
    return random.permuted(strata, axis=1)[places].T


def in_order(count: int, batch_size: int) -> np.ndarray:
    """Returns [batches, batch_size] row numbers in order, with NO_ROW after the last."""
    return np.append(np.arange(count), np.full(-count % batch_size, NO_ROW)).reshape(-1, batch_size)


def tokens_needed(lengths: np.ndarray, batches: np.ndarray, groups: int) -> int:
    """Returns the most tokens that any group of any batch holds, rounded up to a multiple of 16."""
    totals = np.append(lengths, 0)[batches].reshape(len(batches), groups, -1).sum(-1)
    return _rounded(totals.max())


def budget_for(batches: np.ndarray, groups: int, conditions: Conditions, targets: Targets | None) -> Budget:
    words = None if targets is None else tokens_needed(targets.lengths(), batches, groups)
    return Budget(groups, words, tokens_needed(conditions.history_lengths(), batches, groups))

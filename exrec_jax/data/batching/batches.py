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


@dataclasses.dataclass(frozen=True)
class Conditions:
    """Conditions for many rows, with histories as row numbers in `sentences` until a batch needs their tokens."""

    user: np.ndarray
    item: np.ndarray
    rating: np.ndarray  # NaN where none is given
    keywords: np.ndarray
    history_rows: np.ndarray
    seed: np.ndarray
    sentences: np.ndarray

    def __len__(self) -> int:
        return len(self.user)

    def history_lengths(self) -> np.ndarray:
        lengths = np.append((self.sentences != PAD).sum(1, dtype=np.int16), np.int16(0))
        return lengths[self.history_rows].sum(1)

    def take(self, rows: np.ndarray, budget: Budget) -> Condition:
        history_rows = np.where((rows != NO_ROW)[..., None], self.history_rows[rows], PAD)
        return Condition(
            user=self.user[rows],
            item=self.item[rows],
            rating=np.nan_to_num(self.rating[rows]),
            has_rating=~np.isnan(self.rating[rows]),
            keywords=self.keywords[rows],
            history=np.where((history_rows != PAD)[..., None], self.sentences[history_rows], PAD),
            seed=self.seed[rows],
            budget=budget,
        )

    def mixed_with(self, other: "Conditions", use_other: np.ndarray) -> "Conditions":
        """Takes keywords and histories from `other` for the marked rows."""
        return dataclasses.replace(
            self,
            keywords=np.where(use_other[:, None], other.keywords, self.keywords),
            history_rows=np.where(use_other[:, None], other.history_rows, self.history_rows),
        )

    def for_anyone(self, marked: np.ndarray) -> "Conditions":
        """Hides the user, the item and their histories in the marked rows, which is what guidance contrasts with."""
        return dataclasses.replace(
            self,
            user=np.where(marked, UNKNOWN, self.user),
            item=np.where(marked, UNKNOWN, self.item),
            history_rows=np.where(marked[:, None], PAD, self.history_rows),
        )


@dataclasses.dataclass(frozen=True)
class Targets:
    words: np.ndarray
    rating: np.ndarray

    def lengths(self) -> np.ndarray:
        return (self.words != PAD).sum(1)

    def take(self, rows: np.ndarray) -> Target:
        real = rows != NO_ROW
        return Target(np.where(real[..., None], self.words[rows], PAD), self.rating[rows], real.astype(np.float32))


def deal(lengths: tuple[np.ndarray, ...], batch_size: int, random: np.random.Generator) -> np.ndarray:
    """Shuffles all rows into [batches, batch_size] so that every batch holds nearly the same number of tokens.

    Rows are ranked by `lengths` (the first decides, the next breaks ties) and cut into `batch_size` strata, and each
    batch draws one row from each. Unlike buckets of equal length, such a batch is a fair sample of the corpus.
    """
    count = len(lengths[0])
    ranked = np.lexsort((random.permutation(count), *lengths[::-1]))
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

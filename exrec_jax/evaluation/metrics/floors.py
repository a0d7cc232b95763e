"""What can be scored without training: the answers that a model has to beat."""

import collections
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.data.corpus.format import Corpus
from exrec_jax.evaluation.metrics.inputs import Background
from exrec_jax.evaluation.metrics.registry import KEPT_BY_ROW

SENTENCE_FLOORS = ("constant", "random", "consensus")
# "central" needs the sentence encoder, so it answers only the rows on which `entailed` or `fit` is judged.
JUDGED_FLOORS = ("random", "central")
# Only an item's most typical sentences meet each user's, so that a much-reviewed item costs no quadratic time.
_SHORTLIST = 50
_SHRINKAGES = (1.0, 2.0, 5.0, 10.0, 25.0, 100.0)
_BIAS_ROUNDS = 5


def floor_answers(background: Background, users: Sequence[str], items: Sequence[str]) -> list[dict[str, Any]]:
    """Returns for each pair the sentence of each of `SENTENCE_FLOORS`, the `mean` rating and that from `biases`.

    An item without training sentences gets the constant one.
    """
    words = _WordSets(background.words)
    typicality = words.typicality(np.arange(len(background.sentences)))
    constant = int(typicality.argmax())
    draws = np.random.RandomState(0).random_sample(len(items))
    pools = [background.rows_of_item.get(item, (constant,)) for item in items]
    consensus = _consensus(background, words, typicality, users, items)
    mean = pc.mean(background.corpus.splits["train"]["rating"]).as_py()
    biases = _bias_ratings(background.corpus, users, items, background.rating_range).tolist()
    return [
        {
            "constant": background.sentences[constant],
            "random": background.sentences[pool[int(draws[row] * len(pool))]],
            "consensus": background.sentences[consensus.get(row, constant)],
            "mean": mean,
            "biases": biases[row],
        }
        for row, pool in enumerate(pools)
    ]


def floor_rows(
    floor: str, rows: Sequence[Mapping[str, Any]], answers: Sequence[Mapping[str, Any]]
) -> list[dict[str, Any]]:
    """Returns prediction rows with the floor's answers in place of the model's."""
    rating = {"constant": "mean", "biases": "biases"}.get(floor)
    of_the_model = dict.fromkeys(("display", "declined", *KEPT_BY_ROW))
    return [
        {
            **row,
            **of_the_model,
            **answer.get("judged", {}).get(floor, {}),
            "explanation": answer.get(floor, "") if floor in (*SENTENCE_FLOORS, *JUDGED_FLOORS) else "",
            "predicted_rating": answer[rating] if rating else None,
        }
        for row, answer in zip(rows, answers, strict=True)
    ]


def unigram_perplexity(background: Background, references: Sequence[str]) -> float:
    """`text_ppl` of word frequencies with add-one smoothing, over the training words, `<unk>` and the end token."""
    found, ends = background.words.flatten().value_counts().to_pylist(), len(background.words)
    counts = {each["values"]: each["counts"] for each in found if each["values"]}
    total = sum(counts.values()) + ends + len(counts) + 2
    tokens = [counts.get(word, 0) for text in references for word in text.split()] + [ends] * len(references)
    return math.exp(-np.log((np.array(tokens) + 1) / total).mean())


class _WordSets:
    """Sentences as sets of words: a line for each, with its distinct words, numbered from 1, and then zeros."""

    def __init__(self, sentences: pa.ListArray) -> None:
        lengths, encoded = sentences.value_lengths().to_numpy(), sentences.flatten().dictionary_encode()
        numbers = np.arange(1, len(encoded.dictionary) + 1) * (pc.binary_length(encoded.dictionary).to_numpy() > 0)
        places = np.arange(lengths.max())
        words = np.zeros((len(sentences), len(places)), np.int32, order="F")
        words[places < lengths[:, None]] = numbers[encoded.indices.to_numpy()]
        for earlier, later in itertools.combinations(words.T, 2):
            later[later == earlier] = 0
        self._sizes, self._words = np.count_nonzero(words, axis=1), np.zeros(words.shape, np.int32)
        self._words[places < self._sizes[:, None]] = words[words > 0]
        sizes = np.arange(len(places) + 1)
        self._worth_of_a_word = 2 / np.maximum(sizes[:, None] + sizes, 1)
        # Each word's place in one pool. It is all zeros between calls, so that a small pool costs little.
        self._place = np.zeros(words.max() + 1, np.int64)

    def summed_overlap(self, candidates: np.ndarray, pool: np.ndarray) -> np.ndarray:
        """Returns the ROUGE-1 F of each sentence in `candidates`, summed over those in `pool`.

        F = 2|c & p| / (|c| + |p|) is a sum over shared words whose terms depend on the two sizes alone. Counting the
        pool by word and size therefore gives the exact sum without visiting any pair of sentences.
        """
        words, sizes = self._words.take(pool, axis=0), len(self._worth_of_a_word)
        ordered = np.sort(words[words > 0])
        known = np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
        self._place[known] = np.arange(1, len(known) + 1) * sizes
        cells = self._place.take(words) + self._sizes[pool, None]
        counts = np.bincount(cells.ravel(), minlength=(len(known) + 1) * sizes).reshape(-1, sizes)
        counts[0] = 0
        cells = self._place.take(self._words.take(candidates, axis=0)) + self._sizes[candidates, None]
        self._place[known] = 0
        return (counts @ self._worth_of_a_word).take(cells).sum(axis=1)

    def typicality(self, pool: np.ndarray) -> np.ndarray:
        """Returns the mean ROUGE-1 F of each sentence in `pool` with the others."""
        return (self.summed_overlap(pool, pool) - 1) / max(len(pool) - 1, 1)


def _consensus(
    background: Background, words: _WordSets, typicality: np.ndarray, users: Sequence[str], items: Sequence[str]
) -> dict[int, int]:
    """Maps each pair of a known item to the item's sentence that is most like all, the item's and the user's."""
    scores, shortlists = typicality.copy(), {}
    for item in background.rows_of_item.keys() & set(items):
        own = background.rows_of_item[item]
        scores[own] += words.typicality(own)
        shortlists[item] = own[np.argsort(-scores[own], kind="stable")[:_SHORTLIST]]
    shortlists_of_user = collections.defaultdict[str, dict[int, np.ndarray]](dict)
    for pair, (user, item) in enumerate(zip(users, items, strict=True)):
        if item in shortlists:
            shortlists_of_user[user][pair] = shortlists[item]
    chosen = {}
    for user, lists in shortlists_of_user.items():
        candidates = np.concatenate(list(lists.values()))
        totals = scores[candidates]
        if (history := background.rows_of_user.get(user)) is not None:
            totals += words.summed_overlap(candidates, history) / len(history)
        for pair, shortlist in lists.items():
            chosen[pair], totals = int(shortlist[totals[: len(shortlist)].argmax()]), totals[len(shortlist) :]
    return chosen


def _bias_ratings(
    corpus: Corpus, users: Sequence[str], items: Sequence[str], rating_range: tuple[float, float]
) -> np.ndarray:
    """The mean plus a user's and an item's bias, each shrunk towards 0 by the amount that suits validation best."""
    train, validation = corpus.splits["train"], corpus.splits["validation"]
    known = {side: train[side].unique() for side in ("user", "item")}

    def number(rows: pa.Table) -> list[np.ndarray]:
        """An unseen ID gets the number after the last, whose bias stays 0."""
        return [pc.index_in(rows[side], ids).fill_null(len(ids)).to_numpy().astype(int) for side, ids in known.items()]

    user, item = number(train)
    ratings = train["rating"].to_numpy()
    mean = ratings.mean()
    residuals = ratings - mean
    user_counts, item_counts = np.append(np.bincount(user), 0), np.append(np.bincount(item), 0)

    def predict(shrinkage: tuple[float, float], pairs: list[np.ndarray]) -> np.ndarray:
        user_bias = np.zeros(len(user_counts))
        for _ in range(_BIAS_ROUNDS):
            item_sums = np.bincount(item, residuals - user_bias.take(user), len(item_counts))
            item_bias = item_sums / (item_counts + shrinkage[1])
            user_sums = np.bincount(user, residuals - item_bias.take(item), len(user_counts))
            user_bias = user_sums / (user_counts + shrinkage[0])
        return np.clip(mean + user_bias[pairs[0]] + item_bias[pairs[1]], *rating_range)

    held_out, truth = number(validation), validation["rating"].to_numpy()
    best = min(
        itertools.product(_SHRINKAGES, _SHRINKAGES), key=lambda pair: np.sum((predict(pair, held_out) - truth) ** 2)
    )
    return predict(best, number(pa.table({"user": users, "item": items})))

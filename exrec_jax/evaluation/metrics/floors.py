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
from exrec_jax.evaluation.metrics.background import Background

FLOORS = {
    "constant": "Constant sentence",
    "random": "Random item sentence",
    "consensus": "Consensus sentence",
    "central": "Central item sentence",
    "biases": "Rating from biases",
    "unigram": "Unigram model",
    "popularity": "Most liked items",
    "ease": "Plain EASE",
}
RANKING_FLOORS = ("popularity", "ease")
# Not every evaluation has these.
OPTIONAL_FLOORS = ("central", *RANKING_FLOORS)
SENTENCE_FLOORS = ("constant", "random", "consensus")
# "central" needs the sentence encoder, so it answers only the rows on which `entailed` or `fit` is judged.
JUDGED_FLOORS = ("random", "central")
_FACTS_OF_A_ROW = ("user", "item", "reference", "rating", "feature", "history")
# Only an item's most typical sentences meet each user's, so that a much-reviewed item costs no quadratic time.
_SHORTLIST = 50
_SHRINKAGES = (1.0, 2.0, 5.0, 10.0, 25.0, 100.0)
_BIAS_ROUNDS = 5


def floor_answers(background: Background, users: Sequence[str], items: Sequence[str]) -> list[dict[str, Any]]:
    """Returns for each pair the sentence of each of `SENTENCE_FLOORS`, the `mean` rating and that from `biases`.

    An item without training sentences gets the constant one.
    """
    words = _word_sets(background.sentences)
    typicality = (_summed_overlap(words, words) - 1) / max(len(words) - 1, 1)
    constant = int(typicality.argmax())
    draws = np.random.RandomState(0).random_sample(len(items))
    pools = [background.rows_of_item.get(item, [constant]) for item in items]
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
    return [
        {
            **{key: row[key] for key in _FACTS_OF_A_ROW if key in row},
            **answer.get("judged", {}).get(floor, {}),
            "explanation": answer.get(floor, "") if floor in (*SENTENCE_FLOORS, *JUDGED_FLOORS) else "",
            "predicted_rating": answer[rating] if rating else None,
        }
        for row, answer in zip(rows, answers, strict=True)
    ]


def unigram_perplexity(sentences: Sequence[str], references: Sequence[str]) -> float:
    """`text_ppl` of word frequencies with add-one smoothing, over the training words, `<unk>` and the end token."""
    counts = collections.Counter(itertools.chain.from_iterable(map(str.split, sentences)))
    total = counts.total() + len(sentences) + len(counts) + 2
    tokens = [counts[word] for text in references for word in text.split()] + [len(sentences)] * len(references)
    return math.exp(-np.log((np.array(tokens) + 1) / total).mean())


def _word_sets(sentences: Sequence[str]) -> np.ndarray:
    """Returns a line for each sentence: its distinct words, numbered from 1, then zeros."""
    numbers: dict[str, int] = collections.defaultdict(itertools.count(1).__next__)
    words = np.zeros((len(sentences), max(text.count(" ") for text in sentences) + 1), np.int32)
    for line, text in zip(words, sentences, strict=True):
        distinct = [numbers[word] for word in dict.fromkeys(text.split())]
        line[: len(distinct)] = distinct
    return words


def _summed_overlap(candidates: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """Returns each candidate's ROUGE-1 F, summed over the sentences of `pool`.

    F = 2|c & p| / (|c| + |p|) is a sum over shared words whose terms depend on the two sizes alone. Counting the
    pool by word and size therefore gives the exact sum without visiting any pair of sentences.
    """
    sizes = np.arange(pool.shape[1] + 1)
    known = np.union1d(pool, [0])
    cells = np.searchsorted(known, pool) * len(sizes) + np.count_nonzero(pool, axis=1)[:, None]
    counts = np.bincount(cells.ravel(), minlength=len(known) * len(sizes)).reshape(len(known), len(sizes))
    counts[0] = 0
    worth = counts @ (2 / np.maximum(sizes[:, None] + sizes, 1))
    places = np.searchsorted(known, candidates).clip(max=len(known) - 1)
    places[known[places] != candidates] = 0
    return worth[places, np.count_nonzero(candidates, axis=1)[:, None]].sum(axis=1)


def _consensus(
    background: Background, words: np.ndarray, typicality: np.ndarray, users: Sequence[str], items: Sequence[str]
) -> dict[int, int]:
    """Maps each pair of a known item to the item's sentence that is most like all, the item's and the user's."""
    merit, shortlists = typicality.copy(), {}
    for item in background.rows_of_item.keys() & set(items):
        own = np.array(background.rows_of_item[item])
        merit[own] += (_summed_overlap(words[own], words[own]) - 1) / max(len(own) - 1, 1)
        shortlists[item] = own[np.argsort(-merit[own], kind="stable")[:_SHORTLIST]]
    pairs_of_user = collections.defaultdict(list)
    for pair, (user, item) in enumerate(zip(users, items, strict=True)):
        if item in shortlists:
            pairs_of_user[user].append(pair)
    chosen = {}
    for user, pairs in pairs_of_user.items():
        lists = [shortlists[items[pair]] for pair in pairs]
        candidates = np.concatenate(lists)
        totals = merit[candidates]
        if history := background.rows_of_user.get(user):
            totals += _summed_overlap(words[candidates], words[history]) / len(history)
        parts = np.split(totals, np.cumsum([len(shortlist) for shortlist in lists[:-1]], dtype=int))
        for pair, shortlist, part in zip(pairs, lists, parts, strict=True):
            chosen[pair] = int(shortlist[part.argmax()])
    return chosen


def _bias_ratings(
    corpus: Corpus, users: Sequence[str], items: Sequence[str], rating_range: tuple[float, float]
) -> np.ndarray:
    """The mean plus a user's and an item's bias, each shrunk towards 0 by the amount that suits validation best."""
    train, validation = corpus.splits["train"], corpus.splits["validation"]
    known = {side: train[side].unique() for side in ("user", "item")}

    def number(rows: pa.Table) -> list[np.ndarray]:
        """An unseen ID gets the number after the last, whose bias stays 0."""
        return [pc.index_in(rows[side], ids).fill_null(len(ids)).to_numpy() for side, ids in known.items()]

    user, item = number(train)
    ratings = train["rating"].to_numpy()
    mean = ratings.mean()
    user_counts, item_counts = np.append(np.bincount(user), 0), np.append(np.bincount(item), 0)

    def predict(shrinkage: tuple[float, float], pairs: list[np.ndarray]) -> np.ndarray:
        user_bias = np.zeros(len(user_counts))
        for _ in range(_BIAS_ROUNDS):
            item_sums = np.bincount(item, ratings - mean - user_bias[user], len(item_counts))
            item_bias = item_sums / (item_counts + shrinkage[1])
            user_sums = np.bincount(user, ratings - mean - item_bias[item], len(user_counts))
            user_bias = user_sums / (user_counts + shrinkage[0])
        return np.clip(mean + user_bias[pairs[0]] + item_bias[pairs[1]], *rating_range)

    held_out, truth = number(validation), validation["rating"].to_numpy()
    best = min(
        itertools.product(_SHRINKAGES, _SHRINKAGES), key=lambda pair: np.sum((predict(pair, held_out) - truth) ** 2)
    )
    return predict(best, number(pa.table({"user": users, "item": items})))

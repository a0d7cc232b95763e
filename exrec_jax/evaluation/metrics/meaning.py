"""`entailed` and `fit`, row by row: whether an output is true to the item's reviews, and whether it suits the user's.

An empty output is a declined one. Its value is NaN, so a score is the `np.nanmean` of the rows.
"""

import collections
import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from exrec_jax.evaluation.metrics.judges import Embed, Entail, once_for_each_pair
from exrec_jax.text.sentences import split_sentences

PREMISES = 4
THRESHOLD = 0.5
REVIEW_SENTENCES = 6
# These bound the sentences embedded for a much-reviewed item.
_SHORTLIST = 64
_CENTRAL_POOL = 256


def entailed(
    outputs: Sequence[str], items: Sequence[str], sentences: Mapping[str, Sequence[str]], embed: Embed, entail: Entail
) -> np.ndarray:
    """1 where an output follows from one of its item's nearest `sentences`, or from them together, and otherwise 0."""
    claims = list(dict.fromkeys((item, text) for item, text in zip(items, outputs, strict=True) if text.strip()))
    untried = {claim: _premises(nearest) for claim, nearest in _nearest(claims, sentences, embed).items()}
    entail = once_for_each_pair(entail)
    passed: set[tuple[str, str]] = set()
    # Most outputs that pass do so on their first premise, so the others are tried only for the rest.
    while untried := {claim: left for claim, left in untried.items() if left and claim not in passed}:
        probabilities = entail([left.pop(0) for left in untried.values()], [text for _, text in untried])
        passed.update(itertools.compress(untried, probabilities >= THRESHOLD))
    rows = zip(items, outputs, strict=True)
    return np.array([(item, text) in passed if text.strip() else np.nan for item, text in rows], float)


def fit(outputs: Sequence[str], items: Sequence[str], reviews: Sequence[str], embed: Embed) -> np.ndarray:
    """The share of other items' `reviews` that are farther from an output than its own row's; a tie counts a half.

    Nearness is the best cosine with a review's first six sentences. A row with no other item beside it is NaN.
    """
    openings = [split_sentences(review)[:REVIEW_SENTENCES] or [review] for review in reviews]
    answered = [row for row, text in enumerate(outputs) if text.strip()]
    values = np.full(len(outputs), np.nan)
    if not answered:
        return values
    vectors = _Vectors([outputs[row] for row in answered] + [text for each in openings for text in each], embed)
    held_out = vectors.of(text for each in openings for text in each)
    starts, item_of = np.cumsum([0, *map(len, openings[:-1])]), np.unique(items, return_inverse=True)[1]
    for row in answered:
        # Without rounding, the dust of summation would decide between two reviews that share a sentence.
        nearness = np.maximum.reduceat(held_out @ vectors.of([outputs[row]])[0], starts).round(9)
        if len(others := nearness[item_of != item_of[row]]):
            values[row] = (1 + np.sign(nearness[row] - others).mean()) / 2
    return values


def central_sentences(sentences: Mapping[str, Sequence[str]], embed: Embed) -> dict[str, str]:
    """For each item that has any, the sentence with the highest mean cosine with the others, among at most 256."""
    pools = {
        item: [texts[at] for at in np.random.RandomState(0).permutation(len(texts))[:_CENTRAL_POOL]]
        for item, texts in sentences.items()
        if texts
    }
    vectors = _Vectors((text for pool in pools.values() for text in pool), embed)
    central = {}
    for item, pool in pools.items():
        own = vectors.of(pool)
        central[item] = pool[int((own @ own.mean(0)).argmax())]
    return central


class _Vectors:
    """Embeds each distinct text once, all in one call."""

    def __init__(self, texts: Iterable[str], embed: Embed) -> None:
        self._rows = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        self._vectors = embed(list(self._rows)) if self._rows else np.empty((0, 0))

    def of(self, texts: Iterable[str]) -> np.ndarray:
        return self._vectors[[self._rows[text] for text in texts]].astype(float)


def _premises(nearest: Sequence[str]) -> list[str]:
    together = " ".join(text + "." * text[-1].isalnum() for text in nearest)
    return [*nearest, together] if len(nearest) > 1 else list(nearest)


def _nearest(
    claims: Sequence[tuple[str, str]], sentences: Mapping[str, Sequence[str]], embed: Embed
) -> dict[tuple[str, str], list[str]]:
    """For each item and output, the item's nearest sentences by cosine, the nearest first."""
    outputs_of = collections.defaultdict(list)
    for item, text in claims:
        if sentences.get(item):
            outputs_of[item].append(text)
    shortlists = {
        (item, text): shortlist
        for item, texts in outputs_of.items()
        for text, shortlist in zip(texts, _shortlists(texts, list(dict.fromkeys(sentences[item]))), strict=True)
    }
    vectors = _Vectors((text for claim, shortlist in shortlists.items() for text in (claim[1], *shortlist)), embed)
    nearest = {}
    for claim, shortlist in shortlists.items():
        cosines = vectors.of(shortlist) @ vectors.of([claim[1]])[0]
        nearest[claim] = [shortlist[at] for at in np.argsort(-cosines, kind="stable")[:PREMISES]]
    return nearest


def _shortlists(outputs: Sequence[str], sentences: Sequence[str]) -> list[list[str]]:
    """For each output, the sentences that share the most rare words with it, for their length."""
    words = [set(re.findall(r"\w+", text.lower())) for text in (*sentences, *outputs)]
    holders = collections.defaultdict(list)
    for number, own in enumerate(words[: len(sentences)]):
        for word in own:
            holders[word].append(number)
    norms = np.sqrt([max(len(own), 1) for own in words[: len(sentences)]])
    shortlists = []
    for own in words[len(sentences) :]:
        shared = np.zeros(len(sentences))
        for word in sorted(own & holders.keys()):
            shared[holders[word]] += math.log(1 + len(sentences) / len(holders[word]))
        shortlists.append([sentences[at] for at in np.argsort(-shared / norms, kind="stable")[:_SHORTLIST]])
    return shortlists

"""`entailed` and `fit`: whether an output is true to the item's reviews, and whether it suits the user's.

Pretrained models judge a sample of the rows. An empty output is a declined one, and its value is NaN.
"""

import collections
import dataclasses
import functools
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.data.corpus.format import Corpus
from exrec_jax.evaluation.metrics.bootstrap import mean_of_known
from exrec_jax.evaluation.metrics.inputs import Context, Embed, Measurement, Predictions, from_corpus
from exrec_jax.system.errors import Unavailable
from exrec_jax.text.sentences import split_sentences

Entail = Callable[[Sequence[str], Sequence[str]], np.ndarray]  # A probability for each premise and hypothesis.

# The judges are fixed, so that any two tables compare, and are other models than those that choose and check answers.
ENTAILMENT_JUDGE = "cross-encoder/nli-deberta-v3-small"
FIT_JUDGE = "sentence-transformers/all-mpnet-base-v2"
MOST_ROWS = 600
PREMISES = 4
THRESHOLD = 0.5
REVIEW_SENTENCES = 6
# These bound the sentences embedded for a much-reviewed item.
_SHORTLIST = 64
_CENTRAL_POOL = 256


@dataclasses.dataclass(frozen=True)
class Judges:
    """The models come from outside, since this package has no JAX. One that cannot be had raises `InputError`."""

    embed_for_relevance: Embed
    embed_for_search: Embed  # Finds an item's nearest and most central sentences.
    embed_for_fit: Embed
    entail: Entail


def judge_entailed(predictions: Predictions, context: Context) -> Measurement:
    return from_corpus(context.sample).entailed(predictions)


def judge_fit(predictions: Predictions, context: Context) -> Measurement:
    return from_corpus(context.sample).fit(predictions)


class JudgedSample:
    """The rows that are judged, with the reviews that they are judged against.

    The draw depends on the number of rows alone, so all systems that answer a split are judged on the same rows.
    """

    def __init__(self, predictions: Predictions, corpus: Corpus, judges: Judges) -> None:
        self._corpus, self._judges, self._size = corpus, judges, len(predictions.references)
        self._rows = np.sort(np.random.RandomState(0).permutation(self._size)[:MOST_ROWS])
        self._entail = _once_for_each_pair(judges.entail)
        self._references = self._take(predictions.references)
        self._items = self._take(predictions.items) if predictions.items else []
        self._users = self._take(predictions.users) if predictions.users else [None] * len(self._rows)

    def entailed(self, predictions: Predictions) -> Measurement:
        outputs = self._outputs(predictions)
        if not self._sentences:
            raise Unavailable("none of the rows' items is in the corpus's training split; check that it is theirs")
        values = entailed(outputs, self._items, self._sentences, self._judges.embed_for_search, self._entail)
        return self._measurement(values, ENTAILMENT_JUDGE)

    def fit(self, predictions: Predictions) -> Measurement:
        outputs = self._outputs(predictions)
        if len(set(self._items)) < 2:
            raise Unavailable("needs rows of two items or more")
        reviews = [found or text for found, text in zip(self._held_out, self._references, strict=True)]
        values = fit(outputs, self._items, reviews, self._judges.embed_for_fit)
        return self._measurement(values, FIT_JUDGE, self._held_out.count(None))

    def central_sentences(self) -> list[str]:
        """The floor's answer for each of all the rows: empty outside the sample, and for an item without reviews."""
        central = central_sentences(self._sentences, self._judges.embed_for_search)
        answers = [""] * self._size
        for row, item in zip(self._rows, self._items, strict=True):
            answers[row] = central.get(item, "")
        return answers

    def _outputs(self, predictions: Predictions) -> list[str]:
        outputs = self._take(predictions.displays or predictions.explanations)
        if not self._items:
            raise Unavailable("needs an item in every row")
        if not any(map(str.strip, outputs)):
            raise Unavailable("every sampled row was declined, so there is nothing to judge")
        return outputs

    def _measurement(self, values: np.ndarray, judge: str, lacking: int = 0) -> Measurement:
        against = "the corpus's sentences" if self._corpus.whole is None else "whole reviews"
        if self._corpus.whole is not None and lacking:
            against += f" (the reference, in {lacking:,} rows whose user has no held-out review of the item)"
        signature = f"judged by {judge} against {against}, on the answered rows of a sample of {len(values):,}"
        by_row = np.full(self._size, np.nan)
        by_row[self._rows] = values
        record = {"judge": judge, "sample": len(values), "rows": int(np.isfinite(values).sum())}
        return Measurement(mean_of_known(by_row).value, signature, record, by_row)

    def _take(self, column: Sequence[str]) -> list[str]:
        return [column[row] for row in self._rows]

    @functools.cached_property
    def _sentences(self) -> dict[str, list[str]]:
        sentences: dict[str, list[str]] = collections.defaultdict(list)
        for _, item, text in self._reviews(pc.field("split") == "train"):
            sentences[item] += split_sentences(text)
        return {item: texts for item, texts in sentences.items() if texts}

    @functools.cached_property
    def _held_out(self) -> list[str | None]:
        """Of several reviews by a row's user of its item, the one that holds most of the reference's words."""
        written: dict[tuple[str | None, str], list[str]] = collections.defaultdict(list)
        for user, item, text in self._reviews(pc.field("split") != "train"):
            written[user, item].append(text)
        return [
            max(written[user, item], key=functools.partial(_shared_words, reference), default=None)
            for user, item, reference in zip(self._users, self._items, self._references, strict=True)
        ]

    def _reviews(self, condition: pc.Expression) -> Iterator[tuple[str, str, str]]:
        wanted = condition & (pc.field("text") != "") & pc.field("item").isin(pa.array(set(self._items), pa.string()))
        for part in self._corpus.review_parts():
            yield from zip(*part.filter(wanted).select(["user", "item", "text"]).to_pydict().values(), strict=True)


def _shared_words(first: str, second: str) -> int:
    return len(set(re.findall(r"\w+", first.lower())).intersection(re.findall(r"\w+", second.lower())))


def entailed(
    outputs: Sequence[str], items: Sequence[str], sentences: Mapping[str, Sequence[str]], embed: Embed, entail: Entail
) -> np.ndarray:
    """1 where an output follows from one of its item's nearest `sentences`, or from them together, and otherwise 0."""
    claims = list(dict.fromkeys((item, text) for item, text in zip(items, outputs, strict=True) if text.strip()))
    untried = {claim: _premises(nearest) for claim, nearest in _nearest(claims, sentences, embed).items()}
    entail = _once_for_each_pair(entail)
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
    vectors = Embeddings([outputs[row] for row in answered] + [text for each in openings for text in each], embed)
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
    vectors = Embeddings((text for pool in pools.values() for text in pool), embed)
    central = {}
    for item, pool in pools.items():
        own = vectors.of(pool)
        central[item] = pool[int((own @ own.mean(0)).argmax())]
    return central


class Embeddings:
    """Embeds each distinct text once, all in one call."""

    def __init__(self, texts: Iterable[str], embed: Embed) -> None:
        self._rows = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        self._vectors = embed(list(self._rows)) if self._rows else np.empty((0, 0))

    def of(self, texts: Iterable[str]) -> np.ndarray:
        return self._vectors[[self._rows[text] for text in texts]].astype(float)


def _once_for_each_pair(entail: Entail) -> Entail:
    known: dict[tuple[str, str], float] = {}

    def remembering(premises: Sequence[str], hypotheses: Sequence[str]) -> np.ndarray:
        pairs = list(zip(premises, hypotheses, strict=True))
        if new := [pair for pair in dict.fromkeys(pairs) if pair not in known]:
            known.update(zip(new, entail(*zip(*new, strict=True)), strict=True))
        return np.array([known[pair] for pair in pairs])

    return remembering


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
    vectors = Embeddings((text for claim, shortlist in shortlists.items() for text in (claim[1], *shortlist)), embed)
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

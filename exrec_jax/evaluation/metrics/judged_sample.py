"""The rows on which `entailed` and `fit` are judged, with the reviews that they are judged against."""

import collections
import functools
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.data.corpus.format import Corpus
from exrec_jax.evaluation.metrics import meaning
from exrec_jax.evaluation.metrics.judges import ENTAILMENT_JUDGE, FIT_JUDGE, Judges, once_for_each_pair
from exrec_jax.evaluation.metrics.predictions import Predictions
from exrec_jax.system.errors import InputError, Unavailable
from exrec_jax.text.sentences import split_sentences

MOST_ROWS = 600
JUDGE_OF = {"entailed": ENTAILMENT_JUDGE, "fit": FIT_JUDGE}


class JudgedSample:
    """The draw depends on the number of rows alone, so all systems that answer a split are judged on the same rows."""

    def __init__(self, predictions: Predictions, corpus: Corpus, judges: Judges) -> None:
        self._corpus, self._judges, self._size = corpus, judges, len(predictions.references)
        self._rows = np.sort(np.random.RandomState(0).permutation(self._size)[:MOST_ROWS])
        self._entail = once_for_each_pair(judges.entail)
        self._references = self._take(predictions.references)
        self._items = self._take(predictions.items) if predictions.items else []
        self._users = self._take(predictions.users) if predictions.users else [None] * len(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def judge(self, metric: str, outputs: Sequence[str]) -> np.ndarray:
        """Returns a value for each of all the rows: NaN outside the sample, and where the answer was declined."""
        texts, judges, values = self._take(outputs), self._judges, np.full(self._size, np.nan)
        if not self._items:
            raise Unavailable("needs an item in every row")
        if not any(map(str.strip, texts)):
            raise Unavailable("every sampled row was declined, so there is nothing to judge")
        if metric == "fit" and len(set(self._items)) < 2:
            raise Unavailable("needs rows of two items or more")
        if metric == "entailed" and not self._sentences:
            raise Unavailable("none of the rows' items is in the corpus's training split; check that it is theirs")
        try:
            if metric == "entailed":
                search = judges.embed_for_search
                values[self._rows] = meaning.entailed(texts, self._items, self._sentences, search, self._entail)
            else:
                reviews = [found or text for found, text in zip(self._held_out, self._references, strict=True)]
                values[self._rows] = meaning.fit(texts, self._items, reviews, judges.embed_for_fit)
        except InputError as error:
            raise Unavailable(str(error)) from error
        return values

    def central_sentences(self) -> list[str]:
        """The floor's answer for each of all the rows: empty outside the sample, and for an item without reviews."""
        try:
            central = meaning.central_sentences(self._sentences, self._judges.embed_for_search)
        except InputError as error:
            raise Unavailable(str(error)) from error
        answers = [""] * self._size
        for row, item in zip(self._rows, self._items, strict=True):
            answers[row] = central.get(item, "")
        return answers

    def signature(self, metric: str) -> str:
        against = "the corpus's sentences" if self._corpus.whole is None else "whole reviews"
        if metric == "fit" and self._corpus.whole is not None and (lacking := self._held_out.count(None)):
            against += f" (the reference, in {lacking:,} rows whose user has no held-out review of the item)"
        return f"judged by {JUDGE_OF[metric]} against {against}, on the answered rows of a sample of {len(self):,}"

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

"""Answers in a network's own words, which nothing has held against the reviews."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from exrec_jax.data.batching.history import UNKNOWN
from exrec_jax.data.batching.requests import Request
from exrec_jax.recommender.answers import Explanation, Source
from exrec_jax.system.errors import InputError
from exrec_jax.text.cleaning import as_sentence, tokenise
from exrec_jax.text.words import cut
from exrec_jax.training.conditions import ConditionBuilder
from exrec_jax.training.generator import BATCH_SIZES, Generator
from exrec_jax.training.trained import Trained

# The notes on what a network cannot read.
IGNORED = _NO_RATING, _NO_KEYWORDS, _UNKNOWN_KEYWORD = (
    "This model is not told a rating, so it ignores one. small_grounded follows it.",
    "This model was trained without keywords, so it ignores them. small_grounded follows them.",
    "A keyword that the model does not know is left out.",
)


class Generated:
    """`bulk` is for scoring: batches are large, keywords are as the corpus spells them, and no evidence is sought."""

    chooser = None  # It has no claims to choose among.

    def __init__(self, trained: Trained, bulk: bool) -> None:
        self._config, self._assets, self._bulk = trained.config, trained.assets, bulk
        self._history = trained.assets.history
        self._builder, self._generator = ConditionBuilder(trained.config, trained.assets), Generator(trained, bulk)
        self.users, self.items = self._history.users.ids, self._history.items.ids

    def answer(self, requests: Sequence[Request], references: pa.ChunkedArray | None = None) -> list[Explanation]:
        """Only a run with persona.query='oracle' reads `references`."""
        adjusted, notes = zip(*map(self._adjusted, requests), strict=True)
        texts, ratings = self._generator.generate(self._builder.build(adjusted, references=references))
        predictions = [None] * len(requests) if ratings is None else ratings.tolist()
        answers = list(map(self._explanation, adjusted, notes, texts, predictions))
        return answers if self._bulk else list(map(self._with_evidence, adjusted, answers))

    def draft(self, requests: Sequence[Request], sources: Sequence[Sequence[str]] | None) -> list[list[str]]:
        """Returns the network's sentences for each request, the likeliest first. `sources` are planned histories."""
        # In use there are no words to add.
        planned = None if sources is None else [["", *texts] for texts in sources]
        conditions = self._builder.build((self._adjusted(each)[0] for each in requests), sources=planned)
        return self._generator.candidates(conditions)

    def answer_in_list(self, requests: Sequence[Request]) -> list[Explanation]:
        """Whatever a network says of an item that it never saw is invented, so a recommendation leaves it out."""
        return [
            dataclasses.replace(answer, text="", display="", declined="no_reviews") if answer.new_item else answer
            for answer in self.answer(requests)
        ]

    def predict_rating(self, user: str, items: Sequence[str]) -> np.ndarray:
        return self._generator.predict_rating(self._builder.build(Request(user, item) for item in items))

    def praised_for(self, keywords: tuple[str, ...], least_backers: int) -> Mapping[str, float]:
        raise InputError(
            "This run has no index of what reviewers praise. For keywords or min_backers, train small_grounded."
        )

    def warm_up(self) -> None:
        """Compiles every batch size, and fills every lazy table, that a request could need."""
        plain = Request(self.users[0], self.items[0])
        if self._config.planned:
            for size in BATCH_SIZES:
                self.draft([plain] * size, [()] * size)
            return
        word = self._history.values("text", np.arange(1))[0].split()[:1]
        self.answer([dataclasses.replace(plain, keywords=tuple(word))])
        for size in BATCH_SIZES:
            self.answer([plain] * size)
            if self._config.model.predicts_rating:
                self.predict_rating(plain.user, [plain.item] * size)

    def _adjusted(self, request: Request) -> tuple[Request, list[str]]:
        """Returns the request as the network can read it, and notes on what it cannot."""
        if self._bulk:
            return request, []
        notes, spelt = [], self._history.features.__contains__
        if request.rating is not None and not self._config.model.reads_rating:
            notes.append(_NO_RATING)
        words = [word for keyword in request.keywords for word in ([keyword] if spelt(keyword) else tokenise(keyword))]
        known = tuple(word for word in words if spelt(word) or self._assets.tokenizer.knows(word))
        if words and not self._config.follows_keywords:
            notes.append(_NO_KEYWORDS)
        elif len(known) < len(words):
            notes.append(_UNKNOWN_KEYWORD)
        return dataclasses.replace(request, keywords=known), notes

    @functools.cached_property
    def _quotes(self) -> frozenset[tuple[int, str]]:
        """Each training sentence, cut as answers are, with the number of its item."""
        texts = (cut(text, self._config.data.max_words) for text in self._history.table["text"].to_pylist())
        return frozenset(zip(self._history.items.of_row.tolist(), texts, strict=True))

    def _explanation(self, request: Request, notes: list[str], text: str, predicted: float | None) -> Explanation:
        user, item = self._history.users.number(request.user), self._history.items.number(request.item)
        if item == UNKNOWN:
            notes = [*notes, "The model saw no review of this item, so nothing backs a sentence."]
        return Explanation(
            text=text,
            display=as_sentence(text),
            rating=request.rating if request.rating is not None and self._config.model.reads_rating else predicted,
            predicted_rating=predicted,
            evidence=[],
            quote=(item, text) in self._quotes,
            new_user=user == UNKNOWN,
            new_item=item == UNKNOWN,
            cold_start=UNKNOWN in (user, item),
            notes=notes,
            checked=False,
        )

    def _with_evidence(self, request: Request, answer: Explanation) -> Explanation:
        """Only the reader can tell which sentences agree, so the evidence is at most the one that the text quotes."""
        history, length = self._history, len(answer.text.split())
        rows = history.items.rows(history.items.number(request.item))
        rows = rows[history.users.of_row[rows] != history.users.number(request.user)]
        pairs = zip(history.values("text", rows), history.ratings[rows].tolist(), strict=True)
        quoted = sorted(
            (pair for pair in pairs if length and cut(pair[0], length) == answer.text), key=lambda pair: len(pair[0])
        )[:1]
        sources = [Source(None, None, rating) for _, rating in quoted]
        return dataclasses.replace(answer, evidence=[text for text, _ in quoted], sources=sources)

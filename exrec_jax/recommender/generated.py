"""Answers in a network's own words, unchecked, with whatever training sentences back them."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from exrec_jax.data.batching.history import UNKNOWN
from exrec_jax.data.batching.requests import Request
from exrec_jax.recommender.answers import Explanation
from exrec_jax.recommender.evidence import count_views, find_evidence, is_quote
from exrec_jax.text.cleaning import as_sentence, tokenise
from exrec_jax.text.features import FeatureSet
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
    """With `bulk`, batches have the config's evaluation size, and keywords are taken as the corpus spells them."""

    def __init__(self, trained: Trained, bulk: bool) -> None:
        self._config, self._assets, self._bulk = trained.config, trained.assets, bulk
        self._history = trained.assets.history
        self._features = FeatureSet(self._history.features)
        self._builder, self._generator = ConditionBuilder(trained.config, trained.assets), Generator(trained, bulk)
        self.users, self.items = self._history.users.ids, self._history.items.ids

    def answer(self, requests: Sequence[Request], references: pa.ChunkedArray | None = None) -> list[Explanation]:
        """Only a run with persona.query='oracle' reads `references`."""
        adjusted = [(request, []) if self._bulk else self._adjusted(request) for request in requests]
        conditions = self._builder.build((request for request, _ in adjusted), references=references)
        texts, ratings = self._generator.generate(conditions)
        predictions = [None] * len(requests) if ratings is None else ratings.tolist()
        return list(map(self._explanation, *zip(*adjusted, strict=True), texts, predictions))

    def answer_offers(self, requests: Sequence[Request]) -> list[Explanation]:
        """Whatever a network says of an item that it never saw is invented, so a recommendation leaves it out."""
        return [
            dataclasses.replace(answer, text="", display="", aspect=None, declined="no_reviews")
            if answer.new_item
            else answer
            for answer in self.answer(requests)
        ]

    def predict_rating(self, user: str, items: Sequence[str]) -> np.ndarray:
        return self._generator.predict_rating(self._builder.build(Request(user, item) for item in items))

    def warm_up(self) -> None:
        """Compiles every batch size, and fills every lazy table, that a request could need."""
        plain = Request(self.users[0], self.items[0])
        word = self._history.values("text", np.arange(1))[0].split()[:1]
        self.answer([dataclasses.replace(plain, keywords=tuple(word))])
        for size in BATCH_SIZES:
            self.answer([plain] * size)
            if self._config.model.predicts_rating:
                self.predict_rating(plain.user, [plain.item] * size)

    def _adjusted(self, request: Request) -> tuple[Request, list[str]]:
        """Returns the request as the network can read it, and notes on what it cannot."""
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

    def _explanation(self, request: Request, notes: list[str], text: str, predicted: float | None) -> Explanation:
        history = self._history
        user, item = history.users.number(request.user), history.items.number(request.item)
        rows = history.items.rows(item)
        sentences, authors = history.values("text", rows), history.users.of_row[rows].tolist()
        others = [sentence for sentence, author in zip(sentences, authors, strict=True) if author != user]
        aspect, backers, disputers = count_views(text, sentences, authors, self._features)
        if item == UNKNOWN:
            notes = [*notes, "The model saw no review of this item, so nothing backs a sentence."]
        return Explanation(
            text=text,
            display=as_sentence(text),
            rating=request.rating if request.rating is not None and self._config.model.reads_rating else predicted,
            predicted_rating=predicted,
            evidence=find_evidence(text, others, self._features, request.keywords),
            quote=is_quote(text, sentences, self._config.data.max_words),
            aspect=aspect,
            backers=backers,
            disputers=disputers,
            new_user=user == UNKNOWN,
            new_item=item == UNKNOWN,
            cold_start=UNKNOWN in (user, item),
            notes=notes,
        )

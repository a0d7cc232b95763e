"""Answers in a network's own words, unchecked, with whatever training sentences back them."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from exrec_jax.data.batching.history import UNKNOWN
from exrec_jax.data.batching.requests import Request
from exrec_jax.recommender.answers import Explanation
from exrec_jax.system.errors import InputError
from exrec_jax.text.cleaning import as_sentence, tokenise
from exrec_jax.text.features import FeatureSet, holds
from exrec_jax.text.sentiment import polarity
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
MAX_EVIDENCE = 3
_MOST_JUDGED = 20
# A text that names no feature is backed by sentences with which it has this share of words in common.
_ALIKE = 0.4
_CONTRAST = re.compile(r" (?:but|although|though|yet|while) ")


class Generated:
    """`bulk` is for scoring: batches are large, keywords are as the corpus spells them, and no evidence is sought."""

    chooser = None  # It has no claims to choose among.

    def __init__(self, trained: Trained, bulk: bool) -> None:
        self._config, self._assets, self._bulk = trained.config, trained.assets, bulk
        self._history = trained.assets.history
        self._features = FeatureSet(self._history.features)
        self._builder, self._generator = ConditionBuilder(trained.config, trained.assets), Generator(trained, bulk)
        self.users, self.items = self._history.users.ids, self._history.items.ids

    def answer(self, requests: Sequence[Request], references: pa.ChunkedArray | None = None) -> list[Explanation]:
        """Only a run with persona.query='oracle' reads `references`."""
        adjusted, notes = zip(*map(self._adjusted, requests), strict=True)
        texts, ratings = self._generator.generate(self._builder.build(adjusted, references=references))
        predictions = [None] * len(requests) if ratings is None else ratings.tolist()
        answers = list(map(self._explanation, adjusted, notes, texts, predictions))
        return answers if self._bulk else list(map(self._with_evidence, adjusted, answers))

    def write(self, requests: Sequence[Request]) -> list[str]:
        """Returns the network's sentences alone."""
        return self._generator.generate(self._builder.build(self._adjusted(each)[0] for each in requests))[0]

    def answer_in_list(self, requests: Sequence[Request]) -> list[Explanation]:
        """Whatever a network says of an item that it never saw is invented, so a recommendation leaves it out."""
        return [
            dataclasses.replace(answer, text="", display="", aspect=None, declined="no_reviews")
            if answer.new_item
            else answer
            for answer in self.answer(requests)
        ]

    def predict_rating(self, user: str, items: Sequence[str]) -> np.ndarray:
        return self._generator.predict_rating(self._builder.build(Request(user, item) for item in items))

    def praised_for(self, keywords: tuple[str, ...]) -> frozenset[str]:
        raise InputError("This run has no index of what reviewers praise. For keywords, train small_grounded.")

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
        )

    def _with_evidence(self, request: Request, answer: Explanation) -> Explanation:
        history = self._history
        user, rows = history.users.number(request.user), history.items.rows(history.items.number(request.item))
        sentences, authors = history.values("text", rows), history.users.of_row[rows].tolist()
        others = [sentence for sentence, author in zip(sentences, authors, strict=True) if author != user]
        aspect, backers, disputers = count_views(answer.text, sentences, authors, self._features)
        evidence = find_evidence(answer.text, others, self._features, request.keywords)
        return dataclasses.replace(answer, evidence=evidence, aspect=aspect, backers=backers, disputers=disputers)


def find_evidence(text: str, sentences: Sequence[str], features: FeatureSet, keywords: Sequence[str] = ()) -> list[str]:
    """Returns the sentence that the text quotes, then those of an item's `sentences` that take its view of a feature.

    The two sides of a "but" take different views, so each is backed in turn. Nothing backs a text that follows a
    keyword which no reviewer of the item used.
    """
    if any(holds(text, word) and not any(holds(sentence, word) for sentence in sentences) for word in keywords):
        return []
    quoted = [sentence for sentence in sentences if text and cut(sentence, len(text.split())) == text]
    backing = [_backing(part, sentences, features) for part in _CONTRAST.split(text)]
    in_turn = filter(None, itertools.chain(*itertools.zip_longest(*backing)))
    return list(dict.fromkeys([*sorted(quoted, key=len)[:1], *in_turn]))[:MAX_EVIDENCE]


def _backing(text: str, sentences: Sequence[str], features: FeatureSet) -> list[str]:
    """Sentences that add a feature not yet backed come first; then those that share most opinions, then most words."""
    words, wanted, view = set(text.split()), features.named_in(text), polarity(text)
    opinions = set(filter(polarity, words))

    def likeness(sentence: str) -> tuple[int, float]:
        own = set(sentence.split())
        return len(own & opinions), len(own & words) / max(len(own | words), 1)

    def backed_by(sentence: str) -> frozenset[str]:
        clauses = (clause for clause in _CONTRAST.split(sentence) if view == 0 or polarity(clause) * view > 0)
        return wanted & frozenset().union(*map(features.named_in, clauses))

    if not wanted:
        return [s for s in sorted(sentences, key=likeness, reverse=True)[:MAX_EVIDENCE] if likeness(s)[1] >= _ALIKE]
    naming = [sentence for sentence in dict.fromkeys(sentences) if wanted & features.named_in(sentence)]
    ranked = sorted(naming, key=likeness, reverse=True)[:_MOST_JUDGED]
    agreeing = {sentence: backed for sentence in ranked if (backed := backed_by(sentence))}
    evidence: list[str] = []
    lacking = set(wanted)
    while agreeing and len(evidence) < MAX_EVIDENCE:
        best = next((sentence for sentence, backed in agreeing.items() if backed & lacking), next(iter(agreeing)))
        lacking -= agreeing.pop(best)
        evidence.append(best)
    return evidence


def count_views(
    text: str, sentences: Sequence[str], authors: Sequence[int], features: FeatureSet
) -> tuple[str | None, int, int]:
    """Returns the first feature that the text names, and how many authors take its view of that and the opposite."""
    aspect, view = min(features.named_in(text), key=text.find, default=None), polarity(text)
    if aspect is None:
        return None, 0, 0
    naming = [
        (sentence, author) for sentence, author in zip(sentences, authors, strict=True) if holds(sentence, aspect)
    ]
    agreement = [(polarity(sentence) * view, author) for sentence, author in naming]
    backers, disputers = ({author for sign, author in agreement if sign * side > 0} for side in (1, -1))
    return aspect, len(backers), len(disputers - backers)

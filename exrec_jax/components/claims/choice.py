"""Chooses, for one request, the claim to make, the sentence to make it in, and the caveat."""

import collections
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import special

from exrec_jax.components.claims.claims import SAFETY, WHOLE, Claims, numbered
from exrec_jax.components.claims.indexing import ALIKE, SEVERAL, sides_of
from exrec_jax.components.claims.keywords import KeywordFinder
from exrec_jax.components.claims.meaning import centred, words_in
from exrec_jax.components.claims.merit import Usage
from exrec_jax.components.claims.reading import FIT
from exrec_jax.components.claims.stance import COMPLAINT, LIKED, PRAISE, is_plain, level_of
from exrec_jax.components.claims.topics import Shop
from exrec_jax.data.groups import places_in_groups

MAX_EVIDENCE = 3
# A user's taste chooses among this many of the best sentences, none further than this below the best in score.
_SHORTLIST, _REACH, _MOST_OF_A_TOPIC = 40, 3.5, 8
# In units of score: the weight of a sentence's likeness to the user's own, and of their interest in its topic.
_TASTE, _INTEREST = 20.0, 3.0
# The weight of the share of the user's reviews that have its words.
_FAMILIAR = 80.0
# What a stance gains from a rating that leans its way, a claim from having been worded by the writer, a sentence from
# its cosine with the keywords, and a complaint from being the weightiest.
_LEANING, _WRITTEN, _RELEVANT, _WEIGHTY = 2.0, 1.0, 5.0, 1.0
# A fair caveat weighs as much as two contented reviewers whom as many answer, and this much more for each review.
_LEAST_WEIGHT, _WEIGHT_OF_A_REVIEW = 0.5, 0.025
# The least `reason` of praise that is shown unasked, for want of better.
_LAST_RESORT = 0.38
# From this `reason` a sentence says something particular.
_PARTICULAR = 0.62
# The chance that a claim's true share of backers is below its clarity.
_DOUBT = 0.1
_MOST_OWN, _MOST_FELLOWS = 200, 100


class ClaimQuery(NamedTuple):
    """What to find a claim for. `level` is the rating, from 0 to 1, and decides between `stances`.

    No sentence among `avoid` is the reason or the caveat, though a warning of a danger is always given.
    """

    user: str
    item: str
    stances: tuple[int, ...]
    level: float
    keywords: tuple[str, ...] = ()
    language: str | None = None
    avoid: frozenset[str] = frozenset()
    least_backers: int = 0


class Reason(NamedTuple):
    """`evidence` holds rows of the index's sentences."""

    sentence: str
    evidence: list[int]
    aspect: str
    stance: int
    backers: int
    disputers: int
    user_evidence: str | None = None

    @property
    def clarity(self) -> float:
        return float(clarity_of(self.backers, self.disputers))


class Caveat(NamedTuple):
    """`unquoted` is the number who report a danger, if neither the answer nor `sentence` tells of it."""

    sentence: str | None
    backers: int
    unquoted: int


class Subject(NamedTuple):
    """Rows of the opinions on what was asked, with each one's stance on that and its cosine with it.

    With an `aspect`, what was asked is no topic, and `counts` has the number of reviewers of each stance.
    """

    rows: np.ndarray
    stances: np.ndarray
    cosines: np.ndarray
    quotable: np.ndarray
    aspect: str | None = None
    counts: dict[int, int] = {}  # noqa: RUF012


class Silence(NamedTuple):
    """Why there is no reason: how many reviewers `hold` such an opinion, and how many `oppose` it."""

    hold: int
    oppose: int
    contradicted: bool


class _Taste(NamedTuple):
    vector: np.ndarray
    interests: dict[int, float]
    rows: np.ndarray
    words: dict[str, float]


def clarity_of(backers: Any, disputers: Any) -> Any:
    """The share of backers that their numbers make likely, from 0 to 1: 9 against 1 is clearer than 1 against 0."""
    return special.betaincinv(backers + 1, disputers + 1, _DOUBT)


class ClaimChooser:
    """Changes nothing, so threads may share it. `embed` must give the reader's vectors."""

    def __init__(
        self, claims: Claims, shop: Shop | None, scale: tuple[float, float], embed: Callable[[list[str]], np.ndarray]
    ) -> None:
        self._claims, self._sentence, self._finder = claims, claims.sentence_of, KeywordFinder(claims, shop, embed)
        self._centre = shop.centre if shop else np.empty(0, np.float32)
        opinions, sentences = claims.opinions, claims.sentences
        self._stance, self._score, self._weight, self._reviewer, self._backers, self._disputers, self._shared_by = (
            opinions[name].to_numpy()
            for name in ("stance", "score", "weight", "reviewer", "backers", "disputers", "shared_by")
        )
        self._counted, self._quotable, self._contradicted, self._danger = (
            opinions[name].to_numpy() for name in ("counted", "quotable", "contradicted", "danger")
        )
        self._written, self._texts = opinions["written"].is_valid().to_numpy(), sentences["text"].combine_chunks()
        self._reads, self._levels = (
            sentences["reason"].to_numpy()[self._sentence],
            level_of(sentences["rating"].to_numpy(), scale),
        )
        praise, complaint = (sentences[name].to_numpy()[self._sentence] for name in ("praise", "complaint"))
        self._plain = is_plain(self._stance, praise, complaint)
        self._scale, self._usage = scale, Usage(sentences["terms"])
        self._topic, self._topic_numbers = numbered(opinions["topic"])
        self._topic_names = list(self._topic_numbers)
        (self._author, self._user_numbers), (self._language, self._language_numbers) = (
            numbered(sentences[name].take(self._sentence)) for name in ("user", "language")
        )
        self._taste, self._subject = (
            functools.lru_cache(1024)(self._taste_of),
            functools.lru_cache(256)(self._subject_of),
        )
        self.praised_for = functools.lru_cache(64)(self._praised_for)

    def choose(self, query: ClaimQuery, may_quote: bool = True) -> Reason | None:
        """Returns the best of the other reviewers' claims that meets the query."""
        subject = self._subject(query.item, query.keywords)
        rows, stances = subject.rows, subject.stances
        eligible = self._usable(subject, query) & (may_quote | self._written[rows])
        if query.avoid:
            eligible[eligible] = ~self._avoided(rows[eligible], query)
        if query.keywords and len(query.stances) > 1 and (subject.aspect or not self._contradicted[rows].any()):
            # Whoever asks about one thing should hear what most reviewers think of it, unless that is out of date.
            eligible &= np.greater_equal(*self._counts(subject))
        # Silence is better than poor praise. Complaints are scarcer, and keywords were asked for.
        if not query.keywords:
            reads, plain = self._reads[rows], eligible & self._plain[rows]
            tiers = (
                plain & ((reads >= _PARTICULAR) | self._written[rows]),
                plain & (reads >= FIT),
                eligible & (reads >= FIT),
            )
            eligible = next(filter(np.any, tiers), eligible & ((stances == COMPLAINT) | (reads >= _LAST_RESORT)))
        if not eligible.any():
            return None
        score = self._score[rows] + _LEANING * (query.level - 0.5) * stances + _WRITTEN * self._written[rows]
        weights = self._weight[rows] * (stances == COMPLAINT)
        score += _RELEVANT * subject.cosines + _WEIGHTY * weights / max(weights.max(), 1)
        places = np.flatnonzero(eligible & (score >= score[eligible].max() - _REACH))
        places = places[np.argsort(-score[places], kind="stable")]
        places = places[places_in_groups(self._topic[rows[places]]) < _MOST_OF_A_TOPIC][:_SHORTLIST]
        place, own = (
            (places[0], None) if query.keywords else self._for_user(query.user, rows[places], score[places], places)
        )
        reason = self._reason(subject, place, query, own)
        return reason if may_quote or reason.sentence != self.text(reason.evidence[0]) else None

    def silence(self, query: ClaimQuery) -> Silence:
        subject = self._subject(query.item, query.keywords)
        wanted = np.isin(subject.stances, query.stances)
        if subject.aspect:
            hold = sum(subject.counts.get(stance, 0) for stance in query.stances)
            oppose = sum(subject.counts.values()) - hold
        else:
            counted = self._counted[subject.rows]
            hold, oppose = (len(np.unique(self._reviewer[subject.rows[counted & side]])) for side in (wanted, ~wanted))
        good = wanted & self._presentable(subject, query) & (self._reads[subject.rows] >= FIT)
        return Silence(hold, oppose, bool((good & ~self._usable(subject, query)).any()))

    def caveat(self, query: ClaimQuery, shown: Sequence[int] = ()) -> Caveat:
        """The weightiest complaint that several reviewers make, in a sentence that is not among those `shown`."""
        rows = self.rows_of(query.item)
        rows = rows[(self._stance[rows] == COMPLAINT) & (self._shared_by[rows] >= SEVERAL)]
        least = _LEAST_WEIGHT + _WEIGHT_OF_A_REVIEW * self._claims.facts.get(query.item, {}).get("reviews", 0)
        rows = rows[self._danger[rows] | (self._weight[rows] >= least)]
        warnings = rows[self._danger[rows]]
        unquoted = 0 if np.isin(shown, self._sentence[warnings]).any() else int(self._backers[warnings].max(initial=0))
        rows = rows[self._quotable[rows] & self._showable(rows, query)]
        said = {self.text(sentence) for sentence in shown}
        # A lone report of a danger counts under safety, and is no warning.
        fair = (
            (self._topic[rows] != self._topic_numbers.get(SAFETY, -1)) & self._plain[rows] & (self._reads[rows] >= FIT)
        )
        # What only those remark on who like the item as much as anyone is too often mere description.
        usual = level_of(self._claims.facts.get(query.item, {}).get("rating") or np.nan, self._scale)
        minded = self._levels[self._sentence[rows]] < max(LIKED, usual)
        kept = self._danger[rows] | (fair & np.isin(self._topic[rows], self._topic[rows[fair & minded]]))
        if query.avoid:
            kept &= self._danger[rows] | ~self._avoided(rows, query)
        rows, minded, danger = rows[kept], minded[kept], self._danger[rows[kept]]
        order = np.lexsort((self._reads[rows] < FIT, ~minded, -self._weight[rows] * ~danger, ~danger))
        row = next((row for row in rows[order] if self.text(self._sentence[row]) not in said), None)
        if row is None:
            return Caveat(None, 0, unquoted)
        return Caveat(self.text(self._sentence[row]), int(self._shared_by[row]), 0 if self._danger[row] else unquoted)

    def backing(self, query: ClaimQuery, topic: str, stance: int, terms: str, most: int) -> Reason | None:
        """Returns a claim with the sentences that might back a model's, those that share most of its `terms` first."""
        subject = self._subject(query.item, query.keywords)
        fitting = self._usable(subject, query) & (subject.stances == stance)
        places = np.flatnonzero(fitting & (self._topic[subject.rows] == self._topic_numbers.get(topic, -1)))[
            :_MOST_FELLOWS
        ]
        if not len(places) or not self.meets(terms, query):
            return None
        sentences = self._sentence[subject.rows[places]]
        shared = [
            len(set(terms.split()) & set(own.split()))
            for own in self._claims.sentences["terms"].take(sentences).to_pylist()
        ]
        ranked = self._distinct(subject.rows[places[np.argsort(np.negative(shared), kind="stable")]], most)
        return self._claim(subject, places[0], "", ranked)

    def meets(self, terms: str, query: ClaimQuery) -> bool:
        """Whether a model's sentence holds the query's keywords."""
        return not query.keywords or all(word.search(terms) for word in self._finder.understand(query.keywords).words)

    def has_quotes(self, item: str) -> bool:
        return bool(self._quotable[self._claims.opinions_of(item)].any())

    def text(self, sentence: int) -> str:
        return self._texts[sentence].as_py()

    def rows_of(self, item: str) -> np.ndarray:
        rows = self._claims.opinions_of(item)
        return np.arange(rows.start, rows.stop)

    def _showable(self, rows: np.ndarray, query: ClaimQuery) -> np.ndarray:
        """In the shopper's language, and never their own words as another's opinion."""
        language = self._language_numbers.get(self._claims.language_for(query.item, query.language) or "", -1)
        user = self._user_numbers.get(query.user, -1) if query.user else -1
        return (self._author[rows] != user) & (self._language[rows] == language)

    def _avoided(self, rows: np.ndarray, query: ClaimQuery) -> np.ndarray:
        avoid, written = pa.array(query.avoid, pa.string()), self._claims.opinions["written"].take(rows)
        return pc.or_(pc.is_in(self._texts.take(self._sentence[rows]), avoid), pc.is_in(written, avoid)).to_numpy()

    def _presentable(self, subject: Subject, query: ClaimQuery) -> np.ndarray:
        return subject.quotable & self._showable(subject.rows, query)

    def _usable(self, subject: Subject, query: ClaimQuery) -> np.ndarray:
        stances = subject.stances
        usable = self._presentable(subject, query)
        usable &= (stances == query.stances[0]) | (stances == query.stances[-1])
        if query.least_backers:
            usable &= self._counts(subject)[0] >= query.least_backers
        if subject.aspect:
            return usable & ((stances == COMPLAINT) | (subject.counts[PRAISE] >= subject.counts[COMPLAINT]))
        return usable & ~self._contradicted[subject.rows]

    def _counts(self, subject: Subject) -> tuple[np.ndarray, np.ndarray]:
        if not subject.aspect:
            return self._backers[subject.rows], self._disputers[subject.rows]
        praise, complaints, praises = subject.counts[PRAISE], subject.counts[COMPLAINT], subject.stances == PRAISE
        return np.where(praises, praise, complaints), np.where(praises, complaints, praise)

    def _subject_of(self, item: str, keywords: tuple[str, ...]) -> Subject:
        rows, sentences = self.rows_of(item), self._claims.sentences_of(item)
        if not keywords or not len(rows):
            return Subject(rows, self._stance[rows], np.zeros(len(rows)), self._quotable[rows])
        asked = self._finder.understand(keywords)
        about, cosines = (
            each[self._sentence[rows] - sentences.start] for each in self._finder.relevance(asked, sentences)
        )
        if (named := self._topic[rows] == self._topic_numbers.get(asked.topic, -1)).any():  # type: ignore[arg-type]
            rows = rows[named]
            return Subject(rows, self._stance[rows], cosines[named], self._quotable[rows])
        return self._on_keywords(keywords, rows[about], cosines[about])

    def _on_keywords(self, keywords: tuple[str, ...], rows: np.ndarray, cosines: np.ndarray) -> Subject:
        """Counts reviewers on what is no topic, as a topic's are counted."""
        asked = self._finder.understand(keywords)
        held: dict[int, set[int]] = collections.defaultdict(set)
        for sentence, stance in zip(self._sentence[rows].tolist(), self._stance[rows].tolist(), strict=True):
            held[sentence].add(stance)
        details = self._claims.sentences.select(["terms", "aspects"]).take(np.array(list(held), np.int64)).to_pylist()
        stance_of = {
            number: self._finder.stance_in(asked, row, held[number]) for number, row in zip(held, details, strict=True)
        }
        kept = self._stance[rows] == [stance_of[sentence] for sentence in self._sentence[rows].tolist()]
        firsts = np.flatnonzero(kept)[np.sort(np.unique(self._sentence[rows[kept]], return_index=True)[1])]
        rows, stances = rows[firsts], self._stance[rows[firsts]]
        reviewers = self._reviewer[rows].tolist()
        sides = sides_of(zip(reviewers, stances.tolist(), self._levels[self._sentence[rows]].tolist(), strict=True))
        quotable = self._quotable[rows] & (stances == [sides[reviewer] for reviewer in reviewers])
        return Subject(rows, stances, cosines[firsts], quotable, asked.text, collections.Counter(sides.values()))

    def _praised_for(self, keywords: tuple[str, ...], least_backers: int = 0) -> Mapping[str, float]:
        """The items that more reviewers praise than fault for this, each with the clarity of that praise.

        Without keywords, they are the items with any praise that could be quoted, and the clarity is of the clearest.
        """
        praise, items = (self._stance == PRAISE) & ~self._contradicted, self._claims.opinions["item"]
        if not keywords or not praise.any():
            rows = np.flatnonzero(
                praise & self._quotable & (self._reads >= _LAST_RESORT) & (self._backers >= least_backers)
            )
            claims = self._claims.opinions.select(["item", "backers", "disputers"]).take(rows)
            item, *counts = claims.group_by(claims.column_names, use_threads=False).aggregate([]).columns
            clarity = clarity_of(*(count.to_numpy() for count in counts))
            order = np.argsort(clarity)
            return dict(zip(item.take(order).to_pylist(), clarity[order].tolist(), strict=True))
        asked = self._finder.understand(keywords)
        about = self._finder.relevance(asked, slice(None))[0][self._sentence]
        about |= self._topic == self._topic_numbers.get(asked.topic, -1)  # type: ignore[arg-type]
        praised = {}
        for item in pc.unique(items.filter(about & praise)).to_pylist():
            subject = self._subject_of(item, keywords)
            backers, disputers = self._counts(subject)
            upheld = np.flatnonzero(praise[subject.rows] & (backers > disputers) & (backers >= least_backers))
            if len(upheld):
                praised[item] = float(clarity_of(backers[upheld[0]], disputers[upheld[0]]))
        return praised

    def _vectors(self, rows: Any) -> np.ndarray:
        return centred(self._claims.vectors[self._sentence[rows]], self._centre)

    def _taste_of(self, user: str) -> _Taste:
        """An interest is near 1 for a topic that the user has judged often, and as often as any."""
        rows = self._claims.opinions_by(user)
        rows = rows[:: 1 + len(rows) // _MOST_OWN]
        named = self._counted[rows] & (self._topic[rows] != self._topic_numbers.get(WHOLE, -1))
        topics, times = np.unique(self._topic[rows[named]], return_counts=True)
        interests = times / times.max(initial=1) * times / (times + 3)
        distinct = rows[np.unique(self._sentence[rows], return_index=True)[1]]
        vector = self._vectors(distinct).sum(0) / (len(distinct) + 3)
        items = self._claims.opinions["item"].take(distinct).to_pylist()
        used = {(item, word) for item, own in zip(items, self._words(distinct), strict=True) for word in own}
        reviews, counts = len(set(items)), collections.Counter(word for _, word in used)
        words = {word: count / (reviews + 3) for word, count in counts.items()}
        return _Taste(vector, dict(zip(topics.tolist(), interests.tolist(), strict=True)), rows, words)

    def _words(self, rows: np.ndarray) -> list[set[str]]:
        terms = self._claims.sentences["terms"].take(self._sentence[rows]).to_pylist()
        return [set(words_in(own)) for own in terms]

    def _for_user(self, user: str, rows: np.ndarray, score: np.ndarray, places: np.ndarray) -> tuple[int, str | None]:
        """Returns the place of the best for this user and, if anyone else would get another, their own words on it."""
        taste = self._taste(user)
        if not len(taste.rows):
            return places[0], None
        vectors, interests = (
            self._vectors(rows),
            [taste.interests.get(topic, 0) for topic in self._topic[rows].tolist()],
        )
        familiar = [self._usage.familiarity(own, taste.words) for own in self._words(rows)]
        personal = _TASTE * vectors @ taste.vector + _INTEREST * np.array(interests) + _FAMILIAR * np.array(familiar)
        best = int(np.argmax(score + personal))
        own = taste.rows[(self._topic[taste.rows] == self._topic[rows[best]]) & (self._reads[taste.rows] > 0)]
        if best == 0 or not interests[best] or not len(own):
            return places[best], None
        return places[best], self.text(
            self._sentence[own[np.argmax(self._vectors(own) @ vectors[best] + self._reads[own] / 2)]]
        )

    def _reason(self, subject: Subject, place: int, query: ClaimQuery, own: str | None) -> Reason:
        rows, row = subject.rows, subject.rows[place]
        claim = subject.stances == subject.stances[place]
        claim &= True if subject.aspect else self._topic[rows] == self._topic[row]
        showable = self._showable(rows, query)
        written = self._claims.opinions["written"][row].as_py()
        backing = claim & self._written[rows] & (self._topic[rows] == self._topic[row])
        # The writer spoke of the topic and not of other keywords, and may have rested on the user's own words.
        if written and not subject.aspect and showable[backing].all():
            return self._claim(subject, place, written, self._distinct(rows[backing], MAX_EVIDENCE), own)
        fellows = rows[claim & showable & subject.quotable & (self._reads[rows] >= FIT)][:_MOST_FELLOWS]
        if len(self._centre):
            cosines = self._vectors(fellows) @ self._vectors(row)
            least = ALIKE if self._topic_names[self._topic[row]] == WHOLE and not subject.aspect else 0
            fellows = fellows[cosines >= least][np.argsort(-cosines[cosines >= least], kind="stable")]
        evidence = self._distinct([row, *fellows], MAX_EVIDENCE)
        return self._claim(subject, place, self.text(evidence[0]), evidence, own)

    def _claim(
        self, subject: Subject, place: int, sentence: str, evidence: list[int], own: str | None = None
    ) -> Reason:
        one = subject._replace(rows=subject.rows[[place]], stances=subject.stances[[place]])
        aspect = subject.aspect or self._topic_names[self._topic[one.rows[0]]]
        backers, disputers = (int(counts[0]) for counts in self._counts(one))
        return Reason(sentence, evidence, aspect, int(one.stances[0]), backers, disputers, own)

    def _distinct(self, rows: Any, most: int) -> list[int]:
        """The sentences of the first rows that differ in both reviewer and words."""
        found: list[int] = []
        seen: set[str | int] = set()
        for row in rows:
            marks: set[str | int] = {int(self._reviewer[row]), self.text(self._sentence[row])}
            if seen.isdisjoint(marks):
                found.append(int(self._sentence[row]))
                seen |= marks
            if len(found) == most:
                break
        return found

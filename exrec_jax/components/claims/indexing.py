"""Groups each item's sentences into claims, counts who holds each, and rates every sentence as a reason."""

import collections
import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.components.claims.claims import INTERESTS, NO_ASPECT, QUOTES, Claims, spans
from exrec_jax.components.claims.fluency import slips
from exrec_jax.components.claims.keywords import searchable
from exrec_jax.components.claims.stance import COMPLAINT, DISLIKED, LIKED, PRAISE, judge_stances, level_of
from exrec_jax.text.cleaning import tokenise
from exrec_jax.text.opinions import ASPECT_OF, stem

Embed = Callable[[Sequence[str]], np.ndarray]
# Where a lexicon finds opinions, a sentence without one is worth a vector only if it is spotless, or nearly so
# in a review that dislikes the item: complaints are scarce, and often plain facts.
_WORST_PENALTY, _NEUTRAL, _NEUTRAL_IN_DISLIKE = 2.2, 1.9, 1.3
# Of each stance, for each item. The cleanest are kept, which bounds the cost of a bestseller and of a request.
_MOST_SENTENCES = 200
_MOST_ASPECTS = 3
# A sentence's score: what it gains for naming what it judges, for each particular word, for being typical of this
# item and not of all, and for its claim's backing; and what it loses for a word that no one else uses.
_EXPLICIT, _PARTICULAR, _BACKED, _DISPUTED, _OUT_OF_VOCABULARY = 0.6, 0.5, 0.5, 1.5, 1.5
# A complaint that is typical of the item is often one about the products that it replaced.
_TYPICAL = {PRAISE: 11.0, COMPLAINT: 2.0}
# There is usually other praise to choose from, so its faults weigh more.
_FAULTY = {PRAISE: 1.6, COMPLAINT: 1.0}
# A word in this share of all sentences, such as "price", is half as particular.
_STOCK_SHARE = 0.02
# The most that penalties and doubt may come to, for a sentence that is shown and for a plain one.
_MOST_FAULTS, _MOST_FAULTS_OF_PLAIN = {PRAISE: 2.0, COMPLAINT: 1.6}, 0.85


def index_claims(
    reviews: pa.Table, annotations: pa.Table, scale: tuple[float, float], titles: Mapping[str, str], embed: Embed
) -> Claims:
    """`annotations` has a row for each review, from `read_reviews`."""
    texts = reviews["text"]
    reviews = pa.table({name: reviews[name] for name in ("user", "item", "rating")} | _columns(annotations))
    reviews = reviews.take(pc.sort_indices(reviews["item"])).combine_chunks()
    levels = level_of(reviews["rating"].to_numpy(), scale)
    sentences = _cleanest(reviews, levels)
    vectors = embed(sentences["text"].to_pylist())
    review_of = sentences["review"].to_numpy()
    stances, doubts = judge_stances(sentences, levels[review_of], vectors)
    usage, everyone = _Usage.of(reviews, sentences), vectors.sum(0, dtype=np.float32) / max(len(vectors), 1)
    quotes, interests = [QUOTES.empty_table()], collections.Counter[tuple[str, str]]()
    penalties = sentences["penalty"].to_numpy() + slips(sentences["text"], texts)
    columns = {"stance": stances, "doubt": doubts, "penalty": penalties, "vector": np.arange(len(sentences))}
    sentences, reviews = pa.table(_columns(sentences) | columns), reviews.drop_columns("sentences")
    for name, rows in spans(reviews["item"]).items():
        own = slice(*np.searchsorted(review_of, (rows.start, rows.stop)).tolist())
        item = _Item(reviews[rows].to_pylist(), titles.get(name, ""), usage)
        for sentence, typicality in zip(sentences[own].to_pylist(), _typicality(vectors[own], everyone), strict=True):
            if sentence["stance"]:
                item.add(sentence | {"review": sentence["review"] - rows.start}, typicality)
        quotes.append(pa.Table.from_pylist(item.quotes(), QUOTES))
        interests.update(item.interests())
    written_about = pa.Table.from_pylist(
        [{"user": user, "topic": topic, "reviews": count} for (user, topic), count in sorted(interests.items())],
        INTERESTS,
    )
    return Claims(pa.concat_tables(quotes), written_about, sentences["text"], vectors)


def _columns(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    return dict(zip(table.column_names, table.columns, strict=True))


def _cleanest(reviews: pa.Table, levels: np.ndarray) -> pa.Table:
    """The sentences worth a vector, in the order of their reviews, each with its review's row."""
    nested = reviews["sentences"].combine_chunks()
    sentences = pa.Table.from_struct_array(nested.flatten()).append_column("review", pc.list_parent_indices(nested))
    praise, blame, penalty, review = (sentences[name].to_numpy() for name in ("praise", "blame", "penalty", "review"))
    groups = 2 * pc.dictionary_encode(reviews["item"].combine_chunks()).indices.to_numpy()[review] + (blame > 0)
    if (praise + blame).any():
        penalty = penalty + np.where(levels[review] <= DISLIKED, _NEUTRAL_IN_DISLIKE, _NEUTRAL) * (praise + blame == 0)
    one_sided = (praise == 0) | (blame == 0) | (levels[review] < LIKED) | sentences["announces"].to_numpy()
    usable = np.flatnonzero((penalty <= _WORST_PENALTY) & one_sided)
    order = usable[np.lexsort((penalty[usable], groups[usable]))]
    ranks = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return sentences.take(np.sort(order[ranks < _MOST_SENTENCES]))


def _typicality(vectors: np.ndarray, everyone: np.ndarray) -> np.ndarray:
    """How much nearer each of an item's sentences lies to its other sentences than to all items' sentences."""
    vectors = vectors.astype(np.float32)
    others = (vectors.sum(0) - vectors + everyone) / max(len(vectors), 1)
    return (vectors * (others - everyone)).sum(1)


def _counts(lists: pa.ChunkedArray) -> dict[str, int]:
    counts = pc.value_counts(pc.list_flatten(lists))
    return dict(zip(counts.field("values").to_pylist(), counts.field("counts").to_pylist(), strict=True))


def _used_by(fewest: float, lists: pa.ChunkedArray, users: pa.ChunkedArray) -> list[str]:
    """The words of more than `fewest` reviewers, which leaves out one reviewer's catchword."""
    rows = pc.list_parent_indices(lists)
    authors = pc.if_else(pc.equal(users.take(rows), ""), rows.cast(pa.string()), users.take(rows))
    uses = pa.table({"word": pc.list_flatten(lists), "user": authors})
    counts = uses.group_by("word").aggregate([("user", "count_distinct")])
    return counts["word"].filter(pc.greater(counts["user_count_distinct"], fewest)).to_pylist()


@dataclasses.dataclass(frozen=True)
class _Usage:
    """What all reviews tell of words.

    `names` are what items are called, such as "game", and so are no aspects. `judged` are what reviewers often judge.
    """

    names: frozenset[str]
    judged: frozenset[str]
    lexicon: bool
    familiar: frozenset[str]
    stock: frozenset[str]
    common: frozenset[str]

    @classmethod
    def of(cls, reviews: pa.Table, sentences: pa.Table) -> "_Usage":
        named, used = _counts(reviews["names"]), _counts(sentences["content"])
        names = (word for word, count in named.items() if count > max(2, 0.4 * used.get(word, 0)))
        familiar = _used_by(4 + len(reviews) / 2000, reviews["out_of_vocabulary"], reviews["user"])
        lexicon = pc.any(pc.not_equal(sentences["praise"], sentences["blame"])).as_py()
        # Without a lexicon, only its frequency tells a function word.
        common = () if lexicon else (word for word, count in used.items() if count > 20 + 0.04 * len(sentences))
        votes = collections.Counter(_counts(reviews["praised"])) + collections.Counter(_counts(reviews["faulted"]))
        judged = frozenset(stem(word) for word, count in votes.items() if count > max(1, 0.2 * used.get(word, 0)))
        stock = frozenset(word for word, count in used.items() if count > 20 + _STOCK_SHARE * len(sentences))
        return cls(frozenset(map(stem, names)), judged, bool(lexicon), frozenset(familiar), stock, frozenset(common))


class _Item:
    """One item's claims. A topic is the stem of an aspect, and an anonymous review is a reviewer by itself."""

    def __init__(self, reviews: list[dict[str, Any]], title: str, usage: _Usage) -> None:
        self._reviews, self._usage, self._title = reviews, usage, frozenset(tokenise(title))
        named = collections.Counter(stem(word) for review in reviews for word in set(review["names"]))
        own_names = {name for name, count in named.items() if count >= 1 + len(reviews) // 25}
        self._names = (usage.names | own_names | set(map(stem, self._title))) - set(map(stem, ASPECT_OF.values()))
        self._out_of_vocabulary = collections.Counter(
            word for review in reviews for word in set(review["out_of_vocabulary"])
        )
        self._votes: dict[str, collections.Counter[str | int]] = collections.defaultdict(collections.Counter)
        self._spellings: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        self._sentences: list[dict[str, Any]] = []
        for number, review in enumerate(reviews):
            for stance, aspects in ((PRAISE, review["praised"]), (COMPLAINT, review["faulted"])):
                for aspect in self._particular(aspects):
                    self._vote(number, aspect, stance)

    def _particular(self, words: list[str]) -> list[str]:
        return [word for word in words if stem(word) not in self._names and word not in self._usage.common]

    def _vote(self, review: int, aspect: str, stance: int) -> None:
        self._votes[stem(aspect)][self._reviews[review]["user"] or review] += stance
        self._spellings[stem(aspect)][aspect] += 1

    def add(self, sentence: dict[str, Any], typicality: float) -> None:
        content, aspects = self._particular(sentence["content"]), self._particular(sentence["aspects"])
        known = self._usage.familiar, self._title
        out_of_vocabulary = [
            word
            for word in sentence["out_of_vocabulary"]
            if self._out_of_vocabulary[word] < 2 and all(word not in k for k in known)
        ]
        # A capitalised word that no one else uses may be a person's name.
        if not content or any(word not in sentence["text"] for word in out_of_vocabulary):
            return
        stance, faults = (
            sentence["stance"],
            sentence["penalty"] + sentence["doubt"] + _OUT_OF_VOCABULARY * len(out_of_vocabulary),
        )
        if faults > _MOST_FAULTS[stance]:
            return
        particular = min(sum(0.5 if word in self._usage.stock else 1 for word in content), 4)
        gains = _EXPLICIT * bool(aspects) + _PARTICULAR * particular + _TYPICAL[stance] * typicality
        score = gains - _FAULTY[stance] * faults
        plain = (bool(aspects) or not self._usage.lexicon) and faults <= _MOST_FAULTS_OF_PLAIN
        self._sentences.append(sentence | {"score": score, "plain": plain, "aspects": aspects, "content": content})

    def quotes(self) -> list[dict[str, Any]]:
        """A row for each sentence and each of its aspects."""
        shared = collections.Counter(stem(word) for sentence in self._sentences for word in sentence["content"])
        for sentence in self._sentences:
            if not sentence["aspects"]:
                # It is taken to be about whichever of its words the other reviewers judge or use most.
                best = max(
                    filter(self._may_be_aspect, (ASPECT_OF.get(word, word) for word in sentence["content"])),
                    key=lambda word: (len(self._votes.get(stem(word), ())), min(shared[stem(word)], 3)),
                    default=NO_ASPECT,
                )
                sentence["aspects"] = [best]
                if best and sentence["doubt"] <= _MOST_FAULTS_OF_PLAIN:
                    self._vote(sentence["review"], best, sentence["stance"])
        rows = [
            self._row(sentence, aspect)
            for sentence in self._sentences
            for aspect in sentence["aspects"][:_MOST_ASPECTS]
        ]
        return sorted(rows, key=lambda row: -row["score"])

    def _may_be_aspect(self, word: str) -> bool:
        return not self._usage.lexicon or stem(word) in self._usage.judged or stem(word) in self._votes

    def _row(self, sentence: dict[str, Any], aspect: str) -> dict[str, Any]:
        topic, review = stem(aspect), self._reviews[sentence["review"]]
        author = review["user"] or sentence["review"]
        views = [vote * sentence["stance"] for reviewer, vote in self._votes[topic].items() if reviewer != author]
        backers, disputers = 1 + sum(view > 0 for view in views), sum(view < 0 for view in views)
        standing = _BACKED * math.log(backers) - _DISPUTED * disputers / (backers + disputers)
        # A lone, doubtful remark on something that no one else judges is often no remark on the item.
        standing -= (sentence["doubt"] + _EXPLICIT * (not aspect)) * (not views)
        return {
            **sentence,
            "item": review["item"],
            "user": review["user"],
            "topic": topic,
            "aspect": max(self._spellings[topic].items(), key=lambda entry: entry[1], default=(aspect,))[0],
            "backers": backers,
            "disputers": disputers,
            "score": sentence["score"] + standing,
            "terms": searchable(sentence["text"]),
        }

    def interests(self) -> Iterator[tuple[str, str]]:
        return ((user, topic) for topic, votes in self._votes.items() for user in votes if isinstance(user, str))

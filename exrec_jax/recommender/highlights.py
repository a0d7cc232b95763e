"""An item's topics with their two counts, and the opinions behind the counts."""

import datetime
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.components.claims.claims import WHOLE, numbered
from exrec_jax.components.claims.index import ReviewIndex
from exrec_jax.components.claims.indexing import SEVERAL
from exrec_jax.components.claims.reading import FIT
from exrec_jax.components.claims.stance import COMPLAINT, PRAISE
from exrec_jax.recommender.answers import Highlights, Mention, Mentions, Quote, Source, Topic

STANCES: dict[int, Literal["praise", "complaint"]] = {PRAISE: "praise", COMPLAINT: "complaint"}
_MOST_TOPICS, _MOST_QUOTES, _MOST_CONSIDERED = 20, 3, 12
# With fewer topics than this that several reviewers judge, those of a single reviewer are listed too.
_ENOUGH_TOPICS = 6
_EARLIER_RELEASE = (
    "An earlier release read these reviews, so they have no sources, and only those that it could quote are listed "
    "and counted in `reviews`. `exrec update RUN --out NEW` reads them afresh."
)


def _cited(sentences: pa.Table, rows: Sequence[int] | np.ndarray) -> list[dict[str, Any]]:
    """The text of each, with the fields of a `Source`."""
    found = sentences.select(["review", "time", "rating", "text"]).take(np.asarray(rows, np.int64)).to_pylist()
    for row in found:
        time = row.pop("time")
        row["date"] = (
            datetime.datetime.fromtimestamp(time, datetime.UTC).date().isoformat() if math.isfinite(time) else None
        )
        row["rating"] = row["rating"] if math.isfinite(row["rating"]) else None
    return found


def sources_of(sentences: pa.Table, rows: Sequence[int]) -> list[Source]:
    return [Source(row["review"], row["date"], row["rating"]) for row in _cited(sentences, rows)]


def highlights_of(index: ReviewIndex, item: str, language: str | None) -> Highlights:
    claims = index.claims
    if item not in claims.facts:
        return Highlights(item, None, 0, None, [], ["This item has no review."])
    facts, rows = claims.facts[item], claims.opinions_of(item)
    opinions, sentences = claims.opinions[rows], claims.sentence_of[rows]
    counts, dangers = _counts(opinions), set(opinions["topic"].filter(opinions["danger"]).to_pylist())
    ranked = sorted(counts, key=lambda topic: (topic not in dangers, -sum(counts[topic]), topic))
    shared = sum(sum(counts[topic]) >= SEVERAL for topic in ranked)
    own = claims.sentences.select(["language", "reason"]).take(sentences)
    quotable = pc.and_(opinions["quotable"], pc.equal(own["language"], claims.language_for(item, language))).to_numpy()
    # Poor sentences come last, and a warning's own before the rest.
    order = np.lexsort((own["reason"].to_numpy() < FIT, ~opinions["danger"].to_numpy(), ~quotable))[: quotable.sum()]
    (topic_of, numbers), reviewers = numbered(opinions["topic"]), opinions["reviewer"].to_numpy()
    claim_of = ((topic_of + 1) * opinions["stance"].to_numpy())[order]
    leading = ranked[: min(max(shared, _ENOUGH_TOPICS), _MOST_TOPICS)]
    best = {
        (topic, stance): order[claim_of == (numbers[topic] + 1) * stance][:_MOST_CONSIDERED].tolist()
        for topic in leading
        for stance in STANCES
    }
    places = [place for own_places in best.values() for place in own_places]
    cited = dict(zip(places, _cited(claims.sentences, sentences[places]), strict=True))

    def quotes(topic: str, stance: int) -> list[Quote]:
        by_reviewer = {reviewers[place]: place for place in reversed(best[topic, stance])}
        firsts: dict[str, Quote] = {}
        for place in sorted(by_reviewer.values(), key=best[topic, stance].index):
            firsts.setdefault(cited[place]["text"], Quote(**cited[place]))
        return list(firsts.values())[:_MOST_QUOTES]

    topics = [
        Topic(name, *counts[name], name in dangers, quotes(name, PRAISE), quotes(name, COMPLAINT)) for name in leading
    ]
    return Highlights(item, None, facts["reviews"], facts["rating"], topics, [] if index.shop else [_EARLIER_RELEASE])


def _counts(opinions: pa.Table) -> dict[str, tuple[int, int]]:
    """How many reviewers praise each topic, and how many fault it."""
    claims = opinions.group_by(["topic", "stance", "backers", "disputers"], use_threads=False).aggregate([])
    return {
        row["topic"]: (row["backers"], row["disputers"])[:: row["stance"]]
        for row in claims.to_pylist()
        if row["topic"] != WHOLE
    }


def mentions_of(
    index: ReviewIndex, item: str, topic: str | None, stance: str | None, offset: int, limit: int | None
) -> Mentions:
    claims, rows = index.claims, index.claims.opinions_of(item)
    opinions = claims.opinions[rows]
    wanted = opinions["counted"].to_numpy()
    if topic is not None:
        wanted = wanted & pc.equal(pc.utf8_lower(opinions["topic"]), pc.utf8_lower(topic)).to_numpy()
    if stance is not None:
        wanted = wanted & (opinions["stance"].to_numpy() == (PRAISE if stance == "praise" else COMPLAINT))
    places = np.flatnonzero(wanted)
    times = claims.sentences["time"].take(claims.sentence_of[rows][places]).to_numpy()
    page = places[np.argsort(-times, kind="stable")][offset:][:limit]
    listed, cited = (
        opinions.select(["topic", "stance"]).take(page).to_pylist(),
        _cited(claims.sentences, claims.sentence_of[rows][page]),
    )
    found = (
        Mention(topic=row["topic"] or None, stance=STANCES[row["stance"]], **source)
        for row, source in zip(listed, cited, strict=True)
    )
    return Mentions(found, len(places))

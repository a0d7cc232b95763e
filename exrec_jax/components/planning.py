"""The rows on which a network with persona.query=planned trains: to say a thing, given how others said it."""

import collections
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.components.claims.checking import added_words, is_testimony
from exrec_jax.components.claims.index import reader_for
from exrec_jax.components.claims.indexing import number_reviewers
from exrec_jax.components.claims.meaning import centred, folded, mean_of
from exrec_jax.components.claims.reading import FIT, SharedReader, key_of, read_reviews, style_of
from exrec_jax.components.claims.stance import stances_of
from exrec_jax.components.component import TrainingData
from exrec_jax.config.schema import NetworkConfig
from exrec_jax.data.batching.history import MAX_CANDIDATES, PLANNED_SCHEMA, History
from exrec_jax.data.corpus.format import Corpus
from exrec_jax.system.errors import InputError
from exrec_jax.text.cleaning import tokenise
from exrec_jax.training.conditions import spelt_for

Row = dict[str, Any]
# The least centred cosine of a sentence with one of its sources.
_RELATED = 0.2
_ROWS_FOR_ONE_HELD_OUT = 20


def planned_corpus(config: NetworkConfig, data: TrainingData) -> Corpus:
    """Returns the training reviews' quotable sentences, each with the nearest by other reviewers of its item.

    Some are held out to validate. The validation split would not do: its sentences are not those that are planned.
    """
    assert config.persona is not None
    by_item, vectors = _quotable_sentences(config, data)
    pairs = [
        (own, sources)
        for sentences in by_item.values()
        for own, sources in _with_sources(sentences, vectors, config.persona.sentences)
        if sources and _teaches(config, own)
    ]
    # The worse half is stock praise, from which a network learns to be vague.
    least = np.median([own["reason"] for own, _ in pairs]) if pairs else 0
    rows = [_row(config, own, sources) for own, sources in pairs if own["reason"] >= least]
    if len(rows) < 2:
        raise InputError(
            "persona.query='planned' learns from sentences whose point another reviewer of the item makes too, and "
            f"the training reviews have {len(rows)}. Give it more reviews of each item, or train small_grounded."
        )
    table = pa.Table.from_pylist(rows, PLANNED_SCHEMA)
    held_out = np.arange(len(table)) % _ROWS_FOR_ONE_HELD_OUT == 1
    return Corpus({"train": table.filter(~held_out), "validation": table.filter(held_out)}, data.corpus.info)


def rows_lost(history: History, corpus: Corpus) -> int:
    """Counts the planned rows whose sentence, or one of whose sources, is of a review that is gone or changed."""
    kept = {_review_key(review) for part in corpus.review_parts() for review in part.to_pylist()}
    return sum(not kept.issuperset(keys) for keys in history.table["reviews"].to_pylist())


def _review_key(review: Row) -> bytes:
    return key_of(repr([review[name] for name in ("user", "item", "rating", "text")]))


def _quotable_sentences(config: NetworkConfig, data: TrainingData) -> tuple[dict[str, list[Row]], np.ndarray]:
    """Returns each item's sentences that take one side, and the centred vectors that their `vector` numbers."""
    assert config.grounding is not None
    table = data.reviews.filter((pc.field("split") == "train") & (pc.field("text") != ""))
    reader, texts = reader_for(config.grounding), pc.unique(table["text"]).to_pylist()
    read = read_reviews(texts, style_of(table["text"]), SharedReader(reader) if data.every_host else reader)
    fit, of_text = np.flatnonzero(read.table["reason"].to_numpy() >= FIT), collections.defaultdict(list)
    for number, sentence in enumerate(read.table.take(fit).to_pylist()):
        if len(stances := stances_of(sentence["praise"], sentence["complaint"])) == 1:
            feature = next((folded(aspect["name"]) for aspect in sentence["aspects"]), "")
            side = stances[0], sentence["language"]
            of_text[sentence["key"]].append(sentence | {"feature": feature, "side": side, "vector": number})
    reviews_of, by_item = collections.defaultdict(list), collections.defaultdict[str, list[Row]](list)
    for review in table.select(["user", "item", "rating", "text"]).to_pylist():
        reviews_of[review["item"]].append(review)
    for item, reviews in reviews_of.items():
        reviewers = number_reviewers([each["user"] for each in reviews], [each["text"] for each in reviews])
        for review, reviewer in zip(reviews, reviewers, strict=True):
            facts = review | {"reviewer": reviewer, "review": _review_key(review)}
            by_item[item] += [facts | sentence for sentence in of_text[key_of(review["text"])]]
    return by_item, centred(read.vectors[fit], mean_of(read.vectors))


def _with_sources(sentences: list[Row], vectors: np.ndarray, most: int) -> Iterator[tuple[Row, list[Row]]]:
    """Yields each of an item's sentences with the nearest on its side, which differ in both reviewer and words."""
    candidates = sentences[:: 1 + len(sentences) // MAX_CANDIDATES]
    offered = vectors[[each["vector"] for each in candidates]]
    for own in sentences:
        cosines = (offered @ vectors[own["vector"]]).round(4)
        sources, seen = [], {own["reviewer"], own["text"]}
        for place in itertools.islice(np.argsort(-cosines, kind="stable"), np.sum(cosines >= _RELATED)):
            other = candidates[place]
            if other["side"] == own["side"] and seen.isdisjoint(marks := (other["reviewer"], other["text"])):
                sources.append(other)
                seen.update(marks)
            if len(sources) == most:
                break
        yield own, sources


def _teaches(config: NetworkConfig, own: Row) -> bool:
    """A sentence over the word limit would be cut, and teach the network to stop short."""
    whole = len(spelt_for(config, own["text"]).split()) <= config.data.max_words
    return whole and np.isfinite(own["rating"]) and not is_testimony(own["text"])


def _row(config: NetworkConfig, own: Row, sources: list[Row]) -> Row:
    """The history opens with the words that no source has, or the network would learn to invent them."""
    texts = [each["text"] for each in sources]
    added = added_words(tokenise(own["text"]), texts)
    return own | {
        "text": spelt_for(config, own["text"]),
        "opinion": "",
        "sources": [f"{' '.join(added)}:" if added else "", *texts],
        "reviews": [each["review"] for each in (own, *sources)],
    }

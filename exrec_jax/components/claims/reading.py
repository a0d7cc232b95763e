"""Has the reader read each review by itself, so that a review which was read once need never be read again."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from exrec_jax.components.claims.claims import READINGS
from exrec_jax.components.claims.reader import SCORES, WIDTH, Annotations, Reader
from exrec_jax.data.groups import places_in_sorted
from exrec_jax.nn import sharding
from exrec_jax.text.cleaning import as_sentence, tokenise
from exrec_jax.text.languages import language_of, language_shares
from exrec_jax.text.quoting import gives_contact, is_tidy, split_review

# From here up, a score of the reader's says yes.
YES = 0.5
# To show what should not be costs more than to lose a quote.
_UNSAFE = 0.35
# The least `reason` of a sentence that is quoted unasked, and of one that was asked for or warns of a danger.
FIT, PASSABLE = 0.45, 0.3
# A model's sentence must be better than fit, since a quote could stand in its place.
_FIT_DRAFT = 0.55
_MOST_SENTENCES, _MOST_ASPECTS, _REVIEWS_IN_A_CHUNK, _SAMPLE = 200, 12, 2000, 500
_ASPECT_FIELDS = ("start", "end", "praise", "complaint")


class Style(NamedTuple):
    """The share of the reviews in each language, and whether they are `tokenised`, as the papers' corpora are."""

    languages: dict[str, float]
    tokenised: bool

    @property
    def language(self) -> str:
        return next(iter(self.languages), "en")


class Readings(NamedTuple):
    """A table of `READINGS`, with a vector for each row."""

    table: pa.Table
    vectors: np.ndarray


class SharedReader:
    """A reader of which each host of the job does a share of the work. All must call it alike."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        return sharding.embed_in_shares(lambda share: self._reader.read(share).vectors, texts)

    def read(self, sentences: Sequence[str]) -> Annotations:
        rows = sharding.embed_in_shares(self._as_rows, sentences)
        vectors, scores, aspects = np.split(rows, [WIDTH, WIDTH + len(SCORES)], axis=1)
        aspects = aspects.reshape(len(rows), _MOST_ASPECTS, len(_ASPECT_FIELDS))
        owners, places = np.nonzero(aspects[..., 1])
        start, end, praise, complaint = aspects[owners, places].T
        columns = [owners, start.astype(np.int32), end.astype(np.int32), praise, complaint]
        opinions = pa.table(columns, ["sentence", *_ASPECT_FIELDS])
        return Annotations(vectors.astype(np.float16), **dict(zip(SCORES, scores.T, strict=True)), opinions=opinions)

    def _as_rows(self, sentences: Sequence[str]) -> np.ndarray:
        """Hosts can exchange only rows of one length."""
        read = self._reader.read(sentences)
        owners = read.opinions["sentence"].to_numpy()
        places = places_in_sorted(owners)
        values, kept = np.stack([read.opinions[name] for name in _ASPECT_FIELDS], 1), places < _MOST_ASPECTS
        aspects = np.zeros((len(sentences), _MOST_ASPECTS, len(_ASPECT_FIELDS)), np.float32)
        aspects[owners[kept], places[kept]] = values[kept]
        scores = np.stack([getattr(read, name) for name in SCORES], 1)
        return np.hstack([read.vectors, scores, aspects.reshape(len(sentences), _MOST_ASPECTS * len(_ASPECT_FIELDS))])


def style_of(texts: pa.ChunkedArray) -> Style:
    """Judges by an even sample."""
    texts = texts.filter(pc.not_equal(texts, ""))
    sample = [text[:500] for text in texts.take(np.arange(0, len(texts), 1 + len(texts) // _SAMPLE)).to_pylist()]
    tokenised = sum(text == text.lower() and not re.search(r"\w[,.!。，！](?: |$)|\w[。，！]", text) for text in sample)
    return Style(language_shares(sample), tokenised >= 0.9 * len(sample) > 0)


def key_of(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=12).digest()


def terms_of(text: str) -> str:
    """A text's words in lower case, each between spaces."""
    return f" {' '.join(part for token in tokenise(text) for part in token.split('-') if part[:1].isalnum())} "


def read_reviews(texts: Sequence[str], style: Style, reader: Reader | SharedReader) -> Readings:
    """Returns those of the reviews' sentences that hold an opinion of the item."""
    parts = [Readings(READINGS.empty_table(), np.empty((0, WIDTH), np.float16))]
    with tqdm(total=len(texts), desc="reading", unit=" reviews", delay=2, leave=False, disable=None) as bar:
        for start in range(0, len(texts), _REVIEWS_IN_A_CHUNK):
            chunk = texts[start : start + _REVIEWS_IN_A_CHUNK]
            parts.append(_read([row for text in chunk for row in _sentences(text, style)], reader))
            bar.update(len(chunk))
    return Readings(pa.concat_tables(part.table for part in parts), np.concatenate([part.vectors for part in parts]))


def read_drafts(drafts: Sequence[str], reader: Reader | SharedReader) -> dict[str, dict[str, Any]]:
    """Reads a model's sentences as a reviewer's would be. Returns the rows of those that are worth showing."""
    rows = [{"text": draft, "language": "en", "spoiler": False} for draft in dict.fromkeys(drafts) if draft]
    return {row["text"]: row for row in _read(rows, reader).table.to_pylist() if row["reason"] >= _FIT_DRAFT}


def _sentences(text: str, style: Style) -> Iterator[dict[str, Any]]:
    key, language = key_of(text), language_of(text, style.languages)
    for place, (sentence, spoiler) in enumerate(split_review(text, language)[:_MOST_SENTENCES]):
        shown = as_sentence(sentence) if style.tokenised else sentence
        yield {"key": key, "place": place, "text": shown, "language": language, "spoiler": spoiler}


def _read(rows: list[dict[str, Any]], reader: Reader | SharedReader) -> Readings:
    read = reader.read([row["text"] for row in rows])
    aspects: list[list[dict[str, Any]]] = [[] for _ in rows]
    for aspect in read.opinions.to_pylist():
        name = rows[aspect["sentence"]]["text"][aspect["start"] : aspect["end"]]
        aspects[aspect["sentence"]].append(aspect | {"name": name, "opens": aspect["start"] == 0})
    judges = np.maximum.reduce([read.praise, read.complaint, read.danger]) >= YES
    kept = np.flatnonzero(judges & (read.about_item >= YES)).tolist()
    for number in kept:
        row, text = rows[number], rows[number]["text"]
        hidden = row["spoiler"] or read.unsafe[number] >= _UNSAFE or gives_contact(text)
        row |= {name: getattr(read, name)[number] for name in ("praise", "complaint", "danger")}
        row |= {"text": None if hidden else text, "terms": terms_of(text), "aspects": aspects[number]}
        row["reason"] = read.reason[number] if not hidden and is_tidy(text) else 0
        row["language"] = language_of(text, {row["language"]: 1})
    return Readings(pa.Table.from_pylist([rows[number] for number in kept], READINGS), read.vectors[kept])

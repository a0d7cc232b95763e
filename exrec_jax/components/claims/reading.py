"""Reads each review by itself, so that a review which was read once need never be read again."""

import hashlib
import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from exrec_jax.components.claims import rules
from exrec_jax.components.claims.rules import penalty
from exrec_jax.text.cleaning import as_sentence, tokenise
from exrec_jax.text.lexicon import penn_tags
from exrec_jax.text.opinions import content_words, find_opinions, item_names
from exrec_jax.text.sentences import split_sentences
from exrec_jax.text.tagging import is_english, tag

_WORDS = pa.list_(pa.string())
# `praise` and `blame` count words. A `direct` sentence names what it judges and tells no story, and one that
# `announces` a fault says itself that it is a complaint. `content` may make the sentence particular, and
# `out_of_vocabulary` may be a name or a misspelling.
_SENTENCE = pa.struct(
    [
        ("text", pa.string()),
        ("penalty", pa.float32()),
        ("praise", pa.int8()),
        ("blame", pa.int8()),
        *((name, pa.bool_()) for name in ("concedes", "direct", "announces", "after_rival")),
        *((name, _WORDS) for name in ("aspects", "content", "out_of_vocabulary")),
    ]
)
# `praised` and `faulted` are aspects, from all sentences. `sentences` are those that could be quoted.
SCHEMA = pa.schema(
    [
        ("key", pa.binary(12)),
        *((name, _WORDS) for name in ("praised", "faulted", "names", "out_of_vocabulary")),
        ("sentences", pa.list_(_SENTENCE)),
    ]
)
_MOST_TOKENS, _MOST_SENTENCES, _CHUNK = 80, 200, 500
# For so many sentences after talk of another product, a sentence without "this" may be about that one.
_RIVAL_REACH = 2
_CAPITALISED = re.compile(r"(?<=[^.!?] )[A-Z][\w'-]+")
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{2}")


class Style(NamedTuple):
    """The papers' corpora, and ours of format 1, are `tokenised`: they hold no review as it was written."""

    english: bool
    tokenised: bool


def style_of(texts: pa.ChunkedArray) -> Style:
    """Judges by the majority of an even sample."""
    texts = texts.filter(pc.not_equal(texts, ""))
    sample = [text[:500] for text in texts.take(np.arange(0, len(texts), 1 + len(texts) // 500)).to_pylist()]
    telling = [tokens for text in sample if len(tokens := tokenise(text)) > 3 or not text.isascii()]
    english = sum(
        is_english(tokens) and any(word in penn_tags() for word in tokens if word.isalpha()) for tokens in telling
    )
    tokenised = sum(text == text.lower() and not re.search(r"\w[,.!。，！](?: |$)", text) for text in sample)
    return Style(2 * english >= len(telling), tokenised >= 0.9 * len(sample))


def read_reviews(texts: pa.ChunkedArray, style: Style, earlier: pa.Table | None = None) -> pa.Table:
    """Returns a row of `SCHEMA` for each text. Those that `earlier` has are not read again."""
    earlier = SCHEMA.empty_table() if earlier is None else earlier
    keys = pa.array((_key(text) for chunk in texts.chunks for text in chunk.to_pylist()), SCHEMA.field("key").type)
    unread = np.flatnonzero(pc.invert(pc.is_in(keys, earlier["key"])).to_numpy(zero_copy_only=False))
    parts = [earlier]
    with tqdm(total=len(unread), desc="reading", unit=" reviews", delay=2, leave=False, disable=None) as bar:
        for start in range(0, len(unread), _CHUNK):
            parts.append(_read_chunk(texts.take(unread[start : start + _CHUNK]).to_pylist(), style))
            bar.update(len(parts[-1]))
    read = pa.concat_tables(parts)
    return read.take(pc.index_in(keys, read["key"]))


def _key(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=12).digest()


def _read_chunk(texts: list[str], style: Style) -> pa.Table:
    read = _read_english if style.english else _read_other
    rows = []
    for text in texts:
        sentences = split_sentences(text)[:_MOST_SENTENCES]
        rows.append({"key": _key(text), **read(list(map(as_sentence, sentences)) if style.tokenised else sentences)})
    return pa.Table.from_pylist(rows, SCHEMA)


def _read_english(sentences: list[str]) -> dict[str, Any]:
    found: dict[str, list[Any]] = {name: [] for name in SCHEMA.names[1:]}
    last_rival = -_MOST_SENTENCES
    for place, sentence in enumerate(sentences):
        tokens = tokenise(sentence)
        if not 0 < len(tokens) <= _MOST_TOKENS or not is_english(tokens):
            continue
        tags = tag(tokens)
        out_of_vocabulary = [word for word in tokens if word.isalpha() and word not in penn_tags()]
        out_of_vocabulary += [name.lower() for name in _CAPITALISED.findall(sentence) if not name.startswith("I'")]
        found["out_of_vocabulary"] += out_of_vocabulary
        found["names"] += item_names(tokens, tags)
        praise, blame, aspects = find_opinions(tokens, tags)
        said, describes = " ".join(tokens), rules.describes(tokens, tags)
        frame = rules.announced_fault(said)
        concedes = frame > 0 or rules.concedes(said)
        blame = max(blame, int(frame > 0))
        after_rival = place - last_rival <= _RIVAL_REACH and not {"this", "these"} & set(tokens)
        last_rival = place if rules.RIVAL.search(said) else last_rival
        if aspects and not rules.ELSEWHERE.search(said):
            found["praised"] += [aspect for aspect, stance in aspects.items() if stance > 0]
            # Harsh words in a story are too often about something else to be counted.
            found["faulted"] += [aspect for aspect, stance in aspects.items() if stance < 0 and (describes or concedes)]
        content = content_words(tokens, tags) if praise + blame or describes else []
        if content and rules.is_fit(sentence, tokens) and rules.stands_alone(tokens):
            direct, faults = describes and bool(aspects), penalty(sentence, tokens[frame:], tags[frame:])
            # A sentence with both praise and blame can only become a complaint.
            judged = [aspect for aspect, stance in aspects.items() if stance < 0 or not blame]
            marks = (concedes, direct, frame > 0, after_rival)
            values = (sentence, faults, praise, blame, *marks, judged, content, out_of_vocabulary)
            found["sentences"].append(dict(zip(_SENTENCE.names, values, strict=True)))
    return found


def _read_other(sentences: list[str]) -> dict[str, Any]:
    """With no lexicon, any long word may be an aspect, and the review's rating will give the stance."""
    kept = []
    for sentence in sentences:
        if rules.is_fit(sentence, tokens := tokenise(sentence)):
            content = list(dict.fromkeys(term for token in tokens for term in terms_of(token) if _is_long(term)))
            values: tuple[Any, ...] = (sentence, penalty(sentence, tokens), 0, 0, *[False] * 4, [], content, [])
            kept.append(dict(zip(_SENTENCE.names, values, strict=True)))
    return {name: [] for name in SCHEMA.names[1:]} | {"sentences": kept}


def terms_of(token: str) -> list[str]:
    """A token itself or, in a script without spaces, each pair of its characters."""
    return [token[at : at + 2] for at in range(len(token) - 1)] if _UNSPACED.match(token) else [token]


def _is_long(term: str) -> bool:
    return len(term) > 3 or term[0] >= "\u0e00"

"""Puts another program's text in the form of a corpus, so that overlap measures its words and not its typography."""

import functools
import re
from collections.abc import Callable, Sequence

import pyarrow.compute as pc

from exrec_jax.data.corpus.format import Corpus
from exrec_jax.text.cleaning import tokenise
from exrec_jax.text.words import cut

_CLOSING_MARKS = ".!?…。！？।؟"
_SENTENCES_READ = 2000
_ROWS_AT_ONCE = 100_000


def mostly(texts: Sequence[str], holds: Callable[[str], bool]) -> bool:
    """Published corpora were tokenised by other programs, and have a few exceptions to any rule."""
    return sum(map(holds, texts)) >= 0.9 * len(texts)


def is_lower(text: str) -> bool:
    return text == text.lower()


def is_tokenised(text: str) -> bool:
    return _tokenised(text.lower()) == text.lower().split()


def is_unclosed(text: str) -> bool:
    return not text.rstrip().endswith(tuple(_CLOSING_MARKS))


def _tokenised(text: str) -> list[str]:
    """`tokenise` would drop <unk> as markup, and so raise the precision of a system that writes it."""
    return [token for part in re.split("(<unk>)", text) for token in ([part] if part == "<unk>" else tokenise(part))]


class TextForm:
    """A source that came already split keeps its text as it was, so the form is read off the training sentences."""

    def __init__(self, corpus: Corpus, max_words: int) -> None:
        self._corpus, self._max_words = corpus, max_words
        texts = corpus.splits["train"]["text"][:_SENTENCES_READ].to_pylist()
        self._lower, self._unclosed = mostly(texts, is_lower), mostly(texts, is_unclosed)
        self._tokenised = self._lower and mostly(texts, is_tokenised)

    def __str__(self) -> str:
        steps = {"lower case": self._lower, "tokenised": self._tokenised, "no closing mark": self._unclosed}
        return ", ".join([*(step for step, taken in steps.items() if taken), f"at most {self._max_words} words"])

    def __call__(self, text: str) -> str:
        if self._lower:
            text = text.lower()
        if self._unclosed:
            text = " ".join(text.split()).rstrip(f" {_CLOSING_MARKS}") or text
        # A system that learnt from the corpus already spells as the corpus does, oddities included.
        if self._tokenised and not self._words.issuperset(text.split()):
            text = " ".join(_tokenised(text))
        return cut(text, self._max_words)

    @functools.cached_property
    def _words(self) -> frozenset[str]:
        return frozenset(
            word
            for table in self._corpus.splits.values()
            for batch in table.select(["text"]).to_batches(_ROWS_AT_ONCE)
            for word in pc.list_flatten(pc.utf8_split_whitespace(batch["text"])).unique().to_pylist()
        )

"""Text to token numbers and back: whole words from the training split, or a pretrained model's pieces."""

import collections
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from etils import epath

# No vocabulary has this number, so `tokens >= 0` is the mask under every tokenizer.
PAD = -1
_TEXTS_AT_ONCE = 65_536


class Tokenizer(Protocol):
    size: int
    bos: int
    eos: int
    never_generated: tuple[int, ...]
    tokens_per_keyword: int

    def encode(self, text: str) -> list[int]: ...

    def decode(self, tokens: Sequence[int]) -> str: ...

    def knows(self, word: str) -> bool: ...

    def save(self, folder: epath.Path) -> None: ...


class WordTokenizer:
    """One token for each word. The special tokens have no spelling, so a review that says "<eos>" ends nothing."""

    bos, eos, unknown = 0, 1, 2
    never_generated: tuple[int, ...] = (bos, unknown)
    tokens_per_keyword = 1
    _SPECIALS = 3

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self.size = len(words) + self._SPECIALS
        self._numbers = {word: number for number, word in enumerate(words, self._SPECIALS)}

    @classmethod
    def fit(cls, texts: Iterable[str], size: int) -> "WordTokenizer":
        counts = collections.Counter(itertools.chain.from_iterable(map(str.split, texts)))
        # Some published corpora spell their rare words this way.
        counts.pop("<unk>", None)
        return cls(sorted(counts, key=lambda word: (-counts[word], word))[:size])

    def encode(self, text: str) -> list[int]:
        return [self._numbers.get(word, self.unknown) for word in text.split()]

    def decode(self, tokens: Sequence[int]) -> str:
        return " ".join(self.words[token - self._SPECIALS] for token in tokens if token >= self._SPECIALS)

    def knows(self, word: str) -> bool:
        return word in self._numbers

    def save(self, folder: epath.Path) -> None:
        (folder / "vocabulary.json").write_text(json.dumps(self.words), encoding="utf-8")


class SubwordTokenizer:
    """A pretrained model's tokenizer, from the contents of a tokenizer.json. It keeps case and punctuation.

    Unless the model has a start token, a text starts after a newline: GPT-2 has learned to disregard all that precedes
    its end token. The start token of a run is the one in its `Dimensions`, which in some stored runs is the end token.
    """

    tokens_per_keyword = 3

    def __init__(self, definition: str, end_token: int, start_token: int | None = None) -> None:
        import tokenizers

        self._definition = definition
        self._tokenizer = tokenizers.Tokenizer.from_str(definition)
        self._tokenizer.encode_special_tokens = True
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._special = {
            number for number, token in self._tokenizer.get_added_tokens_decoder().items() if token.special
        }
        self.size, self.never_generated = self._tokenizer.get_vocab_size(), tuple(sorted(self._special - {end_token}))
        self.bos, self.eos = self._pieces("\n").ids[-1] if start_token is None else start_token, end_token
        # With a leading space the first word gets the tokens that it has inside a sentence. SentencePiece adds its own.
        self._space = "" if self._pieces("a").tokens[0].startswith("▁") else " "

    def _pieces(self, text: str) -> Any:
        return self._tokenizer.encode(text, add_special_tokens=False)

    def encode(self, text: str) -> list[int]:
        """Leaves out characters that the model lacks, and any special token that T5's vocabulary finds in a text."""
        return [token for token in self._pieces(self._space + text).ids if token not in self._special] if text else []

    def decode(self, tokens: Sequence[int]) -> str:
        return " ".join(self._tokenizer.decode([token for token in tokens if token >= 0 and token != self.eos]).split())

    def knows(self, word: str) -> bool:
        return self._special.isdisjoint(self._pieces(word).ids)

    def save(self, folder: epath.Path) -> None:
        (folder / "tokenizer.json").write_text(self._definition, encoding="utf-8")
        (folder / "end_token.json").write_text(json.dumps(self.eos), encoding="utf-8")


def load_tokenizer(folder: epath.Path, start_token: int | None = None) -> Tokenizer:
    def read(name: str) -> str:
        return (folder / name).read_text(encoding="utf-8")

    if (folder / "tokenizer.json").exists():
        return SubwordTokenizer(read("tokenizer.json"), json.loads(read("end_token.json")), start_token)
    return WordTokenizer(json.loads(read("vocabulary.json")))


def split_words(texts: Sequence[str]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Splits as `str.split` does. Returns the distinct words, and for each occurrence its text's and word's numbers."""
    lists = pc.utf8_split_whitespace(pa.array(texts, pa.large_string()))
    real = pc.not_equal(lists.flatten(), "")
    words = lists.flatten().filter(real).dictionary_encode()
    return words.dictionary.to_pylist(), lists.value_parent_indices().filter(real).to_numpy(), words.indices.to_numpy()


def in_chunks(texts: Iterable[str]) -> Iterator[list[str]]:
    remaining = iter(texts)
    while chunk := list(itertools.islice(remaining, _TEXTS_AT_ONCE)):
        yield chunk


def _places(rows: np.ndarray) -> np.ndarray:
    """Numbers the entries of each run of equal, ascending `rows` from 0."""
    counts = np.bincount(rows)
    return np.arange(len(rows)) - (counts.cumsum() - counts)[rows]


def encode_sentences(
    tokenizer: Tokenizer, texts: Iterable[str], count: int, max_words: int, max_tokens: int
) -> np.ndarray:
    """Returns [count, max_tokens + 1] tokens: each text cut to both limits, the end token, then padding.

    No token spans two words, so each distinct word is encoded once.
    """
    tokens = np.full((count, max_tokens + 1), PAD, np.int32)
    for start, chunk in zip(itertools.count(0, _TEXTS_AT_ONCE), in_chunks(texts)):
        distinct, rows, words = split_words(chunk)
        kept = _places(rows) < max_words
        encoded = pa.array(map(tokenizer.encode, distinct), pa.list_(pa.int32())).take(words[kept])
        rows = rows[kept][encoded.value_parent_indices().to_numpy()]
        places = _places(rows)
        kept = places < max_tokens
        tokens[start + rows[kept], places[kept]] = encoded.flatten().to_numpy()[kept]
    tokens[np.arange(count), (tokens == PAD).argmax(1)] = tokenizer.eos
    return tokens

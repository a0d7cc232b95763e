"""Sentence-BERT: a pretrained encoder with mean pooling, and a cache of its vectors by content."""

import contextlib
import functools
import pathlib
from collections.abc import Iterator, Sequence

import numpy as np

from exrec_jax.data.batching.persona import Embedder
from exrec_jax.nn.pretrained import hub
from exrec_jax.nn.pretrained.bert import Bert, fastest_dtype
from exrec_jax.nn.pretrained.text_packing import PackedBatch
from exrec_jax.system.caching import ContentCache

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_MAX_TOKENS = 256
_QUERY_TOKENS = 16


def _mean_direction(states: np.ndarray) -> np.ndarray:
    summed = states.sum(0)
    return summed / max(np.linalg.norm(summed), np.float32(1e-12))


class SentenceBert:
    """Maps sentences, cut to 256 tokens, to unit vectors."""

    def __init__(self, folder: pathlib.Path, dtype: str) -> None:
        self._folder, self._dtype = folder, dtype
        self._bert = Bert(folder, dtype, _MAX_TOKENS)
        self.width = self._bert.width

    @functools.cached_property
    def fingerprint(self) -> str:
        """Differs wherever the vectors would: in the weights or in the precision."""
        return hub.digest(self._folder) + ("" if self._dtype == "float32" else f"-{self._dtype}")

    def chunks(self, texts: Sequence[str]) -> Iterator[np.ndarray]:
        return self._bert.chunks(texts, _mean_direction, "embedding")

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        return np.concatenate([np.empty((0, self.width), np.float32), *self.chunks(texts)])

    def short_query(self, text: str) -> np.ndarray:
        """Embeds a few keywords in one small shape, so that only the first call waits for the compiler."""
        encoding = self._bert.tokenizer.encode(text)
        encoding.truncate(_QUERY_TOKENS)
        states = self._bert.run(PackedBatch(1, _QUERY_TOKENS, {0: 0}), [encoding])
        return _mean_direction(np.asarray(states)[0, : len(encoding)])


_load = functools.cache(SentenceBert)


def load_embedder(name: str = MINILM, key: str | None = "persona.encoder", *, exact: bool = False) -> SentenceBert:
    """`key` is the config key to name in errors. `exact` keeps to float32 where bfloat16 would be faster."""
    with hub.named_by(key):
        return _load(hub.model_folder(name, key), "float32" if exact else fastest_dtype())


def cached_embedder(name: str, key: str | None = "persona.encoder", *, exact: bool = False) -> Embedder:
    """Embeds each distinct sentence once on this machine, and keeps it in half precision.

    Each chunk is stored as soon as it is ready, so an interrupted call loses only the last.
    """
    model = load_embedder(name, key, exact=exact)

    def embed(texts: Sequence[str]) -> np.ndarray:
        numbers: dict[str, int] = {}
        rows = [numbers.setdefault(text, len(numbers)) for text in texts]
        vectors = np.empty((len(numbers), model.width), np.float16)
        with contextlib.closing(ContentCache("embeddings", model.fingerprint)) as cache:
            missing = []
            for text, number in numbers.items():
                if (stored := cache.get(text)) is None:
                    missing.append(text)
                else:
                    vectors[number] = np.frombuffer(stored, np.float16)
            done = 0
            for chunk in model.chunks(missing):
                new, done = missing[done : done + len(chunk)], done + len(chunk)
                vectors[[numbers[text] for text in new]] = chunk
                cache.put(new, map(np.ndarray.tobytes, chunk.astype(np.float16)))
        return vectors if len(vectors) == len(rows) else vectors[rows]

    return embed

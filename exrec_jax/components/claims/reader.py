"""Reads a review's sentences with a trained model: what each praises or complains of, and whether it may be shown.

The model is a pretrained multilingual encoder, with low-rank changes to its upper layers (Hu et al., 2022) and small
heads. `python -m reader.train`, in the repository, makes reader.safetensors.
"""

import contextlib
import functools
import hashlib
import itertools
import pathlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pyarrow as pa
import regex
import safetensors.numpy
from flax import traverse_util
from jaxtyping import Array, Float
from scipy import special
from tqdm import tqdm

from exrec_jax.nn import backend, sharding
from exrec_jax.nn.language_models import Texts
from exrec_jax.nn.pretrained import families
from exrec_jax.nn.pretrained.encoders import MULTILINGUAL_MINILM, PackedBatch, PackedEncoder
from exrec_jax.system.caching import ContentCache
from exrec_jax.system.errors import InputError

BASE = MULTILINGUAL_MINILM
WEIGHTS = pathlib.Path(__file__).with_suffix(".safetensors")
WIDTH, FROZEN_LAYERS, MAX_TOKENS = 384, 6, 256
SCORES = ("praise", "complaint", "reason", "about_item", "unsafe", "danger")
_KEY = "grounding.encoder"
_SENTENCES_IN_A_CHUNK = 4096
_TEXTS_IN_A_QUERY, _QUERY_ROWS = 4, (16, 64, MAX_TOKENS)
# A sentence's record in the cache is one _SENTENCE, and then an _OPINION for each of its aspects.
_SENTENCE = np.dtype([("vector", "<f2", WIDTH), ("scores", "<f4", len(SCORES))])
_OPINION = np.dtype([("start", "<i4"), ("end", "<i4"), ("praise", "<f4"), ("complaint", "<f4")])
# A word of a script that has spaces.
_WORD = regex.compile(r"(?V1)[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]]+")
_TRIMMED = regex.compile(r"(?s)\w(?:.*\w)?")


def _fingerprint(weights: pathlib.Path) -> str:
    return hashlib.sha256(weights.read_bytes()).hexdigest()[:16]


FINGERPRINT = _fingerprint(WEIGHTS)


class Annotations(NamedTuple):
    """A row for each sentence. The scores run from 0 to 1, and all but `reason` say yes from 0.5 up."""

    vectors: Float[np.ndarray, "N 384"]  # Of unit length, in float16.
    praise: Float[np.ndarray, " N"]
    complaint: Float[np.ndarray, " N"]
    reason: Float[np.ndarray, " N"]  # Shown alone, it is useless at 0, poor at 1/3, stock at 2/3 and particular at 1.
    about_item: Float[np.ndarray, " N"]
    unsafe: Float[np.ndarray, " N"]  # It may not be shown: abuse, a private person or detail, a claim to cure.
    danger: Float[np.ndarray, " N"]
    # A row for each aspect named: its `sentence`, its characters from `start` to `end`, `praise` and `complaint`.
    opinions: pa.Table


class Outputs(NamedTuple):
    """For each token. The first two are those of its whole sentence, and the last three are logits."""

    vectors: Float[Array, "B L D"]
    scores: Float[Array, "B L 6"]
    aspect: Float[Array, "B L"]
    stances: Float[Array, "B L 2"]


class Heads(nn.Module):
    """Each score is a vote of the tokens, weighted by attention, so that one clause can decide it.

    The last layer was pretrained to blur a sentence into one meaning, so the heads also read the last frozen one.
    """

    @nn.compact
    def __call__(self, texts: Texts, lower: Float[Array, "B L D"], upper: Float[Array, "B L D"]) -> Outputs:
        visible = texts.visible().astype(jnp.float32)

        def dense(name: str, width: int, x: Array) -> Array:
            return nn.Dense(width, kernel_init=nn.initializers.zeros, name=name)(x)

        def pooled(x: Array, weights: Array) -> Array:
            return visible @ (weights * x) / (visible @ weights + 1e-9)

        mean = pooled(upper, jnp.ones_like(upper[..., :1]))
        vectors = mean + dense("vector", WIDTH, mean) / 16
        both = jnp.concatenate([nn.LayerNorm(name="lower")(lower), nn.LayerNorm(name="upper")(upper)], -1)
        hidden = nn.gelu(nn.Dense(256, name="hidden")(both))
        attention = jnp.exp(6 * jnp.tanh(dense("attention", len(SCORES), hidden) / 6))
        scores = pooled(dense("votes", len(SCORES), hidden), attention)
        return Outputs(
            vectors * jax.lax.rsqrt((vectors**2).sum(-1, keepdims=True) + 1e-9),
            scores,
            dense("aspect", 1, hidden)[..., 0],
            dense("stances", 2, hidden) + scores[..., :2] / 2,
        )


@jax.jit
def _apply_heads(params: Any, texts: Texts, lower: Array, upper: Array) -> Any:
    with jax.default_matmul_precision("float32"):
        return Heads().apply({"params": params}, texts, lower, upper)


def with_changes(stack: Any, changes: Any) -> Any:
    """Adds the product of `down` and `up` to each kernel that has them, so that a pass costs no more than before."""
    if "down" in changes:
        kernel = stack["kernel"]
        return stack | {"kernel": (kernel + changes["down"] @ changes["up"]).astype(kernel.dtype)}
    return stack | {name: with_changes(stack[name], part) for name, part in changes.items()}


def mark_of(params: Any) -> np.ndarray:
    """Returns a few of an encoder's weights, by which to know it from any other."""
    return params["stack"]["block_0"]["contract"]["bias"]


def aspect_spans(text: str, offsets: Sequence[tuple[int, int]], marked: np.ndarray) -> list[tuple[int, int, list[int]]]:
    """Returns the start, end and tokens of each run of marked tokens, as whole words without marks at either end."""
    spans: list[tuple[int, int, list[int]]] = []
    words = [word.span() for word in _WORD.finditer(text)] if marked.any() else []
    for _, run in itertools.groupby(enumerate(np.flatnonzero(marked).tolist()), lambda pair: pair[1] - pair[0]):
        tokens = [token for _, token in run]
        if not (letters := _TRIMMED.search(text, offsets[tokens[0]][0], offsets[tokens[-1]][1])):
            continue
        start, end = letters.span()
        for first, last in words:
            if first < end and start < last:
                start, end = min(start, first), max(end, last)
        if spans and start < spans[-1][1]:
            start, _, earlier = spans.pop()
            tokens = earlier + tokens
        spans.append((start, end, tokens))
    return spans


def _record(text: str, encoding: Any, outputs: Outputs) -> bytes:
    """Returns what the cache keeps of a sentence, from the outputs of its tokens."""
    scores, stances = special.expit(outputs.scores[0]), special.expit(outputs.stances)
    if len(encoding) == MAX_TOKENS:  # Its end is unread, so it is not fit to show.
        scores[SCORES.index("reason")] = 0
    spans = aspect_spans(text, encoding.offsets[1:-1], np.asarray(outputs.aspect[1:-1] > 0))
    opinions = [(start, end, *stances[1:][tokens].mean(0)) for start, end, tokens in spans]
    return np.array((outputs.vectors[0], scores), _SENTENCE).tobytes() + np.array(opinions, _OPINION).tobytes()


class _Network(PackedEncoder):
    """The pretrained encoder with its changes and heads."""

    max_tokens = MAX_TOKENS

    def __init__(self, folder: pathlib.Path, dtype: str, weights: pathlib.Path) -> None:
        stored = {name: array.astype(np.float32) for name, array in safetensors.numpy.load_file(weights).items()}
        self._trained = traverse_util.unflatten_dict(stored, "/")
        super().__init__(folder, dtype)

    def _adapted(self, params: dict[str, Any]) -> dict[str, Any]:
        mark = mark_of(params)
        if mark.shape != (WIDTH,) or not np.allclose(mark, self._trained["mark"], atol=2e-3):
            raise InputError(f"Reviews are read by a model trained from {BASE}, and {self._folder} is no copy of that.")
        # The table of words is four fifths of the model, and half precision is enough for it.
        params["words"]["embedding"] = params["words"]["embedding"].astype(np.float16)
        self._heads = jax.device_put(self._trained["heads"], sharding.replicated(self._mesh))
        return params | {"stack": with_changes(params["stack"], self._trained["changes"])}

    def _outputs(self, texts: Texts) -> Outputs:
        lower = self._states(texts, slice(FROZEN_LAYERS))
        return _apply_heads(self._heads, texts, lower, self._states(texts, slice(FROZEN_LAYERS, None), lower))

    def records(self, sentences: list[str], bar: tqdm) -> list[bytes]:
        encodings, records = self.tokenizer.encode_batch(sentences), [b""] * len(sentences)
        for number, outputs in self.run_all(encodings, bar):
            records[number] = _record(sentences[number], encodings[number], outputs)
        return records

    def query(self, text: str) -> np.ndarray:
        """Embeds a few words in a small shape."""
        encoding = self.tokenizer.encode(text)
        length = next(length for length in _QUERY_ROWS if length >= len(encoding))
        return np.asarray(self.run(PackedBatch(1, length, {0: 0}), [encoding]).vectors)[0, 0]


class Reader:
    """Reads each distinct sentence once on this machine. The model is loaded when it is first needed."""

    def __init__(self, base: str = BASE, weights: pathlib.Path = WEIGHTS) -> None:
        self._base, self._weights = base, weights
        self._fingerprint = _fingerprint(weights)

    @property
    def _network(self) -> _Network:
        return families.load_once(_Network, self._base, _KEY, False, self._weights)

    def _records(self, sentences: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """Yields those in the cache first. Each chunk of the rest is stored at once, so a stop loses only the last."""
        with contextlib.closing(ContentCache("readings", f"{self._fingerprint}-{backend.fastest_dtype()}")) as cache:
            missing = []
            for sentence in sentences:
                if (record := cache.get(sentence)) is None:
                    missing.append(sentence)
                else:
                    yield sentence, record
            with tqdm(total=len(missing), desc="reading", unit=" sentences", delay=2, leave=False, disable=None) as bar:
                for first in range(0, len(missing), _SENTENCES_IN_A_CHUNK):
                    chunk = missing[first : first + _SENTENCES_IN_A_CHUNK]
                    records = self._network.records(chunk, bar)
                    cache.put(chunk, records)
                    yield from zip(chunk, records, strict=True)

    def read(self, sentences: Sequence[str]) -> Annotations:
        rows: dict[str, list[int]] = {}
        for row, sentence in enumerate(sentences):
            rows.setdefault(sentence, []).append(row)
        vectors = np.empty((len(sentences), WIDTH), np.float16)
        scores, tails = np.empty((len(SCORES), len(sentences)), np.float32), [b""] * len(sentences)
        for sentence, record in self._records(list(rows)):
            vector, own = np.frombuffer(record, _SENTENCE, 1)[0]
            for row in rows[sentence]:
                vectors[row], scores[:, row], tails[row] = vector, own, record[_SENTENCE.itemsize :]
        opinions = np.frombuffer(b"".join(tails), _OPINION)
        owners = np.repeat(np.arange(len(tails), dtype=np.int32), [len(tail) // _OPINION.itemsize for tail in tails])
        columns = {"sentence": owners} | {name: opinions[name].copy() for name in _OPINION.names or ()}
        return Annotations(vectors, **dict(zip(SCORES, scores, strict=True)), opinions=pa.table(columns))

    def embed(self, texts: Sequence[str]) -> Float[np.ndarray, "N 384"]:
        """Returns the vectors that `read` would. A few texts are taken for a query: read quickly, and not stored."""
        if 0 < len(texts) <= _TEXTS_IN_A_QUERY:
            return np.array([self._network.query(text) for text in texts], np.float16)
        return self.read(texts).vectors


@functools.cache
def load_reader(base: str = BASE) -> Reader:
    """`base` is the pretrained encoder's Hugging Face name, or a folder that holds a copy."""
    return Reader(base)

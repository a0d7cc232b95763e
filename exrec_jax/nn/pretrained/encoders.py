"""Pretrained encoders over many texts: Sentence-BERT's vectors, and a cross-encoder's judgement of entailment."""

import bisect
import contextlib
import dataclasses
import functools
import itertools
import pathlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import special
from tqdm import tqdm

from exrec_jax.data.batching.persona import Embedder
from exrec_jax.data.batching.tokenizers import PAD
from exrec_jax.nn import sharding
from exrec_jax.nn.language_models import TextEncoder, Texts
from exrec_jax.nn.pretrained import families, hub
from exrec_jax.system.caching import ContentCache
from exrec_jax.system.errors import InputError

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
CHECKER = "cross-encoder/nli-MiniLM2-L6-H768"
Pooling = Callable[[np.ndarray], np.ndarray]  # From one text's [L, D] states to its vector.
_TEXTS_IN_A_CHUNK = 2048
_SHORTEST_ROW = 64
_TOKENS_IN_A_SMALL_BATCH = 256
_QUERY_TOKENS = 16


class PackedBatch(NamedTuple):
    rows: int
    length: int
    starts: dict[int, int]  # For each text, by its number, the place of its first token in the flattened rows.


def pack(lengths: Sequence[int], tokens_in_a_batch: int) -> Iterator[PackedBatch]:
    """Lays texts end to end in rows of a few fixed shapes, so that an encoder compiles little and pads almost nothing.

    Each row takes the longest texts that still fit. The last few texts go in small batches.
    """
    waiting = sorted(range(len(lengths)), key=lengths.__getitem__)
    tokens_left = sum(lengths)
    while waiting:
        length = max(_SHORTEST_ROW, 1 << (lengths[waiting[-1]] - 1).bit_length())
        tokens = tokens_in_a_batch if tokens_left > min(tokens_in_a_batch, 1024) * 0.75 else _TOKENS_IN_A_SMALL_BATCH
        batch = PackedBatch(max(1, tokens // length), length, {})
        for row in range(batch.rows):
            used = 0
            while fitting := bisect.bisect_right(waiting, length - used, key=lengths.__getitem__):
                text = waiting.pop(fitting - 1)
                batch.starts[text] = row * length + used
                used += lengths[text]
            tokens_left -= used
        yield batch


def lay_out(batch: PackedBatch, encodings: Sequence[Any]) -> Texts:
    tokens, types, segments = flat = np.full((3, batch.rows * batch.length), PAD, np.int32)
    for number, start in batch.starts.items():
        encoding = encodings[number]
        span = slice(start, start + len(encoding))
        tokens[span], types[span], segments[span] = encoding.ids, encoding.type_ids, number
    return Texts(*flat.reshape(3, batch.rows, batch.length))


def read_tokenizer(folder: pathlib.Path, max_tokens: int) -> Any:
    tokenizer = hub.read_tokenizer(folder)
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_tokens)
    tokenizer.encode_special_tokens = True  # A review that spells "[SEP]" is still one text.
    return tokenizer


@functools.partial(jax.jit, static_argnums=0)
def apply_embeddings(model: TextEncoder, params: Any, texts: Texts) -> Any:
    return model.apply({"params": params}, texts, method=TextEncoder.embed)


@functools.partial(jax.jit, static_argnums=0)
def apply_layer(model: TextEncoder, params: Any, texts: Texts, states: jax.Array) -> Any:
    """Runs a model of one layer. The program serves every layer in turn, so compiling costs the same at any depth."""
    with jax.default_matmul_precision("float32" if model.shape.dtype == "float32" else "default"):
        return model.apply({"params": {"stack": params}}, texts, states=states)


class PackedEncoder:
    """Runs a checkpoint of the BERT family. Each of this host's devices takes a share of every batch's rows."""

    max_tokens = 512

    def __init__(self, folder: pathlib.Path, dtype: str) -> None:
        self._folder, self._dtype = folder, dtype
        self._mesh = sharding.make_mesh(jax.local_devices())
        model, params, longest = families.read_encoder(folder, dtype)
        params = jax.device_put(self._adapted(params), sharding.replicated(self._mesh))
        self._model = model.clone(shape=dataclasses.replace(model.shape, layers=1))
        self._embeddings, self.width = params, model.shape.width
        stack = self._embeddings.pop("stack")
        blocks = [stack.pop(f"block_{number}") for number in range(model.shape.layers)]
        self._layers = [{**stack, "block_0": block} for block in blocks]
        self.tokenizer = read_tokenizer(folder, min(self.max_tokens, longest))

    def _adapted(self, params: dict[str, Any]) -> dict[str, Any]:
        """A subclass may change the checkpoint's parameters here, before they go to the devices."""
        return params

    def _states(self, texts: Texts, layers: slice, states: jax.Array | None = None) -> jax.Array:
        """Runs those layers, from `states` or else from the embeddings."""
        x = apply_embeddings(self._model, self._embeddings, texts) if states is None else states
        for params in self._layers[layers]:
            x = apply_layer(self._model, params, texts, x)
        return x

    def _outputs(self, texts: Texts) -> Any:
        return self._states(texts, slice(None))

    def run(self, batch: PackedBatch, encodings: Sequence[Any]) -> Any:
        """Returns the outputs, which here are the last layer's states, without waiting for them."""
        texts = lay_out(batch._replace(rows=batch.rows + -batch.rows % self._mesh.size), encodings)
        return self._outputs(jax.device_put(texts, sharding.split_along(self._mesh, 0)))

    def run_all(self, encodings: Sequence[Any], bar: tqdm) -> Iterator[tuple[int, Any]]:
        """Yields each text's number and its tokens' outputs, in no order, while the devices work on the next batch."""
        # A CPU is fastest while a batch stays in its caches.
        tokens_in_a_batch = 1024 if jax.default_backend() == "cpu" else 8192 * self._mesh.size
        lengths = [len(encoding) for encoding in encodings]
        started = ((batch, self.run(batch, encodings)) for batch in pack(lengths, tokens_in_a_batch))
        for (batch, outputs), _ in itertools.pairwise(itertools.chain[Any](started, [None])):
            arrays, structure = jax.tree.flatten(outputs)
            flat = [np.asarray(array).reshape(-1, *array.shape[2:]) for array in arrays]
            for number, start in batch.starts.items():
                yield number, jax.tree.unflatten(structure, [array[start : start + lengths[number]] for array in flat])
            bar.update(len(batch.starts))

    def pooled(self, texts: Sequence[Any], pooling: Pooling, label: str) -> Iterator[np.ndarray]:
        """Yields the vectors of texts, or of pairs of texts, in order, a few thousand at a time."""
        with tqdm(total=len(texts), desc=label, unit=" texts", delay=2, leave=False, disable=None) as bar:
            for first in range(0, len(texts), _TEXTS_IN_A_CHUNK):
                encodings = self.tokenizer.encode_batch_fast(list(texts[first : first + _TEXTS_IN_A_CHUNK]))
                vectors = np.empty((len(encodings), self.width), np.float32)
                for number, states in self.run_all(encodings, bar):
                    vectors[number] = pooling(states)
                yield vectors


# By Sentence-Transformers' names. Only a vector's direction is kept.
_POOLINGS: dict[str, Pooling] = {
    "mean": lambda states: states.sum(0),
    "cls": lambda states: states[0],
    "max": lambda states: states.max(0),
    "lasttoken": lambda states: states[-1],
}


class SentenceBert(PackedEncoder):
    """Maps sentences to unit vectors, with the pooling, prompts and length that the model states."""

    def __init__(self, folder: pathlib.Path, dtype: str) -> None:
        self._settings = hub.read_sentence_settings(folder)
        if self._settings.pooling not in _POOLINGS:
            raise InputError(f"{folder} pools by {self._settings.pooling!r}; name a model with {', '.join(_POOLINGS)}.")
        self.max_tokens = self._settings.max_tokens
        super().__init__(folder, dtype)

    @functools.cached_property
    def fingerprint(self) -> str:
        """Differs wherever the vectors would: in the model, the length or the precision."""
        return f"{hub.fingerprint(self._folder)}-{self.max_tokens}-{self._dtype}"

    def _prompted(self, prompt: str, text: str) -> str:
        return (prompt + text).lower() if self._settings.lower_case else prompt + text

    def _direction(self, states: np.ndarray) -> np.ndarray:
        pooled = _POOLINGS[self._settings.pooling](states)
        return pooled / max(np.linalg.norm(pooled), np.float32(1e-12))

    def chunks(self, texts: Sequence[str]) -> Iterator[np.ndarray]:
        prompted = [self._prompted(self._settings.document_prompt, text) for text in texts]
        return self.pooled(prompted, self._direction, "embedding")

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        return np.concatenate([np.empty((0, self.width), np.float32), *self.chunks(texts)])

    def short_query(self, text: str) -> np.ndarray:
        """Embeds a few keywords in one small shape, so that only the first call waits for the compiler."""
        encoding = self.tokenizer.encode(self._prompted(self._settings.query_prompt, text))
        length = _SHORTEST_ROW if self._settings.query_prompt else _QUERY_TOKENS
        encoding.truncate(length)
        states = self.run(PackedBatch(1, length, {0: 0}), [encoding])
        return self._direction(np.asarray(states)[0, : len(encoding)])


def load_embedder(name: str = MINILM, key: str | None = "persona.encoder", *, exact: bool = False) -> SentenceBert:
    """`key` is the config key to name in errors. `exact` keeps to float32 where bfloat16 would be faster."""
    return families.load_once(SentenceBert, name, key, exact)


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


class Entailer(PackedEncoder):
    """Says how likely a hypothesis is to follow from a premise. The longer is cut until the two fit in 512 tokens."""

    def __init__(self, folder: pathlib.Path, dtype: str) -> None:
        super().__init__(folder, dtype)
        weights, config = hub.Weights(folder), hub.read_json(folder / "config.json")
        labels = {str(label).lower(): int(number) for number, label in config.get("id2label", {}).items()}
        if "entailment" not in labels:
            raise InputError(
                f"{folder} has no label 'entailment' in the id2label of its config.json. "
                f"Name a model trained for natural language inference, such as {CHECKER}."
            )
        self._label = labels["entailment"]
        head = ("classifier.dense", "classifier.out_proj") if "roberta" in config["model_type"] else None
        self._hidden, self._output = (
            (weights[f"{name}.weight"].T, weights[f"{name}.bias"]) for name in head or ("pooler.dense", "classifier")
        )
        self._activation = _gelu if config["model_type"] == "deberta-v2" else np.tanh

    def __call__(self, premises: Sequence[str], hypotheses: Sequence[str]) -> np.ndarray:
        """Returns the probability of entailment for each pair. A repeated pair is judged once."""
        numbers: dict[tuple[str, str], int] = {}
        rows = [numbers.setdefault(pair, len(numbers)) for pair in zip(premises, hypotheses, strict=True)]
        chunks = self.pooled(list(numbers), lambda states: states[0], "checking entailment")
        return np.concatenate([np.empty(0, np.float32), *map(self._classify, chunks)])[rows]

    def _classify(self, first_states: np.ndarray) -> np.ndarray:
        hidden = self._activation(first_states @ self._hidden[0] + self._hidden[1])
        return special.softmax(hidden @ self._output[0] + self._output[1], axis=1)[:, self._label]


def _gelu(x: np.ndarray) -> np.ndarray:
    return x * special.ndtr(x)


def load_entailer(name: str = CHECKER, key: str | None = "grounding.checker", *, exact: bool = False) -> Entailer:
    """`key` is the config key to name in errors. `exact` keeps to float32 where bfloat16 would be faster."""
    return families.load_once(Entailer, name, key, exact)

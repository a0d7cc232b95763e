"""Sentence-BERT in Flax: a BERT encoder with mean pooling, and a cache of its vectors by content."""

import contextlib
import functools
import hashlib
import logging
import sqlite3
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from tqdm import tqdm

from exrec_jax.batching.persona import Embedder
from exrec_jax.batching.tokenizers import PAD
from exrec_jax.layers.packing import Layout
from exrec_jax.layers.transformer import Architecture, Transformer
from exrec_jax.machine import cache_folder
from exrec_jax.pretrained import hub

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_MAX_TOKENS = 256
_TOKENS_IN_A_BATCH = 2048
_log = logging.getLogger(__name__)


def _params(weights: dict[str, np.ndarray], layers: int) -> dict[str, Any]:
    def dense(source: str) -> dict[str, np.ndarray]:
        return {"kernel": weights[f"{source}.weight"].T, "bias": weights[f"{source}.bias"]}

    def norm(source: str) -> dict[str, np.ndarray]:
        return {"scale": weights[f"{source}.weight"], "bias": weights[f"{source}.bias"]}

    stack = {}
    for layer in range(layers):
        root = f"encoder.layer.{layer}"
        attention = {part: dense(f"{root}.attention.self.{part}") for part in ("query", "key", "value")}
        del attention["key"]["bias"]
        stack[f"block_{layer}"] = {
            "attention": {**attention, "out": dense(f"{root}.attention.output.dense")},
            "norm_0": norm(f"{root}.attention.output.LayerNorm"),
            "expand": dense(f"{root}.intermediate.dense"),
            "contract": dense(f"{root}.output.dense"),
            "norm_1": norm(f"{root}.output.LayerNorm"),
        }
    return {
        "words": weights["embeddings.word_embeddings.weight"],
        "positions": weights["embeddings.position_embeddings.weight"]
        + weights["embeddings.token_type_embeddings.weight"][0],
        "norm": norm("embeddings.LayerNorm"),
        "stack": stack,
    }


@functools.partial(jax.jit, static_argnums=0)
def _embed(shape: Architecture, params: dict[str, Any], tokens: Int[Array, "B L"]) -> Float[Array, "B D"]:
    layout = Layout.of(tokens != PAD)
    x = params["words"][tokens] + params["positions"][: tokens.shape[1]]
    x = nn.LayerNorm(shape.epsilon).apply({"params": params["norm"]}, x)
    with jax.default_matmul_precision("float32"):
        hidden: Any = Transformer(shape).apply({"params": params["stack"]}, layout.pack(jnp.asarray(x)), layout)[0]
    summed = (layout.unpack(hidden) * layout.mask[..., None]).sum(1)
    return summed / jnp.linalg.norm(summed, axis=-1, keepdims=True).clip(1e-12)


class SentenceBert:
    """Maps sentences to unit vectors."""

    def __init__(self, name: str) -> None:
        folder = hub.model_folder(name, "persona.encoder")
        config = hub.read_config(folder, "bert")
        sizes = (config.num_hidden_layers, config.hidden_size, config.num_attention_heads, config.intermediate_size)
        self._shape = Architecture(*sizes, activation="gelu", epsilon=config.layer_norm_eps)
        self._params = jax.device_put(_params(hub.read_weights(folder, "bert."), config.num_hidden_layers))
        self._tokenizer = hub.read_tokenizer(folder)
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(min(_MAX_TOKENS, config.max_position_embeddings))
        with (folder / "model.safetensors").open("rb") as file:
            self.digest = hashlib.file_digest(file, "sha256").hexdigest()

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        encoded = [encoding.ids for encoding in self._tokenizer.encode_batch(list(texts))]
        # A few padded lengths keep compilation short and the padding small.
        lengths = np.array([-(-len(ids) // 8) * 8 if len(ids) <= 32 else -(-len(ids) // 64) * 64 for ids in encoded])
        vectors = np.empty((len(texts), self._shape.width), np.float32)
        with tqdm(total=len(texts), desc="embedding", unit=" sentences", delay=2, leave=False, disable=None) as bar:
            for length in np.unique(lengths):
                rows, size = np.flatnonzero(lengths == length), _TOKENS_IN_A_BATCH // length
                for start in range(0, len(rows), size):
                    part = rows[start : start + size]
                    tokens = np.full((size, length), PAD, np.int32)
                    for place, row in enumerate(part):
                        tokens[place, : len(encoded[row])] = encoded[row]
                    vectors[part] = np.asarray(_embed(self._shape, self._params, tokens))[: len(part)]
                    bar.update(len(part))
        return vectors

    def short_query(self, text: str) -> np.ndarray:
        """Embeds a few keywords in one fixed shape, so that no request waits for the compiler."""
        ids = self._tokenizer.encode(text).ids[:16]
        return np.asarray(_embed(self._shape, self._params, np.array([ids + [PAD] * (16 - len(ids))], np.int32)))[0]


@functools.cache
def load_embedder(name: str = MINILM) -> SentenceBert:
    return SentenceBert(name)


def cached_embedder(name: str) -> Embedder:
    """Embeds each distinct sentence once on this machine, and keeps it in half precision."""
    model = load_embedder(name)

    def embed(texts: Sequence[str]) -> np.ndarray:
        keys = {text: hashlib.blake2b(text.encode(), digest_size=16).digest() for text in texts}
        found: dict[str, bytes] = {}

        def fill(missing: list[str]) -> None:
            found.update(zip(missing, (row.tobytes() for row in model(missing).astype(np.float16)), strict=True))

        try:
            path = cache_folder("embeddings") / f"{model.digest[:16]}.sqlite"
            with contextlib.closing(sqlite3.connect(path, timeout=60)) as store, store:
                store.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
                for text, key in keys.items():
                    if row := store.execute("SELECT vector FROM vectors WHERE key = ?", (key,)).fetchone():
                        found[text] = row[0]
                new = [text for text in keys if text not in found]
                fill(new)
                store.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", ((keys[t], found[t]) for t in new))
        except (sqlite3.Error, OSError) as error:
            _log.warning("Going on without the cache of sentence vectors: %s", error)
            fill([text for text in keys if text not in found])
        return np.frombuffer(b"".join(found[text] for text in texts), np.float16).reshape(len(texts), -1)

    return embed

"""Runs Hugging Face's BERT, RoBERTa, MPNet and DeBERTa-v3 checkpoints over many texts, one vector for each."""

import pathlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from exrec_jax.nn.pretrained import hub
from exrec_jax.nn.pretrained.bert_layers import BertShape, apply_layer, apply_norm, deberta_buckets, mpnet_buckets
from exrec_jax.nn.pretrained.text_packing import PackedBatch, pack
from exrec_jax.system.errors import InputError

Pooling = Callable[[np.ndarray], np.ndarray]  # From one text's [L, D] states to its vector.

_PARTS = ("query", "key", "value", "out", "attention_norm")
_BERT_NAMES = ("self.query", "self.key", "self.value", "output.dense", "output.LayerNorm")
# By model_type: the prefix of the checkpoint's names, and its names for _PARTS.
_FAMILIES = {
    "bert": ("bert.", _BERT_NAMES),
    "roberta": ("roberta.", _BERT_NAMES),
    "xlm-roberta": ("roberta.", _BERT_NAMES),
    "mpnet": ("mpnet.", ("attn.q", "attn.k", "attn.v", "attn.o", "LayerNorm")),
    "deberta-v2": ("deberta.", ("self.query_proj", "self.key_proj", "self.value_proj", *_BERT_NAMES[3:])),
}
_STANDARD = {"hidden_act": "gelu", "position_embedding_type": "absolute", "conv_kernel_size": 0}
_DEBERTA_V3 = {"share_att_key": True, "position_biased_input": False, "norm_rel_ebd": "layer_norm"}
_TEXTS_IN_A_CHUNK = 2048


def fastest_dtype() -> str:
    """Products of bfloat16 are about twice as fast as float32's on a processor with instructions for them."""
    listing = pathlib.Path("/proc/cpuinfo")
    native = jax.default_backend() != "cpu" or (listing.exists() and "avx512_bf16" in listing.read_text())
    return "bfloat16" if native else "float32"


def _read_config(folder: pathlib.Path) -> dict[str, Any]:
    config = hub.read_json(folder / "config.json")
    family = config.get("model_type")
    if family not in _FAMILIES:
        raise InputError(f"{folder} holds a {family!r} model; name one of type {', '.join(_FAMILIES)}.")
    for setting, value in (_STANDARD | (_DEBERTA_V3 if family == "deberta-v2" else {})).items():
        if config.get(setting, _STANDARD.get(setting)) != value:
            raise InputError(f"{folder} has {setting}={config.get(setting)!r}; name a model with {value!r}.")
    return {"num_attention_heads": 12, "layer_norm_eps": 1e-12, "max_position_embeddings": 512, **config}


class Bert:
    """The embedding tables, which can be most of a model, stay on the host; the layers run on JAX's default device."""

    def __init__(self, folder: pathlib.Path, dtype: str, max_tokens: int) -> None:
        self.config = config = _read_config(folder)
        family = config["model_type"]
        self.weights = weights = hub.read_weights(folder, _FAMILIES[family][0])
        self._words = weights["embeddings.word_embeddings.weight"]
        self.width = self._words.shape[1]
        sizes = (self.width, config["num_attention_heads"], len(weights["encoder.layer.0.intermediate.dense.bias"]))
        self._shape = BertShape(family, *sizes, config["layer_norm_eps"], dtype)
        self._types = self._table("token_type_embeddings", 1)
        # RoBERTa and MPNet count places from just after their padding token, which is 1.
        first_place = 0 if family in ("bert", "deberta-v2") else 2
        self._positions = self._table("position_embeddings", config["max_position_embeddings"])[first_place:]
        self._norm = jax.device_put(self._read_norm("embeddings.LayerNorm"))
        depth = sum(name.endswith(".intermediate.dense.bias") for name in weights)
        self._layers = [jax.device_put(self._read_layer(f"encoder.layer.{number}")) for number in range(depth)]
        self._relative: dict[int, jax.Array | None] = {}
        self.tokenizer = hub.read_tokenizer(folder)
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(min(max_tokens, len(self._positions)))
        self.tokenizer.encode_special_tokens = True  # A review that spells "[SEP]" is still one text.

    def _table(self, name: str, rows_if_absent: int) -> np.ndarray:
        name = f"embeddings.{name}.weight"
        return self.weights[name] if name in self.weights else np.zeros((rows_if_absent, self.width), np.float32)

    def _read_norm(self, source: str) -> dict[str, np.ndarray]:
        return {"scale": self.weights[f"{source}.weight"], "bias": self.weights[f"{source}.bias"]}

    def _read_layer(self, root: str) -> dict[str, Any]:
        names = zip(_PARTS, _FAMILIES[self._shape.family][1], strict=True)
        sources = {part: f"attention.{name}" for part, name in names}
        sources |= {"expand": "intermediate.dense", "contract": "output.dense", "output_norm": "output.LayerNorm"}
        params: dict[str, Any] = {}
        for part, source in sources.items():
            if part.endswith("_norm"):
                params[part] = self._read_norm(f"{root}.{source}")
            else:
                params[part] = {
                    "kernel": self.weights[f"{root}.{source}.weight"].astype(jnp.dtype(self._shape.dtype)).T
                }
                params[f"{part}_bias"] = self.weights[f"{root}.{source}.bias"]
        return params

    def _relative_positions(self, length: int) -> jax.Array | None:
        offsets, config = np.arange(1 - length, length), self.config
        if self._shape.family == "mpnet":
            return jnp.asarray(self.weights["encoder.relative_attention_bias.weight"][mpnet_buckets(offsets)])
        if self._shape.family == "deberta-v2":
            table = self.weights["encoder.rel_embeddings.weight"]
            rows = table[deberta_buckets(offsets, len(table) // 2, config["max_position_embeddings"])]
            return apply_norm(self._shape.epsilon, self._read_norm("encoder.LayerNorm"), rows)
        return None

    def run(self, batch: PackedBatch, encodings: Sequence[Any]) -> jax.Array:
        """Returns the last layer's states, without waiting for them."""
        tokens, places, types, segments = np.zeros((4, batch.rows * batch.length), np.int32)
        for number, start in batch.starts.items():
            encoding = encodings[number]
            span = slice(start, start + len(encoding))
            tokens[span], places[span], types[span] = encoding.ids, range(len(encoding)), encoding.type_ids
            segments[span] = number + 1
        x = self._words[tokens] + self._positions[places] + self._types.take(types, 0, mode="clip")
        states = apply_norm(self._shape.epsilon, self._norm, x.reshape(batch.rows, batch.length, -1))
        if batch.length not in self._relative:
            self._relative[batch.length] = self._relative_positions(batch.length)
        by_row = jax.device_put(segments.reshape(batch.rows, -1))
        for params in self._layers:
            states = apply_layer(self._shape, params, states, by_row, self._relative[batch.length])
        return states

    def chunks(self, texts: Sequence[Any], pooling: Pooling, label: str) -> Iterator[np.ndarray]:
        """Yields the vectors of texts, or of pairs of texts, in order, a few thousand at a time."""
        # A CPU is fastest while a batch stays in its caches.
        tokens_in_a_batch = 1024 if jax.default_backend() == "cpu" else 8192
        with tqdm(total=len(texts), desc=label, unit=" texts", delay=2, leave=False, disable=None) as bar:
            for first in range(0, len(texts), _TEXTS_IN_A_CHUNK):
                encodings = self.tokenizer.encode_batch_fast(list(texts[first : first + _TEXTS_IN_A_CHUNK]))
                lengths = [len(encoding) for encoding in encodings]
                vectors = np.empty((len(encodings), self.width), np.float32)
                for batch in pack(lengths, tokens_in_a_batch):
                    states = np.asarray(self.run(batch, encodings)).reshape(-1, self.width)
                    for number, start in batch.starts.items():
                        vectors[number] = pooling(states[start : start + lengths[number]])
                    bar.update(len(batch.starts))
                yield vectors

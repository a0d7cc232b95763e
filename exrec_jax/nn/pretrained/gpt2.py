"""Hugging Face's GPT-2 checkpoints, as the shape, tokenizer and parameters of our `GPT2`."""

import dataclasses
from typing import Any

import numpy as np

from exrec_jax.data.batching.tokenizers import BytePairTokenizer
from exrec_jax.nn.gpt2 import GPT2, gpt2_architecture
from exrec_jax.nn.pretrained import hub
from exrec_jax.system.errors import InputError

_KEY = "model.pretrained"


@dataclasses.dataclass(frozen=True)
class PretrainedShape:
    """Stored with a run, so that loading it needs no hub."""

    layers: int
    width: int
    heads: int
    feed_forward: int
    epsilon: float
    vocabulary: int
    max_positions: int

    def module(self, dropout: float, dtype: str) -> GPT2:
        shape = gpt2_architecture(self.layers, self.width, self.heads, self.feed_forward, dropout, dtype, self.epsilon)
        return GPT2(shape, self.vocabulary, self.max_positions)


def load_shape(name: str) -> PretrainedShape:
    config = hub.read_config(hub.model_folder(name, _KEY), "gpt2")
    standard = config.activation_function in ("gelu_new", "gelu_pytorch_tanh") and config.scale_attn_weights
    if not standard or config.scale_attn_by_inverse_layer_idx or not config.tie_word_embeddings:
        raise InputError(f"{name} departs from GPT-2's activation, attention scale or tied head. Try distilgpt2.")
    return PretrainedShape(
        layers=config.n_layer,
        width=config.n_embd,
        heads=config.n_head,
        feed_forward=config.n_inner or 4 * config.n_embd,
        epsilon=config.layer_norm_epsilon,
        vocabulary=config.vocab_size,
        max_positions=config.n_positions,
    )


def load_tokenizer(name: str) -> BytePairTokenizer:
    folder = hub.model_folder(name, _KEY)
    return BytePairTokenizer(hub.read_tokenizer(folder).to_str(), hub.read_config(folder, "gpt2").eos_token_id)


def load_params(name: str) -> dict[str, Any]:
    weights = hub.read_weights(hub.model_folder(name, _KEY), "transformer.")

    def pair(source: str, first: str) -> dict[str, np.ndarray]:
        return {first: weights[f"{source}.weight"], "bias": weights[f"{source}.bias"]}

    stack: dict[str, Any] = {"norm": pair("ln_f", "scale")}
    for layer in range(load_shape(name).layers):
        kernels = np.split(weights[f"h.{layer}.attn.c_attn.weight"], 3, axis=1)
        biases = np.split(weights[f"h.{layer}.attn.c_attn.bias"], 3)
        stack[f"block_{layer}"] = {
            "attention": {
                "query": {"kernel": kernels[0], "bias": biases[0]},
                "key": {"kernel": kernels[1]},
                "value": {"kernel": kernels[2], "bias": biases[2]},
                "out": pair(f"h.{layer}.attn.c_proj", "kernel"),
            },
            "norm_0": pair(f"h.{layer}.ln_1", "scale"),
            "norm_1": pair(f"h.{layer}.ln_2", "scale"),
            "expand": pair(f"h.{layer}.mlp.c_fc", "kernel"),
            "contract": pair(f"h.{layer}.mlp.c_proj", "kernel"),
        }
    return {"words": {"embedding": weights["wte.weight"]}, "positions": weights["wpe.weight"], "stack": stack}

"""Hugging Face's GPT-2, BERT, Llama and T5 families, each as an `Architecture` and a table of where its weights lie.

A table maps our path to the checkpoint's name, with {} for a layer's number. A name that ends in ".weight" is one array
that is taken as it is. Any other is a norm or a dense layer, with a weight and perhaps a bias.
"""

import dataclasses
import functools
import pathlib
from collections.abc import Callable, Collection
from typing import Any, Literal, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from exrec_jax.data.batching.tokenizers import SubwordTokenizer
from exrec_jax.nn import backend
from exrec_jax.nn.language_models import CausalLM, TextEncoder, gpt2_architecture
from exrec_jax.nn.pretrained import hub
from exrec_jax.nn.transformer import Architecture, RelativePositions
from exrec_jax.system.errors import InputError

SMOLLM = "HuggingFaceTB/SmolLM2-360M-Instruct"
_KEY = "model.pretrained"
_QKV = ("query", "key", "value")
_Model = TypeVar("_Model")
Family = Literal["gpt2", "llama", "t5"]  # By config.json's model_type.


def _blocks(root: str, **names: str) -> dict[str, str]:
    """Returns a table's rows for the layers, which the checkpoint keeps under `root`."""
    paths = {part: f"attention/{part}" if part in (*_QKV, "out") else part for part in names}
    return {f"stack/block_{{}}/{paths[part]}": f"{root}.{{}}.{name}" for part, name in names.items()}


_GPT2 = {
    "words/embedding": "wte.weight",
    "positions": "wpe.weight",
    **_blocks("h", norm_0="ln_1", query="attn.c_attn", key="attn.c_attn", value="attn.c_attn", out="attn.c_proj"),
    **_blocks("h", norm_1="ln_2", expand="mlp.c_fc", contract="mlp.c_proj"),
    "stack/norm": "ln_f",
}
_LLAMA = {
    "words/embedding": "embed_tokens.weight",
    "words/output": "lm_head.weight",
    **_blocks("layers", norm_0="input_layernorm", norm_1="post_attention_layernorm"),
    **_blocks("layers", **{part: f"self_attn.{part[0]}_proj" for part in (*_QKV, "out")}),
    **_blocks("layers", gate="mlp.gate_proj", expand="mlp.up_proj", contract="mlp.down_proj"),
    "stack/norm": "norm",
}


def _t5_table(side: str, gated: bool) -> dict[str, str]:
    root, last = f"{side}.block", "layer.2" if side == "decoder" else "layer.1"
    inner = {"gate": "wi_0", "expand": "wi_1", "contract": "wo"} if gated else {"expand": "wi", "contract": "wo"}
    table = {
        **_blocks(root, norm_0="layer.0.layer_norm", norm_1=f"{last}.layer_norm"),
        **_blocks(root, **{part: f"layer.0.SelfAttention.{part[0]}" for part in (*_QKV, "out")}),
        **_blocks(root, **{part: f"{last}.DenseReluDense.{name}" for part, name in inner.items()}),
        "stack/relative": f"{root}.0.layer.0.SelfAttention.relative_attention_bias.weight",
        "stack/norm": f"{side}.final_layer_norm",
    }
    if side == "decoder":
        crossing = {f"cross_attention/{part}": f"layer.1.EncDecAttention.{part[0]}" for part in (*_QKV, "out")}
        table |= _blocks(root, norm_2="layer.1.layer_norm", **crossing)
    return table


_BERT = {
    "words/embedding": "embeddings.word_embeddings.weight",
    "positions/embedding": "embeddings.position_embeddings.weight",
    "types/embedding": "embeddings.token_type_embeddings.weight",
    "norm": "embeddings.LayerNorm",
    **_blocks("encoder.layer", **{part: f"attention.self.{part}" for part in _QKV}),
    **_blocks("encoder.layer", out="attention.output.dense", norm_0="attention.output.LayerNorm"),
    **_blocks("encoder.layer", expand="intermediate.dense", contract="output.dense", norm_1="output.LayerNorm"),
}
_MPNET = _BERT | {
    **_blocks("encoder.layer", **{part: f"attention.attn.{part[0]}" for part in (*_QKV, "out")}),
    **_blocks("encoder.layer", norm_0="attention.LayerNorm"),
    "stack/relative": "encoder.relative_attention_bias.weight",
}
_DEBERTA = _BERT | {
    **_blocks("encoder.layer", **{part: f"attention.self.{part}_proj" for part in _QKV}),
    "stack/relative": "encoder.rel_embeddings.weight",
    "stack/relative_norm": "encoder.LayerNorm",
}
# By config.json's model_type.
_ENCODERS = {"bert": _BERT, "roberta": _BERT, "xlm-roberta": _BERT, "mpnet": _MPNET, "deberta-v2": _DEBERTA}
_STANDARD = {"hidden_act": "gelu", "position_embedding_type": "absolute", "conv_kernel_size": 0}
_DEBERTA_V3 = {"share_att_key": True, "position_biased_input": False, "norm_rel_ebd": "layer_norm"}


def _read_params(weights: hub.Weights, table: dict[str, str], shape: Architecture, stacked: bool = False) -> Any:
    """Returns the parameters that a table names, with kernels in `shape.dtype`. Stacked layers are on the device."""

    def read(path: str, name: str) -> np.ndarray:
        array = weights[name]
        if ".c_attn." in name:  # GPT-2 keeps the three projections side by side.
            array = np.split(array, 3, -1)[_QKV.index(path.split("/")[-2])]
        if not path.endswith("kernel"):
            return array
        # PyTorch's kernels are [outputs, inputs], but for GPT-2's.
        return (array if table is _GPT2 else array.T).astype(jnp.dtype(shape.dtype), copy=False)

    arrays, params = {}, dict[str, Any]()
    for path, name in table.items():
        if name.endswith(".weight"):
            arrays[path] = name
            continue
        arrays[f"{path}/{'scale' if 'norm' in path else 'kernel'}"] = f"{name}.weight"
        if shape.key_bias if path.endswith("key") else shape.bias:
            arrays[f"{path}/bias"] = f"{name}.bias"
    for path, name in arrays.items():
        layers = {path.format(n): read(path, name.format(n)) for n in range(shape.layers if "{}" in path else 1)}
        if stacked and "{}" in path:
            layers = {path.replace("block_{}", "blocks"): jax.device_put(np.stack(list(layers.values())))}
        params |= layers
    return traverse_util.unflatten_dict(params, "/")


@functools.cache
def _built(kind: Any, *arguments: Any) -> Any:
    return kind(*arguments)


def load_once(kind: Callable[..., _Model], name: str, key: str | None, exact: bool, *options: Any) -> _Model:
    """Returns the process's one `kind(folder, dtype, *options)` for a model. Errors name the config key `key`."""
    with hub.named_by(key):
        return _built(kind, hub.model_folder(name, key), "float32" if exact else backend.fastest_dtype(), *options)


def read_encoder(folder: pathlib.Path, dtype: str) -> tuple[TextEncoder, dict[str, Any], int]:
    """Returns a BERT, RoBERTa, XLM-R, MPNet or DeBERTa-v3, its parameters, and the most tokens that it can read."""
    config = hub.read_json(folder / "config.json")  # Importing transformers would take longer than all the rest.
    family = config.get("model_type")
    if family not in _ENCODERS:
        raise InputError(f"{folder} holds a {family!r} model; name one of type {', '.join(_ENCODERS)}.")
    for setting, value in (_STANDARD | (_DEBERTA_V3 if family == "deberta-v2" else {})).items():
        if config.get(setting, _STANDARD.get(setting)) != value:
            raise InputError(f"{folder} has {setting}={config.get(setting)!r}; name a model with {value!r}.")
    weights, table, longest = hub.Weights(folder), dict(_ENCODERS[family]), config.get("max_position_embeddings", 512)
    feed_forward, width = weights["encoder.layer.0.intermediate.dense.weight"].shape
    shape = Architecture(
        layers=sum(name.endswith(".intermediate.dense.bias") for name in weights.names),
        width=width,
        heads=config.get("num_attention_heads", 12),
        feed_forward=feed_forward,
        dropout=config.get("hidden_dropout_prob", 0.1),
        activation="gelu",
        epsilon=config.get("layer_norm_eps", 1e-12),
        dtype=dtype,
        float32_states=True,
        inner_dropout=False,
        relative=RelativePositions(32, 128) if family == "mpnet" else None,
    )
    if family == "deberta-v2":
        relative = RelativePositions(len(weights[table["stack/relative"]]), longest, disentangled=True)
        shape = dataclasses.replace(shape, relative=relative, attention_scale=(3 * width / shape.heads) ** -0.5)
    for optional in ("positions/embedding", "types/embedding"):
        if table[optional] not in weights.names:
            del table[optional]
    params = _read_params(weights, table, shape)
    rows = [len(params[name]["embedding"]) if name in params else 0 for name in ("words", "positions", "types")]
    # RoBERTa and MPNet count places from just after their padding token, which is 1.
    first = 0 if family in ("bert", "deberta-v2") else 2
    return TextEncoder(shape, rows[0], rows[1], rows[2], first), params, (rows[1] or longest) - first


def _rotary_frequencies(rope: dict[str, Any], head_width: int) -> np.ndarray:
    frequencies = float(rope["rope_theta"]) ** -(np.arange(0, head_width, 2) / head_width)
    if rope["rope_type"] == "default":
        return frequencies
    # Llama 3 slows the pairs that turned seldom within its first context, keeps the fast ones, and blends between.
    turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
    kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return frequencies * (kept + (1 - kept) / rope["factor"])


@dataclasses.dataclass(frozen=True)
class PretrainedShape:
    """The sizes of a model that writes. They are stored with a run, so that loading it needs no hub."""

    layers: int
    width: int
    heads: int
    feed_forward: int
    epsilon: float
    vocabulary: int
    max_positions: int
    family: Family = "gpt2"
    tied: bool = True
    activation: str = "gelu_tanh"
    gated: bool = False
    key_heads: int | None = None
    head_width: int | None = None
    rotary: tuple[float, ...] = ()
    first_token: int | None = None  # What a Llama has always had in its first place.
    # The rest is T5's.
    encoder_layers: int = 0
    relative: RelativePositions | None = None
    word_scale: float = 1.0  # The root mean square of the word vectors.
    output_scale: float = 1.0  # What the decoder's states are multiplied by, before the output matrix.

    def architecture(self, dropout: float, dtype: str, lora_rank: int = 0, encoder: bool = False) -> Architecture:
        sizes = (self.encoder_layers if encoder else self.layers, self.width, self.heads, self.feed_forward)
        shape = dataclasses.replace(gpt2_architecture(*sizes, dropout, dtype, self.epsilon), lora_rank=lora_rank)
        if self.family == "gpt2":
            return shape
        own = {name: getattr(self, name) for name in ("activation", "gated", "key_heads", "head_width", "rotary")}
        shape = dataclasses.replace(shape, float32_states=True, rms_norm=True, bias=False, **own)
        if self.relative is None:
            return shape
        relative = dataclasses.replace(self.relative, causal=not encoder)
        return dataclasses.replace(shape, relative=relative, cross_attention=not encoder, attention_scale=1.0)

    def module(self, dropout: float, dtype: str, lora_rank: int = 0) -> CausalLM:
        positions = self.max_positions if self.family == "gpt2" else 0
        return CausalLM(self.architecture(dropout, dtype, lora_rank), self.vocabulary, positions, self.tied)


def _require(folder: pathlib.Path, example: str, *rows: tuple[str, Any, list[Any]]) -> None:
    """Each row has a setting's name, its value and the values that are supported."""
    for setting, value, supported in rows:
        if value not in supported:
            raise InputError(
                f"{folder} holds a model with {setting}={value!r}, and only {' or '.join(map(repr, supported))} is "
                f"supported. Try {example}."
            )


def _gpt2_shape(folder: pathlib.Path) -> PretrainedShape:
    config = hub.read_config(folder, "gpt2")
    _require(
        folder,
        "distilgpt2",
        ("activation_function", config.activation_function, ["gelu_new", "gelu_pytorch_tanh"]),
        ("scale_attn_weights", config.scale_attn_weights, [True]),
        ("scale_attn_by_inverse_layer_idx", config.scale_attn_by_inverse_layer_idx, [False]),
        ("tie_word_embeddings", config.tie_word_embeddings, [True]),
    )
    sizes = (config.n_layer, config.n_embd, config.n_head, config.n_inner or 4 * config.n_embd)
    return PretrainedShape(*sizes, config.layer_norm_epsilon, config.vocab_size, config.n_positions)


def _llama_shape(folder: pathlib.Path) -> PretrainedShape:
    """Llama has RMS norms, rotary positions, grouped keys and SwiGLU (Touvron et al., 2023)."""
    config = hub.read_config(folder, "llama")
    rope = config.rope_parameters
    _require(
        folder,
        SMOLLM,
        ("hidden_act", config.hidden_act, ["silu"]),
        ("attention_bias", config.attention_bias, [False]),
        ("mlp_bias", config.mlp_bias, [False]),
        ("rope_type", rope["rope_type"], ["default", "llama3"]),
        ("partial_rotary_factor", rope.get("partial_rotary_factor", 1), [1]),
        ("quantization_config", getattr(config, "quantization_config", None), [None]),
    )
    return PretrainedShape(
        layers=config.num_hidden_layers,
        width=config.hidden_size,
        heads=config.num_attention_heads,
        feed_forward=config.intermediate_size,
        epsilon=config.rms_norm_eps,
        vocabulary=config.vocab_size,
        max_positions=config.max_position_embeddings,
        family="llama",
        tied=config.tie_word_embeddings,
        activation="silu",
        gated=True,
        key_heads=config.num_key_value_heads,
        head_width=config.head_dim,
        rotary=tuple(_rotary_frequencies(rope, config.head_dim).tolist()),
        first_token=config.bos_token_id,
    )


def _t5_shape(folder: pathlib.Path) -> PretrainedShape:
    """T5 has RMS norms, a bias for each relative position, and scores that are not scaled (Raffel et al., 2020)."""
    config, weights = hub.read_config(folder, "t5"), hub.Weights(folder)
    activations = {"relu": "relu", "gated-gelu": "gelu_tanh"}
    _require(
        folder,
        "google/flan-t5-small",
        ("feed_forward_proj", config.feed_forward_proj, list(activations)),
        ("quantization_config", getattr(config, "quantization_config", None), [None]),
    )
    # transformers 5 saves every T5 as tied, and says by this other key which ones really are.
    scales = hub.read_json(folder / "config.json").get("scale_decoder_outputs", config.scale_decoder_outputs)
    return PretrainedShape(
        layers=config.num_decoder_layers,
        width=config.d_model,
        heads=config.num_heads,
        feed_forward=config.d_ff,
        epsilon=config.layer_norm_epsilon,
        vocabulary=config.vocab_size,
        max_positions=0,
        family="t5",
        tied="lm_head.weight" not in weights.names,
        activation=activations[config.feed_forward_proj],
        gated=config.is_gated_act,
        head_width=config.d_kv,
        encoder_layers=config.num_layers,
        relative=RelativePositions(config.relative_attention_num_buckets, config.relative_attention_max_distance),
        word_scale=float(np.sqrt(np.square(weights["shared.weight"]).mean(dtype=np.float64))),
        output_scale=config.d_model**-0.5 if scales else 1.0,
    )


def load_shape(name: str, accepted: Collection[Family]) -> PretrainedShape:
    with hub.named_by(_KEY):
        folder = hub.model_folder(name, _KEY)
        if (family := hub.read_json(folder / "config.json").get("model_type", "")) not in accepted:
            raise InputError(f"{name} is a {family!r} model; name one of type {' or '.join(map(repr, accepted))}.")
        return {"gpt2": _gpt2_shape, "llama": _llama_shape, "t5": _t5_shape}[family](folder)


def load_tokenizer(name: str, shape: PretrainedShape) -> SubwordTokenizer:
    folder = hub.model_folder(name, _KEY)
    config = hub.read_config(folder, shape.family)
    start = config.pad_token_id if shape.family == "t5" else None
    return SubwordTokenizer(hub.read_tokenizer(folder).to_str(), int(np.ravel(config.eos_token_id)[0]), start)


def load_params(name: str, shape: PretrainedShape, kernel_dtype: str = "float32") -> dict[str, Any]:
    """Returns a "decoder" or, for T5, that with an "encoder" and the "words" that they share."""
    weights = hub.Weights(hub.model_folder(name, _KEY))
    if shape.family != "t5":
        table = _GPT2 if shape.family == "gpt2" else _llama_table(shape.tied)
        return {"decoder": _read_params(weights, table, shape.architecture(0, kernel_dtype))}
    params = {"words": {"embedding": weights["shared.weight"]}}
    if not shape.tied:
        params["words"]["output"] = weights["lm_head.weight"]
    for side in ("encoder", "decoder"):
        architecture = shape.architecture(0, kernel_dtype, encoder=side == "encoder")
        params[side] = _read_params(weights, _t5_table(side, shape.gated), architecture)["stack"]
    return params


def _llama_table(tied: bool) -> dict[str, str]:
    return {path: name for path, name in _LLAMA.items() if path != "words/output" or not tied}


def read_llama(folder: pathlib.Path, dtype: str) -> CausalLM:
    return _llama_shape(folder).module(0.0, dtype)


def read_llama_params(folder: pathlib.Path, model: CausalLM, stacked: bool = False) -> dict[str, Any]:
    """Returns the parameters on the default device. `stacked` suits inference, as `Transformer` explains."""
    params = _read_params(hub.Weights(folder), _llama_table(model.tied), model.shape, stacked)
    params["words"] = jax.tree.map(lambda rows: jnp.asarray(rows, model.shape.dtype), params["words"])
    return jax.device_put(params)

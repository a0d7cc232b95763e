"""A random Llama with what SmolLM2 lacks: an untied head, Llama 3's rotary scaling and heads of their own width."""

import json

import numpy as np
import safetensors.numpy
import tokenizers

SPECIAL = ["<|start|>", "<|end|>", "<|stop|>"]
TEMPLATE = (
    "{% for message in messages %}<|start|>{{ message.role }}\n{{ message.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
_ROPE = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32}
_CONFIG = {
    "model_type": "llama",
    "vocab_size": 259,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 12,
    "rope_theta": 100.0,
    "rope_scaling": {"rope_type": "llama3", **_ROPE},
    "eos_token_id": 1,
}
_KERNELS = {
    "self_attn.q_proj": (48, 16),
    "self_attn.k_proj": (24, 16),
    "self_attn.v_proj": (24, 16),
    "self_attn.o_proj": (16, 48),
    "mlp.gate_proj": (24, 16),
    "mlp.up_proj": (24, 16),
    "mlp.down_proj": (16, 24),
}


def write_llama(folder, template=TEMPLATE, **settings):
    """Saves it as Hugging Face would. Each byte of a text is a token."""
    folder.mkdir(exist_ok=True)
    vocabulary = [*SPECIAL, *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = tokenizers.ByteLevelBPETokenizer({token: number for number, token in enumerate(vocabulary)}, [])
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.save(str(folder / "tokenizer.json"))
    described = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(described))
    (folder / "config.json").write_text(json.dumps(_CONFIG | settings))

    # Unlike a Generator's, a RandomState's numbers are the same in every version of NumPy.
    random = np.random.RandomState(0)
    shapes = {"model.embed_tokens": (259, 16), "lm_head": (259, 16), "model.norm": (16,)}
    for layer in range(2):
        norms = dict.fromkeys(("input_layernorm", "post_attention_layernorm"), (16,))
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in (_KERNELS | norms).items()}
    weights = {f"{name}.weight": random.normal(len(shape) == 1, 0.3, shape) for name, shape in shapes.items()}
    safetensors.numpy.save_file({k: v.astype(np.float32) for k, v in weights.items()}, folder / "model.safetensors")
    return folder

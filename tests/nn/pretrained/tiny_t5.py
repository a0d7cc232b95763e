"""A random T5 of either kind: the first, with ReLU and a tied head, or Flan-T5's, gated and with a head of its own."""

import itertools
import json
import string

import numpy as np
import safetensors.numpy
import tokenizers

SPECIAL = ["<pad>", "</s>", "<unk>"]
_PIECES = [*SPECIAL, "▁", *string.ascii_letters, *".,'!", "▁the", "▁room", "▁was", "▁and", "▁is", "▁very"]
# As in the real ones, there are more rows than pieces, and the heads do not add up to the width.
_SIZES = {"vocab_size": 72, "d_model": 16, "d_kv": 6, "num_heads": 2, "d_ff": 24}
_CONFIG = {
    "model_type": "t5",
    "num_layers": 2,
    "num_decoder_layers": 1,
    "relative_attention_num_buckets": 8,
    "relative_attention_max_distance": 20,
    "decoder_start_token_id": 0,
}


def write_t5(folder, flan=True, **settings):
    """Saves it as Hugging Face would."""
    folder.mkdir(exist_ok=True)
    tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram([(piece, -1.0) for piece in _PIECES], 2))
    tokenizer.pre_tokenizer, tokenizer.decoder = tokenizers.pre_tokenizers.Metaspace(), tokenizers.decoders.Metaspace()
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.save(str(folder / "tokenizer.json"))
    kind = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False} if flan else {}
    (folder / "config.json").write_text(json.dumps(_CONFIG | _SIZES | kind | settings))

    shapes = {"shared": (72, 16), **({"lm_head": (72, 16)} if flan else {})}
    attention = {**dict.fromkeys("qkv", (12, 16)), "o": (16, 12)}
    inner = {**dict.fromkeys(["wi_0", "wi_1"] if flan else ["wi"], (24, 16)), "wo": (16, 24)}
    for side, layers, crossing in (("encoder", 2, {}), ("decoder", 1, {"EncDecAttention": attention})):
        parts = {"SelfAttention": attention, **crossing, "DenseReluDense": inner}
        shapes[f"{side}.final_layer_norm"] = (16,)
        shapes[f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias"] = (8, 2)
        for layer, (place, part) in itertools.product(range(layers), enumerate(parts)):
            own = {"layer_norm": (16,), **{f"{part}.{name}": shape for name, shape in parts[part].items()}}
            shapes |= {f"{side}.block.{layer}.layer.{place}.{name}": shape for name, shape in own.items()}
    # Unlike a Generator's, a RandomState's numbers are the same in every version of NumPy.
    random = np.random.RandomState(0)
    weights = {f"{name}.weight": random.normal(len(shape) == 1, 0.3, shape) for name, shape in shapes.items()}
    safetensors.numpy.save_file({k: v.astype(np.float32) for k, v in weights.items()}, folder / "model.safetensors")
    return folder

"""Tiny random checkpoints of each encoder family, written alike for the recorder and for the tests."""

import json
import zlib

import numpy as np
import safetensors.numpy
import tokenizers

WORDS = ("<s>", "<pad>", "</s>", "<unk>", "the", "tone", "is", "warm", "not", "loud", "cable", "hums")
# The last reaches the logarithmic buckets of relative positions.
TEXTS = ["the tone is warm", "loud", "the cable hums not", "", "warm tone not loud the cable " * 24]
PAIRS = [(TEXTS[0], "warm tone"), (TEXTS[2], "the cable is loud"), (TEXTS[4], "not warm")]
_SHARED = {
    **{"vocab_size": len(WORDS), "hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 24},
    **{"num_hidden_layers": 2, "max_position_embeddings": 200, "layer_norm_eps": 1e-7, "pad_token_id": 1},
}
_DEBERTA_V3 = {
    **{"relative_attention": True, "position_buckets": 32, "pos_att_type": ["p2c", "c2p"], "share_att_key": True},
    **{"norm_rel_ebd": "layer_norm", "position_biased_input": False, "type_vocab_size": 0, "pooler_hidden_size": 16},
}
CONFIGS = {
    "bert": {**_SHARED, "id2label": {0: "entailment", 1: "not_entailment"}},
    "roberta": {**_SHARED, "type_vocab_size": 1, "id2label": {0: "CONTRADICTION", 1: "NEUTRAL", 2: "ENTAILMENT"}},
    "deberta-v2": {**_SHARED, **_DEBERTA_V3, "id2label": {0: "contradiction", 1: "entailment", 2: "neutral"}},
    "mpnet": _SHARED,
}


def make_tokenizer(family):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(list(WORDS[:4]))
    pair = "<s> $A </s> </s> $B </s>" if family == "roberta" else "<s> $A </s> $B:1 </s>:1"
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("<s> $A </s>", pair, [("<s>", 0), ("</s>", 2)])
    return tokenizer


def make_weights(shapes):
    def draw(name, shape):
        return np.random.RandomState(zlib.crc32(name.encode())).normal(name.endswith("Norm.weight"), 0.3, shape)

    return {name: draw(name, shape).astype(np.float32) for name, shape in shapes.items()}


def write_checkpoint(folder, family, shapes, **settings):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps({"model_type": family, **CONFIGS[family], **settings}))
    make_tokenizer(family).save(str(folder / "tokenizer.json"))
    safetensors.numpy.save_file(make_weights(shapes), folder / "model.safetensors")
    return folder

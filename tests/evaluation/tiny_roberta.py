"""A tiny random RoBERTa with byte pairs, written alike for the recorder of BERTScore and for its test."""

import json

import safetensors.numpy
import tokenizers

from tests.nn.pretrained.tiny_encoders import make_weights

LAYER = 2
PAIRS = [
    ("the tone is warm", "the tone is warm"),
    ("the tone is warm", "The cable hums, a lot!"),
    ("  the amp is loud ", "loud"),
    ("the <unk> is warm", "the tone is <unk>"),
    ("naïve 房间 🙂", "the room"),
    ("it hums", ""),
    ("it hums", " "),
    ("the tone " * 300, "the warm tone"),
]
_MERGES = [("Ġ", "t"), ("h", "e"), ("Ġt", "he"), ("i", "s"), ("Ġ", "is"), ("o", "n"), ("Ġt", "on"), ("Ġton", "e")]
_SPECIAL = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
_TOKENS = [*_SPECIAL, *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), *map("".join, _MERGES)]
CONFIG = {
    **{"model_type": "roberta", "vocab_size": len(_TOKENS), "hidden_size": 16, "num_attention_heads": 2},
    **{"intermediate_size": 24, "num_hidden_layers": 3, "max_position_embeddings": 66, "type_vocab_size": 1},
}


def write_checkpoint(folder, shapes):
    vocabulary = {token: number for number, token in enumerate(_TOKENS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, _MERGES))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.add_special_tokens(_SPECIAL)
    tokenizer.save(str(folder / "tokenizer.json"))
    tokenizer.model.save(str(folder))
    (folder / "config.json").write_text(json.dumps(CONFIG))
    (folder / "tokenizer_config.json").write_text(json.dumps({"model_max_length": 64}))
    safetensors.numpy.save_file(make_weights(shapes), folder / "model.safetensors", {"format": "pt"})
    return folder

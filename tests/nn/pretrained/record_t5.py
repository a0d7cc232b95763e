"""Writes t5.json from Hugging Face's own T5. Run `python -m tests.nn.pretrained.record_t5` where torch is."""

import json
import pathlib
import tempfile

import torch
import transformers

from tests.nn.pretrained.tiny_t5 import write_t5

KEYWORD, SENTENCES = "room", ["The room was very quiet, and it's clean.", "We loved the view!"]
TEXT = "The room is quiet and clean, and it has a view."


def record(name, every):
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(name)
    model = transformers.T5ForConditionalGeneration.from_pretrained(name, dtype=torch.float32).eval()
    source, words = (
        [*tokenizer.encode(text, add_special_tokens=False), 1] for text in (" ".join([KEYWORD, *SENTENCES]), TEXT)
    )
    with torch.no_grad():
        logits = model(torch.tensor([source]), labels=torch.tensor([words])).logits[0]
    return {
        "words": words,
        "every": every,
        "logits": logits[:, ::every].double().round(decimals=5).tolist(),
        "loss": torch.nn.functional.cross_entropy(logits, torch.tensor(words), reduction="sum").item(),
    }


def main():
    recorded = {"transformers": transformers.__version__, "keyword": KEYWORD, "sentences": SENTENCES, "text": TEXT}
    recorded["google/flan-t5-small"] = record("google/flan-t5-small", 2503)
    for kind in ("first", "flan"):
        with tempfile.TemporaryDirectory() as folder:
            recorded[kind] = record(write_t5(pathlib.Path(folder), kind == "flan"), 17)
    pathlib.Path(__file__).with_name("t5.json").write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    main()

"""Writes reference.json from Hugging Face's own implementations. It needs torch and sentence-transformers."""

import json
import pathlib

import torch
import transformers
from sentence_transformers import SentenceTransformer

PROMPT = " the room was clean , and the café downstairs serves 3 kinds of tea"
SENTENCES = ["The room was clean.", "ok", "Überraschend gute Akustik, though the strings buzz above the twelfth fret"]
EVERY = 997


def main():
    recorded = {"transformers": transformers.__version__, "prompt": PROMPT, "every": EVERY, "sentences": SENTENCES}
    for name in ("distilbert/distilgpt2", "openai-community/gpt2"):
        tokens = transformers.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt").input_ids
        with torch.no_grad():
            logits = transformers.AutoModelForCausalLM.from_pretrained(name).eval()(tokens).logits[0]
        recorded[name.partition("/")[2]] = {
            "tokens": tokens[0].tolist(),
            "best": logits.argmax(-1).tolist(),
            "logits": logits[:, ::EVERY].double().round(decimals=5).tolist(),
        }
    vectors = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(SENTENCES)
    recorded["minilm"] = vectors.astype(float).round(6).tolist()
    pathlib.Path(__file__).with_name("reference.json").write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    main()

"""Writes llama.json from Hugging Face's own Llama. Run `python -m tests.nn.pretrained.record_llama` where torch is."""

import json
import pathlib
import tempfile

import torch
import transformers

from tests.nn.pretrained.tiny_llama import write_llama

CHAT = [
    {"role": "system", "content": "Answer in one short sentence."},
    {"role": "user", "content": "The café has 12 tables. What is the capital of France?"},
]


def record(name, every):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    tokens = torch.tensor([tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, return_dict=False)])
    with torch.no_grad():
        logits = model(tokens).logits[0]
        reply = model.generate(tokens, do_sample=False, max_new_tokens=16)[0, tokens.shape[1] :]
    return {
        "tokens": tokens[0].tolist(),
        "best": logits.argmax(-1).tolist(),
        "every": every,
        "logits": logits[:, ::every].double().round(decimals=5).tolist(),
        "reply": tokenizer.decode(reply, skip_special_tokens=True),
    }


def main():
    recorded = {"transformers": transformers.__version__, "chat": CHAT}
    recorded["smollm"] = record("HuggingFaceTB/SmolLM2-135M-Instruct", 2503)
    with tempfile.TemporaryDirectory() as folder:
        recorded["tiny"] = record(write_llama(pathlib.Path(folder)), 37)
    pathlib.Path(__file__).with_name("llama.json").write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    main()

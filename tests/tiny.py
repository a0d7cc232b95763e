"""Every model at a size that trains in seconds, and a corpus to match."""

import functools
import json

from exrec_jax.data.corpus.sample import ten_guests

_TRANSFORMER = {"layers": 1, "width": 16, "heads": 2, "feed_forward": 32}
_RECURRENT = {"embedding_width": 16, "width": 16, "rating_layers": 1}
MODELS = {
    "peter": _TRANSFORMER,
    "diffusion": {**_TRANSFORMER, "encoder_layers": 1},
    "cvae": {**_TRANSFORMER, "encoder_layers": 1, "plain_widths": [], "latent_widths": [8, 4]},
    "nrt": _RECURRENT,
    "nete": _RECURRENT,
    "att2seq": {"id_width": 16, "width": 32, "layers": 1},
    "pepler": {"rating": "mf"},
}
TRAIN = {
    "batch_size": 16,
    "max_steps": 8,
    "optimizer": "adamw",
    "learning_rate": 0.02,
    "id_dropout": 0.1,
    "checkpoint_every_steps": 4,
    "log_every_steps": 1,
    "tensorboard": False,
}


def settings(name, gpt2_folder=None):
    """Nested settings for a model. One that `MODELS` does not list runs at its default size."""
    chosen = {"model": {"name": name, **MODELS.get(name, {})}, "train": dict(TRAIN), "eval": {"batch_size": 16}}
    if name == "pepler":
        chosen["model"]["pretrained"] = str(gpt2_folder)
    if name == "diffusion":
        chosen["persona"] = {"encoder": "lexical", "sentences": 2}
    return chosen


def write_config(path, chosen):
    path.write_text(f"def get_config():\n    return {chosen!r}\n")
    return path


corpus = functools.cache(ten_guests)


def write_gpt2(folder):
    """Saves a random GPT-2 of width 16 as Hugging Face would."""
    import numpy as np
    import safetensors.numpy
    import tokenizers

    tokenizer = tokenizers.ByteLevelBPETokenizer()
    texts = corpus().splits["train"]["text"].to_pylist()
    tokenizer.train_from_iterator(texts, 600, special_tokens=["<|endoftext|>"], show_progress=False)
    tokenizer.save(str(folder / "tokenizer.json"))
    size, width, random = tokenizer.get_vocab_size(), 16, np.random.default_rng(0)
    config = {"model_type": "gpt2", "vocab_size": size, "n_embd": width, "n_layer": 2, "n_head": 2, "n_positions": 64}
    (folder / "config.json").write_text(json.dumps({**config, "bos_token_id": 0, "eos_token_id": 0}))
    kernels = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
    weights = {"wte.weight": random.normal(0, 0.1, (size, width)), "wpe.weight": random.normal(0, 0.1, (64, width))}
    for layer in range(2):
        for name, (rows, columns) in kernels.items():
            weights[f"h.{layer}.{name}.weight"] = random.normal(0, 0.1, (rows * width, columns * width))
            weights[f"h.{layer}.{name}.bias"] = np.zeros(columns * width)
    for name in ("ln_f", "h.0.ln_1", "h.0.ln_2", "h.1.ln_1", "h.1.ln_2"):
        weights |= {f"{name}.weight": np.ones(width), f"{name}.bias": np.zeros(width)}
    safetensors.numpy.save_file({k: v.astype(np.float32) for k, v in weights.items()}, folder / "model.safetensors")
    return folder

"""Finds a pretrained model's files, by Hugging Face name or in a folder, and reads them without PyTorch."""

import functools
import os
import pathlib
from typing import Any

import numpy as np

from exrec_jax.errors import InputError

_FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json", "vocab.*", "merges.txt"]
_FULL_NAMES = {"gpt2": "openai-community/gpt2", "distilgpt2": "distilbert/distilgpt2"}


def _has_weights(folder: pathlib.Path) -> bool:
    return (folder / "config.json").is_file() and (folder / "model.safetensors").is_file()


@functools.cache
def model_folder(name: str, key: str) -> pathlib.Path:
    """Returns a local folder with the model, from the cache if it is there. `key` is the config key that named it."""
    if os.path.isdir(name):
        if not _has_weights(pathlib.Path(name)):
            raise InputError(
                f"{key}: the folder {name} needs config.json and model.safetensors. "
                "Save the model with transformers' save_pretrained(), which writes both."
            )
        return pathlib.Path(name)
    import huggingface_hub

    repository, cause = _FULL_NAMES.get(name, name), "it has no model.safetensors"
    for offline in (True, False):
        try:
            found = huggingface_hub.snapshot_download(repository, allow_patterns=_FILES, local_files_only=offline)
        except Exception as error:  # The hub's client and its HTTP library raise many unrelated types.
            cause = type(error).__name__
            continue
        if _has_weights(pathlib.Path(found)):
            return pathlib.Path(found)
    alternative = ", or use --set persona.encoder=lexical, which needs no download" if key == "persona.encoder" else ""
    raise InputError(
        f"The model {name!r} is not a folder, is not in the Hugging Face cache, and could not be downloaded ({cause}). "
        f"Check the name and the network; or run `hf download {repository} --local-dir FOLDER` on a machine that is "
        f"online, copy the folder here and pass --set {key}=FOLDER{alternative}."
    )


def _transformers() -> Any:
    # Without this it prints that PyTorch is missing, which is as it should be.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    import transformers

    return transformers


def read_config(folder: pathlib.Path, model_type: str) -> Any:
    try:
        config = _transformers().AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except (ValueError, OSError) as error:
        raise InputError(f"Cannot read {folder / 'config.json'}: {error}") from error
    if config.model_type != model_type:
        raise InputError(f"{folder} holds a {config.model_type!r} model; name one of type {model_type!r}.")
    return config


def read_tokenizer(folder: pathlib.Path) -> Any:
    """Returns the model's `tokenizers.Tokenizer`."""
    if not any((folder / name).is_file() for name in ("tokenizer.json", "vocab.json", "vocab.txt")):
        raise InputError(f"{folder} has no tokenizer. Save it there with the tokenizer's save_pretrained().")
    return _transformers().AutoTokenizer.from_pretrained(folder, trust_remote_code=False).backend_tokenizer


def read_weights(folder: pathlib.Path, prefix: str) -> dict[str, np.ndarray]:
    """Returns float32 arrays by name, less `prefix`, which some checkpoints have and some lack."""
    import safetensors.numpy

    try:
        weights = safetensors.numpy.load_file(folder / "model.safetensors")
    except safetensors.SafetensorError as error:
        raise InputError(f"{folder / 'model.safetensors'} is damaged ({error}). Download it again.") from error
    return {name.removeprefix(prefix): value.astype(np.float32, copy=False) for name, value in weights.items()}

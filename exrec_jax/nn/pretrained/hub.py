"""Finds a pretrained model's files, by Hugging Face name or in a folder, and reads them without PyTorch."""

import contextlib
import functools
import hashlib
import json
import os
import pathlib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401  It teaches NumPy the name "bfloat16", which safetensors asks for.
import numpy as np

from exrec_jax.system.errors import InputError

_INDEX = "model.safetensors.index.json"
_FILES = [
    *("config.json", "model.safetensors", "model-*-of-*.safetensors", _INDEX),
    *("tokenizer.json", "tokenizer_config.json", "vocab.*", "merges.txt", "special_tokens_map.json"),
    *("chat_template.jinja", "generation_config.json"),
    *("modules.json", "*Pooling/config.json", "sentence_bert_config.json", "config_sentence_transformers.json"),
]
_TOKENIZERS = (["tokenizer.json"], ["vocab.txt"], ["vocab.json", "merges.txt"])
_FULL_NAMES = {"gpt2": "openai-community/gpt2", "distilgpt2": "distilbert/distilgpt2"}
# A checkpoint with a head puts one of these before the names of the rest.
_BODY = re.compile(r"^(transformer|model|bert|roberta|mpnet|deberta)\.")
# The first BERT checkpoints keep TensorFlow's names for a norm's weight and bias.
_OLD_NORM_NAMES = {"LayerNorm.gamma": "LayerNorm.weight", "LayerNorm.beta": "LayerNorm.bias"}
_CONVERT = "Where PyTorch is installed, load the model with transformers and call save_pretrained(FOLDER)"


@contextlib.contextmanager
def named_by(key: str | None) -> Iterator[None]:
    """Begins the message of any InputError with the config key that asked for the model, if one did."""
    try:
        yield
    except InputError as error:
        if key is None:
            raise
        raise InputError(f"{key}: {str(error).removeprefix(f'{key}: ')}") from error


class Pin(NamedTuple):
    """What a run records of a model. `revision` is its commit on the Hub, if it came from there."""

    name: str
    revision: str | None
    fingerprint: str


class PinnedName(str):
    """A model's name or folder that must turn out to be the pinned model, whenever it comes to be loaded."""

    pin: Pin


def pin_of(name: str, key: str | None) -> Pin:
    if isinstance(name, PinnedName):
        return name.pin
    folder = model_folder(name, key)
    return Pin(name, folder.name if folder.parent.name == "snapshots" else None, fingerprint(folder))


def pinned(name: str, pin: Pin) -> PinnedName:
    result = PinnedName(name)
    result.pin = pin
    return result


def model_folder(name: str, key: str | None) -> pathlib.Path:
    """Returns a local folder with the model, from the cache if it is there. `key` is the config key that named it."""
    with named_by(key):
        return _checked_folder(str(name), key, name.pin if isinstance(name, PinnedName) else None)


@functools.cache
def _checked_folder(name: str, key: str | None, pin: Pin | None) -> pathlib.Path:
    folder = _whole_folder(name, key, None)
    if pin is None or fingerprint(folder) == pin.fingerprint:
        return folder
    if pin.revision and name == pin.name:  # Its main branch has moved on.
        with contextlib.suppress(InputError):
            if fingerprint(earlier := _whole_folder(name, key, pin.revision)) == pin.fingerprint:
                return earlier
    get = (
        f"Run `hf download {pin.name} --revision {pin.revision} --local-dir FOLDER`"
        if pin.revision
        else "Find that one"
    )
    raise InputError(
        f"{name} is not the model that this run was made with: its fingerprint is {fingerprint(folder)}, and that of "
        f"{pin.name} was {pin.fingerprint}. {get} and pass --set {key}=FOLDER, or train again."
    )


def _whole_folder(name: str, key: str | None, revision: str | None) -> pathlib.Path:
    path = pathlib.Path(name).expanduser()
    folder = path if name and path.is_dir() else _download(_FULL_NAMES.get(name, name), key, revision)
    if missing := _missing(folder):
        raise InputError(f"{name} has no {missing}. {_cure(missing)}")
    return folder


def _cure(missing: str) -> str:
    if missing == "model.safetensors":
        return f"Weights in a .bin file are a pickle, which only PyTorch reads. {_CONVERT}; then name that folder."
    if missing == "tokenizer.json":
        return "Save it beside the weights with the tokenizer's save_pretrained()."
    return "Copy the whole model again, or save it with transformers' save_pretrained()."


def _missing(folder: pathlib.Path) -> str | None:
    for path in (folder / "config.json", *weight_files(folder)):
        if not path.is_file():
            return path.name
    return None if any(all((folder / f).is_file() for f in files) for files in _TOKENIZERS) else "tokenizer.json"


def _download(repository: str, key: str | None, revision: str | None) -> pathlib.Path:
    import huggingface_hub

    fetch = functools.partial(huggingface_hub.snapshot_download, repository, revision=revision, allow_patterns=_FILES)
    try:
        with contextlib.suppress(huggingface_hub.errors.LocalEntryNotFoundError):
            if not _missing(cached := pathlib.Path(fetch(local_files_only=True))):
                return cached
        folder = pathlib.Path(fetch())
        if _missing(folder):
            # Where the Hub does not answer, the client may hand back a partial cache as if it were the model.
            huggingface_hub.model_info(repository)
        return folder
    except huggingface_hub.errors.HFValidationError as error:
        raise InputError(f"{repository!r} is neither a folder nor a Hugging Face name such as OWNER/MODEL.") from error
    except Exception as error:  # The hub's client and its HTTP library raise many unrelated types.
        config = huggingface_hub.try_to_load_from_cache(repository, "config.json", revision=revision)
        missing = _missing(pathlib.Path(config).parent) if isinstance(config, str) else None
        if isinstance(config, str) and not missing:
            return pathlib.Path(config).parent  # Another program fetched it, without some files that we can spare.
        raise InputError(_why_not_downloaded(repository, key, missing, error)) from error


def _why_not_downloaded(repository: str, key: str | None, missing: str | None, error: BaseException) -> str:
    from huggingface_hub import errors

    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, errors.GatedRepoError):
        return (
            f"{repository} is gated. Accept its terms at https://huggingface.co/{repository}, "
            "then run `hf auth login` or set HF_TOKEN."
        )
    if isinstance(error, errors.RepositoryNotFoundError):
        return (
            f"{repository} is not a folder, and the Hub has no public model of that name. "
            "Check the spelling; for a private model, run `hf auth login` or set HF_TOKEN."
        )
    if isinstance(error, errors.OfflineModeIsEnabled):
        cause = "HF_HUB_OFFLINE forbids downloads. Unset it"
    elif isinstance(error, errors.HfHubHTTPError):
        cause = f"the Hub answered with status {error.response.status_code}. Check any token or proxy, and try again"
    else:
        cause = f"the download failed ({type(error).__name__}: {error}). Check the network and the free space"
    state = (
        f"is only partly in the Hugging Face cache (no {missing})" if missing else "is not in the Hugging Face cache"
    )
    if key is None:
        return (
            f"{repository} {state}, and {cause}; or run `hf download {repository}` on a machine that is online and "
            "copy its Hugging Face cache (~/.cache/huggingface/hub) here."
        )
    lexical = f". A new run can do without: --set {key}=lexical" if key == "persona.encoder" else ""
    return (
        f"{repository} {state}, and {cause}; or run `hf download {repository} --local-dir FOLDER` on a machine that "
        f"is online, copy the folder here and pass --set {key}=FOLDER{lexical}."
    )


def read_json(path: pathlib.Path) -> dict[str, Any]:
    return _parsed(path, dict)


def _parsed(path: pathlib.Path, kind: type = list) -> Any:
    try:
        return kind(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot read {path} ({error}). Delete it and fetch it again.") from error


def _transformers() -> Any:
    # Without this it prints that PyTorch is missing, which is as it should be.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    import transformers

    return transformers


def read_config(folder: pathlib.Path, model_type: str) -> Any:
    """Returns config.json with transformers' defaults filled in."""
    try:
        config = _transformers().AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except (ValueError, OSError) as error:
        raise InputError(f"Cannot read {folder / 'config.json'}: {error}") from error
    if config.model_type != model_type:
        raise InputError(f"{folder} holds a {config.model_type!r} model; name one of type {model_type!r}.")
    return config


def read_tokenizer(folder: pathlib.Path) -> Any:
    """Returns the model's `tokenizers.Tokenizer`. Only a bare vocabulary needs the slow import of transformers."""
    import tokenizers

    path = folder / "tokenizer.json"
    if not path.is_file():
        return read_chat_tokenizer(folder).backend_tokenizer
    try:
        return tokenizers.Tokenizer.from_file(str(path))
    except Exception as error:  # tokenizers raises no narrower type.
        raise InputError(f"{path} is damaged ({error}). Delete it and fetch it again.") from error


def read_chat_tokenizer(folder: pathlib.Path) -> Any:
    """Returns transformers' own tokenizer, which knows the chat template."""
    try:
        return _transformers().AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # tokenizers raises no narrower type.
        raise InputError(f"The tokenizer in {folder} is damaged ({error}). Delete it and fetch it again.") from error


class SentenceSettings(NamedTuple):
    """How a Sentence-Transformers model makes a vector. The defaults are for a model that does not say."""

    pooling: str = "mean"
    query_prompt: str = ""
    document_prompt: str = ""
    lower_case: bool = False
    max_tokens: int = 256


def read_sentence_settings(folder: pathlib.Path) -> SentenceSettings:
    if not (folder / "modules.json").is_file():
        return SentenceSettings()
    paths = {module["type"].rpartition(".")[2]: module["path"] for module in _parsed(folder / "modules.json")}
    if paths.keys() - {"Normalize"} != {"Transformer", "Pooling"}:
        raise InputError(
            f"{folder} has the modules {', '.join(paths)}. Name a model that only pools its token vectors."
        )
    pooling = read_json(folder / paths["Pooling"] / "config.json")
    own, general = (
        read_json(path) if path.is_file() else {}
        for path in (folder / "sentence_bert_config.json", folder / "config_sentence_transformers.json")
    )
    prompts = general.get("prompts") or {}
    default = prompts.get(general.get("default_prompt_name"), "")
    document = next((prompts[name] for name in ("document", "passage", "corpus") if prompts.get(name)), default)
    query = prompts.get("query") or default
    if (query or document) and not pooling.get("include_prompt", True):
        raise InputError(f"{folder} leaves its prompt out of the pooling, which is not supported. Name another model.")
    # Earlier versions of the library wrote a flag for each mode, such as pooling_mode_cls_token.
    flagged = "+".join(key.split("_")[2] for key, on in pooling.items() if key.startswith("pooling_mode_") and on)
    length = own.get("max_seq_length") or read_json(folder / "tokenizer_config.json").get("model_max_length", 512)
    mode = str(pooling.get("pooling_mode", flagged))
    return SentenceSettings(mode, query, document, bool(own.get("do_lower_case")), int(length))


def fingerprint(folder: pathlib.Path) -> str:
    """Names a model by its weights and by how it pools and prompts, which do not change when it is saved again."""
    files = tuple((path, path.stat().st_mtime_ns) for path in weight_files(folder))
    return _digest(files, read_sentence_settings(folder)._replace(max_tokens=0))


@functools.cache
def _digest(files: tuple[tuple[pathlib.Path, int], ...], settings: SentenceSettings) -> str:
    whole = hashlib.sha256(json.dumps(settings).encode())
    for path, _ in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: whole)
    return whole.hexdigest()[:16]


def weight_files(folder: pathlib.Path) -> list[pathlib.Path]:
    if (folder / "model.safetensors").is_file() or not (folder / _INDEX).is_file():
        return [folder / "model.safetensors"]
    return [folder / name for name in sorted(set(read_json(folder / _INDEX).get("weight_map", {}).values()))]


class Weights:
    """A checkpoint's arrays by name, in float32. Each is read when asked for, so a model is never in memory twice."""

    def __init__(self, folder: pathlib.Path) -> None:
        self._folder = folder
        self._places: dict[str, tuple[pathlib.Path, str]] = {}
        for path in weight_files(folder):
            with _open(path) as file:
                self._places |= {_usual_name(name): (path, name) for name in file.keys()}  # noqa: SIM118
        self.names = self._places.keys()

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._places:
            raise InputError(f"{self._folder} has no weights for {name}, so it is another kind of model than needed.")
        path, stored_name = self._places[name]
        with _open(path) as file:
            return file.get_tensor(stored_name).astype(np.float32, copy=False)


def _usual_name(stored: str) -> str:
    return re.sub(r"LayerNorm\.(gamma|beta)$", lambda old: _OLD_NORM_NAMES[old[0]], _BODY.sub("", stored))


def _open(path: pathlib.Path) -> Any:
    import safetensors

    try:
        return safetensors.safe_open(path, "numpy")
    except safetensors.SafetensorError as error:
        # In the Hugging Face cache, `path` is a link, and the client would only link it again.
        raise InputError(f"{path} is damaged ({error}). Delete {path.resolve()} and fetch it again.") from error

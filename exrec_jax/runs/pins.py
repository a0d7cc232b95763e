"""A run's record of its pretrained models, so that no other model can take the place of one unnoticed."""

import contextlib
import dataclasses
from typing import Any

from exrec_jax.config.schema import LEXICAL, Config
from exrec_jax.nn.pretrained import hub
from exrec_jax.runs.folder import RunFolder
from exrec_jax.system.errors import InputError

# A run holds these models' vectors. Their keys may change, but only to name another copy of the same model.
ENCODER_KEYS = ("persona.encoder", "grounding.encoder")


def named_models(config: Config) -> dict[str, str]:
    """Returns the pretrained models that training and answering load, by config key. An encoder may be "auto"."""
    names = {"model.pretrained": config.network.model.pretrained_gpt2 if config.network else None}
    if config.persona:
        names["persona.encoder"] = config.persona.encoder
    if grounding := config.grounding:
        names |= {"grounding.encoder": grounding.encoder, "grounding.writer": grounding.writer}
        if grounding.writer or config.generates:
            names["grounding.checker"] = grounding.checker
    return {key: name for key, name in names.items() if name and name != LEXICAL}


def record(config: Config) -> dict[str, dict[str, Any]]:
    """Returns what a manifest says under "pretrained". An update does not stop for a model that it did not need."""
    pins = {}
    for key, name in named_models(config).items():
        with contextlib.suppress(InputError):
            pins |= {} if name == "auto" else {key: hub.pin_of(name, key)._asdict()}
    return pins


def with_pins(config: Config, run: RunFolder) -> Config:
    """Returns the config with names that hold each model to the run's record. Only a stand-in is checked at once."""
    recorded, names, stored = run.manifest().get("pretrained", {}), named_models(config), run.config()
    # The reader of reviews knows its own encoder from any other.
    for key in set(ENCODER_KEYS) - {"grounding.encoder"}:
        section = key.partition(".")[0]
        if getattr(stored, section) and getattr(stored, section).encoder != getattr(config, section).encoder:
            if key not in recorded or key not in names:
                raise InputError(
                    f"Training has fixed {key}. A folder can stand in only for a model whose fingerprint the run's "
                    "manifest records, as `train` and `update` do. Leave the key as it is, or train again."
                )
            hub.model_folder(hub.pinned(names[key], hub.Pin(**recorded[key])), key)
    for key in names.keys() & recorded.keys():
        section, _, field = key.partition(".")
        if hasattr(part := getattr(config, section), field) and (
            key in ENCODER_KEYS or names[key] == recorded[key]["name"]
        ):
            name = hub.pinned(names[key], hub.Pin(**recorded[key]))
            config = dataclasses.replace(config, **{section: dataclasses.replace(part, **{field: name})})
    return config

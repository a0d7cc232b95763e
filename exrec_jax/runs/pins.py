"""A run's record of its pretrained models, so that no other model can take the place of one unnoticed."""

import dataclasses
from typing import Any

from exrec_jax.config.schema import LEXICAL, Config
from exrec_jax.nn.pretrained import hub
from exrec_jax.runs.folder import RunFolder
from exrec_jax.system.errors import InputError

# A run holds these models' vectors. Their keys may change, but only to name another copy of the same model.
_ENCODERS = ("persona.encoder", "grounding.encoder")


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
    """Returns what a manifest says under "pretrained"."""
    return {key: hub.pin_of(name, key)._asdict() for key, name in named_models(config).items() if name != "auto"}


def with_pins(config: Config, run: RunFolder) -> Config:
    """Returns the config with names that hold each model to the run's record. Nothing is fetched until it is needed."""
    recorded, names, stored = run.manifest().get("pretrained", {}), named_models(config), named_models(run.config())
    for key in _ENCODERS:
        section = key.partition(".")[0]
        if (
            getattr(run.config(), section)
            and names.get(key) != stored.get(key)
            and not (key in recorded and key in names)
        ):
            raise InputError(
                f"Training has fixed {key}. A folder can stand in only for a model whose fingerprint the run's "
                "manifest records, as `train` and `update` now do. Leave the key as it is, or train again."
            )
    for key, name in names.items():
        # A run holds its own copy of a decoder's weights.
        if key in recorded and key != "model.pretrained" and (key in _ENCODERS or name == recorded[key]["name"]):
            section, _, field = key.partition(".")
            part = dataclasses.replace(getattr(config, section), **{field: hub.pinned(name, hub.Pin(**recorded[key]))})
            config = dataclasses.replace(config, **{section: part})
    return config

"""A run's record of its pretrained models, so that no other model can take the place of one unnoticed."""

import contextlib
import dataclasses
from typing import Any

from exrec_jax.config.schema import LEXICAL, Config, GroundingConfig
from exrec_jax.nn.pretrained import hub
from exrec_jax.nn.pretrained.encoders import MULTILINGUAL_MINILM
from exrec_jax.runs.folder import RunFolder
from exrec_jax.system.errors import InputError

# A run holds these models' vectors. Their keys may change, but only to name another copy of the same model.
_PERSONA = "persona.encoder"
ENCODER_KEYS = (_PERSONA, "grounding.encoder")
# So may this one, since checkpoints leave out the weights that stay fixed under adapters.
_PRETRAINED = "model.pretrained"


def reader_encoder(settings: GroundingConfig) -> str:
    return MULTILINGUAL_MINILM if settings.encoder == "auto" else settings.encoder


def named_models(config: Config, has_text: bool = True) -> dict[str, str]:
    """Returns the pretrained models that training and answering load, by config key. That of personas may be "auto".

    Grounding needs none unless some review `has_text`.
    """
    names = {"model.pretrained": config.network.model.pretrained_name if config.network else None}
    if config.persona:
        names["persona.encoder"] = config.persona.encoder
    if has_text and (grounding := config.grounding):
        names |= {"grounding.encoder": reader_encoder(grounding), "grounding.writer": grounding.writer}
        if grounding.writer or config.generates:
            names["grounding.checker"] = grounding.checker
    return {key: name for key, name in names.items() if name and name != LEXICAL}


def record(config: Config, has_text: bool = True) -> dict[str, dict[str, Any]]:
    """Returns what a manifest says under "pretrained". An update does not stop for a model that it did not need."""
    pins: dict[str, dict[str, Any]] = {}
    for key, name in named_models(config, has_text).items():
        with contextlib.suppress(InputError):
            pins |= {} if name == "auto" else {key: hub.pin_of(name, key)._asdict()}
    return pins


def with_pins(config: Config, run: RunFolder) -> Config:
    """Returns the config with names that hold each model to the run's record. Only a stand-in is checked at once."""
    pins = {key: hub.Pin(**pin) for key, pin in run.manifest().get("pretrained", {}).items()}
    names, stored = named_models(config), named_models(run.config())
    # The reader of reviews knows its encoder without a record.
    for key in (_PRETRAINED, _PERSONA):
        if names.get(key) != stored.get(key) and not (key in pins and key in names):
            raise InputError(
                f"Training has fixed {key}. A folder can stand in only for a model whose fingerprint the run's "
                "manifest records, as `train` and `update` do. Leave the key as it is, or train again."
            )
    for key in names.keys() & pins.keys():
        section, _, field = key.partition(".")
        part, name = getattr(config, section), hub.pinned(names[key], pins[key])
        only_copies = key in (*ENCODER_KEYS, _PRETRAINED)
        if only_copies and name != stored.get(key):
            hub.model_folder(name, key)
        if hasattr(part, field) and (only_copies or name == pins[key].name):
            config = dataclasses.replace(config, **{section: dataclasses.replace(part, **{field: name})})
    return config

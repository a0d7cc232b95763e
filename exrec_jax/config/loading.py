"""From a config file and `--set` flags to a checked `Config`."""

import ast
import collections
import dataclasses
import functools
import hashlib
import json
import logging
import os
import pathlib
import runpy
import typing
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pydantic

from exrec_jax.config import schema
from exrec_jax.config.schema import Config, NetworkConfig
from exrec_jax.models.interface import MayChange, ModelConfig
from exrec_jax.models.registry import GROUNDED, model_config_class
from exrec_jax.system.errors import InputError, did_you_mean

_SECTIONS: dict[str, type] = {
    "data": schema.DataConfig,
    "persona": schema.PersonaConfig,
    "train": schema.TrainConfig,
    "decode": schema.DecodeConfig,
    "grounding": schema.GroundingConfig,
    "eval": schema.EvalConfig,
    "sharding": schema.ShardingConfig,
}
# Every config takes these, so that one `--set` serves a sweep over runs with and without a network.
_OF_A_NETWORK = ("train.", "decode.")
_MAX_EXTENDS = 16
_log = logging.getLogger(__name__)
_adapter = functools.cache(pydantic.TypeAdapter[Any])


class Typed(str):
    """A value as typed after `--set`. The key's type decides whether it is text, so "none" can be either."""


@dataclasses.dataclass(frozen=True)
class Base:
    """A shipped config, with its settings by dotted key."""

    name: str
    settings: dict[str, Any]

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps([self.name, self.settings], sort_keys=True).encode()).hexdigest()[:8]


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Settings before they are checked: the shipped config that they rest on, if any, and the user's own."""

    base: Base | None
    own: dict[str, Any]

    @property
    def name(self) -> str:
        return _checked("name", str, self.own.get("name", Config.name))

    def build(self) -> Config:
        config = build((self.base.settings if self.base else {}) | self.own)
        if config.network is None and (unused := [key for key in self.own if key.startswith(_OF_A_NETWORK)]):
            _log.warning("Warning: no effect: %s. The grounded model trains no network.", ", ".join(unused))
        return config


@functools.cache
def shipped() -> dict[str, pathlib.Path]:
    package = pathlib.Path(__file__).resolve().parents[1]
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def keys_of(config: Config) -> dict[str, Any]:
    return flatten(to_json(config))


def to_json(config: Config) -> dict[str, Any]:
    sections = {key: value for key, value in dataclasses.asdict(config).items() if value is not None}
    return {"model": {"name": config.model_name}} | sections


def parse_settings(pairs: Iterable[str]) -> dict[str, Any]:
    settings = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--set takes key=value, as in --set train.max_epochs=3, but got {pair!r}.")
        settings[key.strip()] = Typed(value.strip())
    return settings


def _find(name: str, beside: pathlib.Path) -> pathlib.Path:
    if (beside / name).is_file():
        return beside / name
    path, known = pathlib.Path(name), shipped()
    if path.parent.as_posix() in (".", "configs") and path.name.removesuffix(".py") in known:
        return known[path.name.removesuffix(".py")]
    raise InputError(
        f"There is no config file {name!r}, and no shipped config of that name.{did_you_mean(path.stem, known)} "
        f"Shipped: {', '.join(known)}."
    )


def _read(path: pathlib.Path, depth: int = 0) -> Recipe:
    try:
        settings = runpy.run_path(str(path))["get_config"]()
    except Exception as error:  # The file is the user's own program, and may raise anything.
        raise InputError(
            f"The config {path} failed ({type(error).__name__}: {error}). "
            "A config is a Python file whose get_config() returns a dict."
        ) from error
    if not isinstance(settings, Mapping):
        raise InputError(f"get_config() in {path} must return a dict, not {type(settings).__name__}.")
    if depth > _MAX_EXTENDS:
        raise InputError(f"The config {path} extends itself. Make 'extends' name another config.")
    recipe = _extended(settings, path.parent, depth)
    if path.resolve() != shipped().get(path.stem):
        return recipe
    return Recipe(Base(path.stem, (recipe.base.settings if recipe.base else {}) | recipe.own), {})


def _extended(settings: Mapping[str, Any], beside: pathlib.Path, depth: int = 0) -> Recipe:
    flat = flatten(settings)
    parent = _read(_find(str(flat.pop("extends")), beside), depth + 1) if "extends" in flat else Recipe(None, {})
    return Recipe(parent.base, parent.own | flat)


def _readings(value: Any) -> list[Any]:
    """Returns what a typed value may mean, in the order in which to try them."""
    if not isinstance(value, Typed):
        return [value]
    readings: list[Any] = [None] if value.lower() in ("none", "null") else []
    for parse in (json.loads, ast.literal_eval):
        try:
            readings.append(parse(value))
        except (ValueError, SyntaxError):
            continue
    return [*readings, str(value), [part.strip() for part in value.strip("[]()").split(",") if part.strip()]]


def _checked(key: str, annotation: Any, value: Any) -> Any:
    adapter = _adapter(annotation)
    problems = []
    for reading in _readings(value):
        try:
            return adapter.validate_python(reading)
        except pydantic.ValidationError as error:
            problems.append(error.errors()[0]["msg"])
    raise InputError(f"{key} cannot be {str(value)!r}: {problems[0][0].lower()}{problems[0][1:]}.")


@functools.cache
def _field_types(kind: type) -> dict[str, Any]:
    """Resolves annotations that are text, as under `from __future__ import annotations`."""
    hints = typing.get_type_hints(kind, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


def _key_types(model: type[ModelConfig] | None) -> dict[str, Any]:
    """Returns the type of every key that a config of this model takes."""
    sections: dict[str, Any] = _SECTIONS | ({"model": model} if model else {})
    if model is None or model.reads_history in (False, ModelConfig.reads_history):  # It reads none under any settings.
        del sections["persona"]
    types = {"model.name": str, **{key: _field_types(Config)[key] for key in ("name", "seed")}}
    for section, kind in sections.items():
        types |= {f"{section}.{field}": annotation for field, annotation in _field_types(kind).items()}
    return types


def build(settings: Mapping[str, Any]) -> Config:
    """Checks nested or dotted settings and fills in the defaults. This decides which components the run has."""
    flat = flatten(settings)
    name = flat.get("model.name")
    model = None if name == GROUNDED else model_config_class(str(name) if isinstance(name, str) else name)
    types, values = _key_types(model), collections.defaultdict[str, dict[str, Any]](dict)
    for key, value in flat.items():
        if key not in types:
            same_ending = [known for known in types if known.rpartition(".")[2] == key.rpartition(".")[2]]
            hint = f" Did you mean {same_ending[0]!r}?" if len(same_ending) == 1 else did_you_mean(key, types)
            raise InputError(f"{key!r} is not a config key of the model {name!r}.{hint} docs/reference.md lists them.")
        section, _, field = key.rpartition(".")
        values[section][field] = _checked(key, types[key], value)

    def made(*sections: str) -> dict[str, Any]:
        return values[""] | {section: _SECTIONS[section](**values[section]) for section in sections}

    if model is None:
        return Config(**made("data", "grounding", "eval", "sharding"))
    network, persona = model(**values["model"]), values["persona"]
    # A config that turns histories off may still inherit how they are chosen.
    if persona and not network.reads_history and ("model.history" not in flat or persona.get("query") == "oracle"):
        raise InputError(
            f"persona.* is not a config key of the model {name!r} unless it reads histories. "
            "Set model.history=true with a model.pretrained GPT-2, or leave those keys out."
        )
    planned = network.reads_history and persona.get("query") == "planned"
    optional = ["persona"] * network.reads_history + ["grounding"] * (planned or bool(values["grounding"]))
    return NetworkConfig(model=network, **made("data", "train", "decode", "eval", "sharding", *optional))


def read_recipe(source: str | os.PathLike[str] | Mapping[str, Any], settings: Mapping[str, Any] | None) -> Recipe:
    """`source` is a config file, the name of a shipped one, or the settings themselves."""
    if isinstance(source, Mapping):
        recipe, named = _extended(source, pathlib.Path()), {}
    else:
        path = _find(os.fspath(source), pathlib.Path())
        recipe, named = _read(path), {"name": path.stem}
    return Recipe(recipe.base, recipe.own | named | flatten(settings or {}))


def load_config(
    source: str | os.PathLike[str] | Mapping[str, Any], settings: Mapping[str, Any] | None = None
) -> Config:
    return read_recipe(source, settings).build()


def changed(config: Config, settings: Mapping[str, Any]) -> Config:
    return build(keys_of(config) | flatten(settings))


def changeable_keys(config: Config, use: MayChange) -> list[str]:
    """Returns the keys of `config` whose field, or whose whole section, is marked as free in this use."""

    def free(part: Any, prefix: str, whole: bool) -> Iterator[str]:
        for name, annotation in _field_types(part.__class__).items():
            marks = (mark for mark in getattr(annotation, "__metadata__", ()) if isinstance(mark, MayChange))
            allowed, value = whole or any(use in mark for mark in marks), getattr(part, name)
            if dataclasses.is_dataclass(value):
                yield from free(value, f"{name}.", allowed)
            elif allowed:
                yield prefix + name

    return list(free(config, "", False))


def differences(first: Config, second: Config, except_for: tuple[str, ...] = ()) -> list[str]:
    """Describes each key that differs, but for those in `except_for`, where "section." stands for a whole section."""
    before, after = keys_of(first), keys_of(second)
    compared = [key for key in before | after if {key, key.partition(".")[0] + "."}.isdisjoint(except_for)]
    keys = [key for key in compared if before.get(key) != after.get(key)]
    return [f"{key} ({before.get(key)!r}, now {after.get(key)!r})" for key in keys]


def forbidden_changes(stored: Config, config: Config, use: MayChange) -> list[str]:
    """Describes the changes that this use of a trained run cannot make. Any run may be given claims afterwards."""
    added = ["grounding."] if stored.grounding is None else []
    return differences(stored, config, (*changeable_keys(stored, use), *added))


def changed_for(use: MayChange, stored: Config, settings: Mapping[str, Any]) -> Config:
    """Applies settings to a trained run's config, or says which of them training has fixed."""
    config = changed(stored, settings)
    if fixed := forbidden_changes(stored, config, use):
        free = ", ".join(changeable_keys(stored, use))
        raise InputError(f"Training has fixed {', '.join(fixed)}; for that, train again. These can change: {free}.")
    return config

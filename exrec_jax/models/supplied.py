"""Users' own models. A config or a run only chooses among the files that the user lists in $EXREC_MODELS."""

import dataclasses
import functools
import hashlib
import os
import pathlib
import sys
import traceback
import types
from typing import NamedTuple

from exrec_jax.models.interface import ModelConfig
from exrec_jax.system.errors import InputError

VARIABLE = "EXREC_MODELS"
_MANUAL = "See docs/research.md."


class Supplied(NamedTuple):
    config: type[ModelConfig]
    digest: str  # Of the source that was run.


def is_file_name(name: str) -> bool:
    """No model of this package has such a name, so a later release cannot take a user's."""
    return name.endswith(".py")


def listed() -> list[pathlib.Path]:
    entries = filter(None, os.environ.get(VARIABLE, "").split(os.pathsep))
    return list(dict.fromkeys(pathlib.Path(os.path.abspath(os.path.expanduser(entry))) for entry in entries))


def supplied(name: str) -> Supplied:
    if name != (bare := os.path.basename(name)):
        raise InputError(f"model.name is {name!r}. Give it the file's name alone, {bare!r}, and {VARIABLE} its path.")
    paths = [path for path in listed() if path.name == name]
    if not paths:
        now = f"lists only {', '.join(map(str, listed()))}" if listed() else "is not set"
        raise InputError(
            f"The model {name!r} is not part of exrec_jax, and {VARIABLE} {now}. Set that variable to the path of "
            f"the model's file. The file is a program, so name only one that you trust. {_MANUAL}"
        )
    if len(paths) > 1:
        raise InputError(f"{VARIABLE} lists both {paths[0]} and {paths[1]}. Keep one file of that name in it.")
    return _imported(paths[0])


@functools.cache
def _imported(path: pathlib.Path) -> Supplied:
    """Reads a file once in a process, so that editing it does not disturb a training that is under way."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"{VARIABLE} lists {path}, which cannot be read ({error.strerror}). Correct it.") from error
    # Dataclasses look their module up by name. This name hides no other module, even if the file is called json.py.
    module = types.ModuleType(f"_exrec_model_{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:  # The file is the user's own program, and may raise anything.
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f" at line {lines[-1]}" if lines else ""
        raise InputError(f"The model {path} failed{place} ({type(error).__name__}: {error}). Mend it.") from error
    return Supplied(_config_class(module), hashlib.sha256(source).hexdigest())


def _config_class(module: types.ModuleType) -> type[ModelConfig]:
    config, path = getattr(module, "CONFIG", None), module.__file__
    if not (isinstance(config, type) and issubclass(config, ModelConfig)):
        raise InputError(f"{path} must set CONFIG to its subclass of exrec_jax.ModelConfig. {_MANUAL}")
    if "__dataclass_fields__" not in vars(config):
        raise InputError(f"Put @dataclasses.dataclass(frozen=True) above {config.__name__} in {path}.")
    methods = ("build", "tables", "stages")
    if lacking := [name for name in methods if getattr(config, name) is getattr(ModelConfig, name)]:
        raise InputError(f"{config.__name__} in {path} must define {' and '.join(lacking)}. {_MANUAL}")
    for field in dataclasses.fields(config):
        if not isinstance(field.default, bool | int | float | str | tuple | None):
            raise InputError(
                f"Give the field {field.name!r} of {config.__name__} in {path} a default that is a number, a string, "
                "a bool, a tuple of those or None. Runs store their settings as JSON."
            )
    return config

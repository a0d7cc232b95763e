"""Names the models: each module or package here that defines `CONFIG` is the model of that name.

A name that ends in .py is a file that the user supplies.
"""

import functools
import importlib
import pkgutil

from exrec_jax import models
from exrec_jax.models.interface import ModelConfig
from exrec_jax.models.supplied import is_file_name, listed, supplied
from exrec_jax.system.errors import InputError, did_you_mean

# The `model.name` of a run that has no network, and explains by claims alone.
GROUNDED = "grounded"


@functools.cache
def registered() -> dict[str, type[ModelConfig]]:
    names = [found.name for found in pkgutil.iter_modules(models.__path__)]
    modules = {name: importlib.import_module(f"{models.__name__}.{name}") for name in names}
    return {name: module.CONFIG for name, module in modules.items() if hasattr(module, "CONFIG")}


def model_config_class(name: object) -> type[ModelConfig]:
    if isinstance(name, str) and is_file_name(name):
        return supplied(name).config
    if not isinstance(name, str) or name not in registered():
        known = [*registered(), GROUNDED, *(path.name for path in listed() if is_file_name(path.name))]
        raise InputError(
            f"model.name is {name!r}, which is none of: {', '.join(known)}.{did_you_mean(str(name), known)} "
            "For a model of your own, see docs/research.md."
        )
    return registered()[name]

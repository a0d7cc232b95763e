"""Says which packages are missing, and how to install them."""

import importlib
from types import ModuleType

from exrec_jax.system.errors import InputError


def require(module: str, extra: str | None = None) -> ModuleType:
    """Imports a module, or names the package that is missing. `extra` is the extra of exrec_jax that brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        target = f"'exrec_jax[{extra}]'" if extra else "exrec_jax"
        raise InputError(
            f"This needs the package {(error.name or module).partition('.')[0]}, which is not installed. Run "
            f"`pip install {target}`, or see `exrec bundle --help` if this machine has no network."
        ) from error

"""Says which packages are missing, and how to install them."""

import contextlib
import importlib
import importlib.util
from collections.abc import Iterable, Iterator
from types import ModuleType

from exrec_jax.system.errors import InputError


def require(module: str, extra: str | None = None) -> ModuleType:
    """Imports a module, or names the package that is missing. `extra` is the extra of exrec_jax that brings it."""
    with naming_missing_packages(extra):
        return importlib.import_module(module)


def check_installed(modules: Iterable[str], extra: str | None = None) -> None:
    """Names all of these top-level modules that are missing, and imports none."""
    if missing := sorted(name for name in set(modules) if not importlib.util.find_spec(name)):
        raise _not_installed(missing, extra)


@contextlib.contextmanager
def naming_missing_packages(extra: str | None = None) -> Iterator[None]:
    """Turns the block's failure to import a package into an InputError."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name is None or error.name.startswith("exrec_jax."):
            raise
        raise _not_installed([error.name], extra) from error


def _not_installed(modules: list[str], extra: str | None) -> InputError:
    cure = f"Run `pip install 'exrec_jax[{extra}]'`" if extra else "Use pip to install what is missing"
    return InputError(
        f"This needs {', '.join(modules)}, which {'is' if len(modules) == 1 else 'are'} not installed. {cure}; "
        f"for a machine without a network, see `exrec bundle{f' --extra {extra}' if extra else ''} --help`."
    )

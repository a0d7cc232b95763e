"""A run's folder, its manifest and its stored config."""

import importlib.metadata
import json
import os
from typing import Any

from etils import epath

from exrec_jax import __version__
from exrec_jax.config import loading
from exrec_jax.config.schema import Config
from exrec_jax.errors import InputError, TrainingError
from exrec_jax.storage import as_path, write_whole

FORMAT_VERSION = 1
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


def library_versions() -> dict[str, str]:
    return {"exrec_jax": __version__} | {name: importlib.metadata.version(name) for name in _LIBRARIES}


def write_failure(folder: epath.Path, error: Exception) -> TrainingError:
    return TrainingError(
        f"Could not write to {folder}: {str(error)[:300]}\nEarlier checkpoints are intact. "
        "If the disk is full, free some space; then run the same command again to resume."
    )


def read_json(path: epath.Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError) as error:
        raise InputError(f"{path} is missing or damaged ({error}). Copy the whole run folder again.") from error


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        text = os.fspath(path)
        # Orbax takes only absolute paths.
        self.path = as_path(text if "://" in text else os.path.abspath(os.path.expanduser(text)))
        self.assets = self.path / "assets"
        self.best = self.path / "best"
        self.checkpoints = self.path / "checkpoints"
        self.corpus = self.path / "corpus"
        self.evaluations = self.path / "eval"

    def is_run(self) -> bool:
        return (self.path / "manifest.json").exists()

    def manifest(self) -> dict[str, Any]:
        if not self.is_run():
            raise InputError(
                f"{self.path} is not a run: it has no manifest.json. Name the folder that `exrec train` wrote."
            )
        manifest = read_json(self.path / "manifest.json")
        version = manifest.get("format_version") if isinstance(manifest, dict) else None
        if version != FORMAT_VERSION:
            raise InputError(
                f"{self.path} has run format {version!r}, and this release reads format {FORMAT_VERSION}. "
                "Upgrade exrec_jax, or name another run."
            )
        return manifest

    def update_manifest(self, **changes: Any) -> None:
        manifest = self.manifest() if self.is_run() else {"format_version": FORMAT_VERSION}
        write_whole(self.path / "manifest.json", json.dumps(manifest | changes, indent=2) + "\n")

    def config(self) -> Config:
        self.manifest()
        return loading.build(read_json(self.path / "config.json"))

    def write_config(self, config: Config) -> None:
        write_whole(self.path / "config.json", json.dumps(loading.to_json(config), indent=2) + "\n")

"""A run's folder: its manifest, its stored config, and the checksums of what loading reads."""

import functools
import json
import logging
import os
from typing import Any, Literal

import pydantic
from etils import epath

from exrec_jax.config import loading
from exrec_jax.config.schema import Config
from exrec_jax.data.corpus.format import Corpus, is_corpus, open_corpus
from exrec_jax.runs import migrations
from exrec_jax.system import storage
from exrec_jax.system.errors import InputError, TrainingError

MANIFEST_FILE = "manifest.json"
COMPILED_FOLDER = "compiled-programs"
# Orbax's records of when and where it wrote. Loading does not depend on what they say.
_UNCHECKED = ("commit_success.txt", "_CHECKPOINT_METADATA")
_OTHER_FOLDER = "Name a folder that `exrec train` wrote or, to train, a new or empty one."
_log = logging.getLogger(__name__)


class _Signature(pydantic.BaseModel):
    """What a manifest holds from its first moment, and so what tells it from another program's manifest.json."""

    format_version: int = pydantic.Field(ge=1)
    status: Literal["training", "interrupted", "failed", "complete"]
    corpus_hash: str = pydantic.Field(pattern="^[0-9a-f]{64}$")
    libraries: dict[str, str]
    best_step: int | None = None
    checksums: dict[str, str] = {}


def write_failure(folder: epath.Path, error: Exception) -> TrainingError:
    return TrainingError(
        f"Could not write to {folder}: {str(error)[:300]}\nEarlier checkpoints are intact. "
        f"{storage.write_cure(error)}; then run the same command again to resume."
    )


def damaged(cause: str) -> InputError:
    return InputError(f"{cause}. Restore it from a copy of the run, or train again with a new --workdir.")


def read_json(path: epath.Path) -> dict[str, Any]:
    try:
        return {**json.loads(path.read_bytes())}
    except FileNotFoundError as error:
        raise damaged(f"{path} is missing") from error
    except (ValueError, TypeError) as error:
        raise damaged(f"{path} is damaged ({error})") from error


@functools.cache
def _warn_of_another_file(run: epath.Path, name: str) -> None:
    _log.warning(
        "Warning: %s has changed since %s began. The run's weights and scores come from the earlier file, and if "
        "the parameters differ, its weights will look damaged. To train the present file, choose another --workdir.",
        *(name, run),
    )


class RunFolder:
    def __init__(self, path: storage.PathLike, manifest_name: str = MANIFEST_FILE) -> None:
        """Under another `manifest_name`, a run that is being written is no run to anyone else."""
        # Orbax takes only absolute paths.
        self.path = storage.as_path(path if storage.is_remote(path) else os.path.abspath(os.path.expanduser(path)))
        self.assets = self.path / "assets"
        self.best = self.path / "best"
        self.checkpoints = self.path / "checkpoints"
        self.compiled = self.path / COMPILED_FOLDER
        self.corpus = self.path / "corpus"
        self.evaluations = self.path / "eval"
        self._config = self.path / "config.json"
        self._manifest = self.path / manifest_name

    def has_manifest(self) -> bool:
        return self._manifest.exists()

    def manifest(self) -> dict[str, Any]:
        """Raises unless the folder is a run that this release can read."""
        if not self.has_manifest():
            cause = f"it has no {MANIFEST_FILE}" if self.path.exists() else "it does not exist"
            raise InputError(f"{self.path} is not a run: {cause}. {_OTHER_FOLDER}")
        try:
            manifest = json.loads(self._manifest.read_bytes())
        except (ValueError, IsADirectoryError):
            manifest = None
        match manifest:
            case {"format_version": int(version)} if version > migrations.FORMAT_VERSION:
                raise InputError(
                    f"{self.path} has run format {version}, and this release reads up to "
                    f"{migrations.FORMAT_VERSION}. Upgrade exrec_jax, or name another run."
                )
        try:
            _Signature.model_validate(manifest)
        except pydantic.ValidationError as error:
            raise InputError(
                f"{self.path} is not a run, or its {MANIFEST_FILE} is damaged; it is left alone. "
                f"{_OTHER_FOLDER} If it was a run, restore that file from a copy."
            ) from error
        return migrations.upgrade_manifest(
            manifest, lambda: self._config.read_bytes() if self._config.exists() else b""
        )

    def was_made_from(self, corpus: Corpus) -> bool:
        manifest = self.manifest()
        whole = manifest["whole_hash"]
        return manifest["corpus_hash"] == corpus.digest and (whole is None or whole == corpus.whole_digest)

    def open_corpus(self, path: storage.PathLike | None = None) -> Corpus:
        """Opens the run's own copy of its corpus, or the same corpus at `path`."""
        if path is None and not is_corpus(self.corpus):
            raise InputError(
                f"{self.corpus} has been removed. Pass the corpus that the run was trained on with --data."
            )
        corpus = open_corpus(self.corpus if path is None else path)
        if not self.was_made_from(corpus):
            raise InputError(f"{path or self.corpus} is not the corpus that {self.path} was trained on. Pass that one.")
        return corpus

    def own_corpus(self) -> Corpus | None:
        """Returns the run's copy of its corpus, unless that has been removed or replaced."""
        return corpus if is_corpus(self.corpus) and self.was_made_from(corpus := open_corpus(self.corpus)) else None

    def has_asset(self, name: str) -> bool:
        return (self.assets / migrations.source_of(name, self.manifest()["format_version"]).name).exists()

    def read_asset(self, name: str) -> bytes:
        """Returns a file under assets/, in today's format."""
        source = migrations.source_of(name, self.manifest()["format_version"])
        return source.convert((self.assets / source.name).read_bytes())

    def write_manifest(self, manifest: dict[str, Any]) -> None:
        self._write_json(self._manifest, manifest)

    def _write_json(self, path: epath.Path, record: dict[str, Any]) -> None:
        try:
            storage.write_whole(path, json.dumps(record, indent=2) + "\n")
        except OSError as error:
            raise write_failure(self.path, error) from error

    def update_manifest(self, **changes: Any) -> None:
        self.write_manifest(self.manifest() | changes)

    def config(self) -> Config:
        self.verify(self._config)
        config = loading.build(migrations.upgrade_settings(read_json(self._config), self.manifest()["format_version"]))
        if self.manifest().get("model_hash") not in (None, config.model_hash):
            _warn_of_another_file(self.path, config.model_name)
        return config

    def write_config(self, config: Config) -> None:
        # Two files cannot change at once, and a kill between them must not look like damage.
        self._replace_checksums(self._config.name, [])
        self._write_json(self._config, loading.to_json(config))
        self._replace_checksums(self._config.name, [self._config.name])

    def seal_assets(self) -> None:
        """Records the checksum of every file under assets/, at any depth."""
        self._replace_checksums("assets/", [f"assets/{name}" for name in storage.files_in(self.assets)])

    def publish_best(self, step: int | None) -> None:
        """Makes best/STEP the weights that loading reads."""
        files = [] if step is None else storage.files_in(self.best / str(step))
        names = [f"best/{step}/{name}" for name in files if not name.endswith(_UNCHECKED)]
        self._replace_checksums("best/", names, best_step=step)

    def _replace_checksums(self, prefix: str, names: list[str], **changes: Any) -> None:
        manifest = self.manifest() | changes
        others = {name: old for name, old in manifest.get("checksums", {}).items() if not name.startswith(prefix)}
        manifest["checksums"] = others | {name: storage.checksum(self.path / name) for name in names}
        self.write_manifest(manifest)

    def verify(self, part: epath.Path) -> None:
        """Raises unless a file of the run, or every file of one of its folders, is as it was written."""
        stored, prefix = self.manifest().get("checksums", {}), f"{part.relative_to(self.path).as_posix()}/"
        wanted = {name: value for name, value in stored.items() if f"{name}/".startswith(prefix)}
        if cause := (storage.find_damage(self.path, wanted) if part.exists() else f"{part} is missing"):
            raise damaged(cause)

    def check_writable(self) -> None:
        if storage.is_read_only(self.path):
            raise InputError(f"{self.path} is read-only. Make it writable, or work on a writable copy of it.")

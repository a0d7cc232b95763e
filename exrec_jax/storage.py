"""Writes files and folders, on disk or in a bucket, so that they appear whole or not at all."""

import contextlib
import importlib.util
import os
import pathlib
import shutil
import tempfile
from collections.abc import Iterator

from etils import epath

from exrec_jax.errors import InputError

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def staged_folder(path: PathLike, marker: str) -> Iterator[epath.Path]:
    """Yields an empty local folder, which takes the place of `path` if the block succeeds.

    `marker` names the file by which readers know that the folder is whole.
    """
    target = as_path(path)
    remote = "://" in str(target)
    try:
        # Beside the target, so that the last step is a rename; and past any link, so that the link survives.
        local = pathlib.Path(target).resolve()
        if not remote:
            local.parent.mkdir(parents=True, exist_ok=True)
        by_copy = remote or _cannot_be_renamed(local)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=None if by_copy else local.parent) as scratch:
            new = pathlib.Path(scratch, "new")
            new.mkdir()
            yield epath.Path(new)
            _flush(new)
            if by_copy:
                _copy_in(new, target, marker)
            else:
                _swap(new, local, pathlib.Path(scratch, "old"))
    except OSError as error:
        raise InputError(
            f"{target} could not be written: {error}. Free some space, or give --out another folder."
        ) from error


def _cannot_be_renamed(folder: pathlib.Path) -> bool:
    """The working directory counts, since renaming it would strand the user's shell."""
    fixed = os.path.ismount(folder) or folder == pathlib.Path.cwd() or not os.access(folder.parent, os.W_OK)
    return fixed and folder.exists()


def _flush(folder: pathlib.Path) -> None:
    """Some file systems report a full disk only here."""
    for entry in folder.iterdir():
        with entry.open("rb+") as file:
            os.fsync(file.fileno())


def _swap(new: pathlib.Path, target: pathlib.Path, old: pathlib.Path) -> None:
    try:
        if target.exists():
            target.rename(old)
        new.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)


def _copy_in(new: pathlib.Path, target: epath.Path, marker: str) -> None:
    """Uploads under passing names, then renames file by file. The marker is absent while old and new are mixed."""
    names = sorted((entry.name for entry in new.iterdir()), key=lambda name: name == marker)
    target.mkdir(parents=True, exist_ok=True)
    try:
        for name in names:
            with (new / name).open("rb") as source, (target / f".{name}.partial").open("wb") as copy:
                shutil.copyfileobj(source, copy)
        (target / marker).unlink(missing_ok=True)
        for name in names:
            (target / f".{name}.partial").replace(target / name)
    finally:
        for name in names:
            (target / f".{name}.partial").unlink(missing_ok=True)


def _set_up_buckets() -> None:
    if not importlib.util.find_spec("gcsfs"):
        raise InputError("A gs:// path needs gcsfs. Install it with `pip install gcsfs`.")
    import fsspec

    # gcsfs keeps a folder's listing for ever, which would hide what other hosts write there.
    fsspec.config.conf.setdefault("gcs", {}).setdefault("use_listings_cache", False)


def as_path(path: PathLike) -> epath.Path:
    if os.fspath(path).startswith("gs://"):
        _set_up_buckets()
    return epath.Path(os.path.expanduser(path))


def write_whole(path: epath.Path, text: str) -> None:
    """Replaces a file so that a reader, or a crash, finds the old text or the new and never a part."""
    if "://" in os.fspath(path):  # An object in a bucket appears whole by itself.
        path.write_text(text, encoding="utf-8")
        return
    draft = path.with_name(f"{path.name}.partial")
    with open(draft, "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    os.replace(draft, path)

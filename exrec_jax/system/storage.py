"""Writes, replaces and verifies files and folders, on disk or in a bucket. They appear whole or not at all."""

import contextlib
import errno
import hashlib
import itertools
import os
import pathlib
import shutil
import stat
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping

import filelock
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from etils import epath

from exrec_jax.system.errors import InputError
from exrec_jax.system.packages import check_installed

PathLike = str | os.PathLike[str]
# Starts the name of whatever is still being written.
DRAFT = ".exrec-draft-"
_IN_USE = "in-use.lock"


def as_path(path: PathLike) -> epath.Path:
    if os.fspath(path).startswith("gs://"):
        _set_up_buckets()
    return epath.Path(os.path.expanduser(path))


def _set_up_buckets() -> None:
    check_installed(["gcsfs"], extra="gcs")
    import fsspec

    # gcsfs keeps a folder's listing for ever, which would hide what other hosts write there.
    fsspec.config.conf.setdefault("gcs", {}).setdefault("use_listings_cache", False)


def is_remote(path: PathLike) -> bool:
    return "://" in os.fspath(path)


def is_read_only(folder: epath.Path) -> bool:
    return not is_remote(folder) and folder.exists() and not os.access(folder, os.W_OK)


def files_in(folder: epath.Path) -> list[str]:
    """Names every file under a folder by its path from there."""
    entries = sorted(folder.iterdir()) if folder.is_dir() else []
    return [
        name
        for entry in entries
        for name in ([f"{entry.name}/{inner}" for inner in files_in(entry)] if entry.is_dir() else [entry.name])
    ]


def unused(parent: epath.Path, name: str) -> epath.Path:
    """Returns the first of NAME, NAME-2, NAME-3, ... that `parent` does not hold."""
    paths = (parent / (name if number == 1 else f"{name}-{number}") for number in itertools.count(1))
    return next(path for path in paths if not (path.exists() or os.path.islink(path)))


def read_array(path: epath.Path) -> np.ndarray:
    with path.open("rb") as file:
        return np.load(file, allow_pickle=False)  # type: ignore[arg-type]


def read_table(path: epath.Path) -> pa.Table:
    return pq.read_table(pa.BufferReader(path.read_bytes()))


def checksum(path: epath.Path) -> str:
    """A file's SHA-256, as `sha256sum` prints it."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[arg-type]


def find_damage(folder: epath.Path, checksums: Mapping[str, str]) -> str | None:
    """Describes the first of the named files that is not as it was written."""
    for name, expected in checksums.items():
        try:
            if checksum(folder / name) != expected:
                return f"{folder / name} is damaged: it has changed since it was written"
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return f"{folder / name} is missing"
    return None


def check_replaceable(path: epath.Path, kind: str, is_ours: Callable[[bytes], bool]) -> None:
    """Refuses a path that holds anything but an empty file, or one whose bytes show that we wrote it."""
    if path.exists() and (path.is_dir() or (path.stat().length and not is_ours(path.read_bytes()))):
        raise InputError(f"{path} exists and is not {kind}, so it is left alone. Move it, or give --out another name.")


def write_cure(error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return "The folder is read-only: make it writable"
    if isinstance(error, NotADirectoryError | FileExistsError):
        return "A file is in the way: move it"
    return "If the disk is full, free some space"


@contextlib.contextmanager
def reporting_failure(target: epath.Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"{target} could not be written: {cause}. {write_cure(error)}, or write elsewhere.") from error


def write_whole(path: epath.Path, content: str | bytes) -> None:
    """Replaces a file so that a reader, or a crash, finds the old content or the new and never a part."""
    data = content.encode() if isinstance(content, str) else content
    if is_remote(path):  # An object in a bucket appears whole by itself.
        path.write_bytes(data)
        return
    with staged_file(path) as draft:
        draft.write_bytes(data)


@contextlib.contextmanager
def staged_file(path: epath.Path) -> Iterator[epath.Path]:
    """Yields a passing name to write under. That file takes the place of `path` if the block succeeds."""
    target = path if is_remote(path) else epath.Path(pathlib.Path(path).resolve())
    draft = target.parent / (DRAFT + uuid.uuid4().hex)
    try:
        yield draft
        _flush(draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_files(folder: epath.Path, contents: Mapping[str, bytes]) -> None:
    """Replaces these files of a folder, and no others. The last one shows readers that all are whole."""
    with reporting_failure(folder), tempfile.TemporaryDirectory() as scratch:
        for name, data in contents.items():
            pathlib.Path(scratch, name).write_bytes(data)
        _copy_in(pathlib.Path(scratch), folder, list(contents))


@contextlib.contextmanager
def staged_folder(path: PathLike, marker: str, like: PathLike | None = None) -> Iterator[epath.Path]:
    """Yields an empty local folder, which takes the place of `path`, and of all in it, if the block succeeds.

    `marker` names the file by which readers know that the folder is whole. `like` is a folder whose permissions
    the new one takes.
    """
    target = as_path(path)
    with reporting_failure(target):
        # Beside the target, so that the last step is a rename; and past any link, so that the link survives.
        local = pathlib.Path(target).resolve()
        if not is_remote(target):
            local.parent.mkdir(parents=True, exist_ok=True)
        by_copy = is_remote(target) or _cannot_be_renamed(local)
        model = None if like is None or is_remote(like) or is_remote(target) else pathlib.Path(like)
        with (
            tempfile.TemporaryDirectory(prefix=DRAFT, dir=None if by_copy else local.parent) as scratch,
            filelock.FileLock(os.path.join(scratch, _IN_USE)),
        ):
            new = pathlib.Path(scratch, "new")
            new.mkdir()
            yield epath.Path(new)
            names = sorted(files_in(epath.Path(new)), key=lambda name: name == marker)
            if model:  # Until it has the model's permissions, nobody else may enter.
                (local if by_copy else new).chmod(0o700)
            if by_copy:
                _copy_in(new, target, names)
                _keep_only(target, names)
            else:
                for name in names:
                    _flush(new / name)
                _swap(new, local, pathlib.Path(scratch, "old"))
            if model:
                _copy_permissions(model, local, marker)


def _copy_permissions(model: pathlib.Path, folder: pathlib.Path, marker: str) -> None:
    """Each entry takes those of its counterpart or, where it has none, of the model's folder or its marker."""
    for entry in [*folder.rglob("*"), folder]:
        source = model / entry.relative_to(folder)
        if not source.exists():
            source = model if entry.is_dir() else model / marker
        old = source.stat()
        for owner in (old.st_uid, -1):  # Only root may give a file away, but a member may set its group.
            with contextlib.suppress(PermissionError):
                os.chown(entry, owner, old.st_gid)
        shutil.copystat(source, entry)  # With any access control list.
        os.utime(entry)
        if entry.stat().st_gid != old.st_gid:
            entry.chmod(old.st_mode & ~stat.S_IRWXG)


def remove_abandoned_drafts(folder: PathLike) -> None:
    """Deletes the folders that killed writers left here or among the temporary files. A live writer holds a lock."""
    places = [tempfile.gettempdir(), *(() if is_remote(folder) else [folder])]
    for draft in (draft for place in places for draft in pathlib.Path(place).glob(f"{DRAFT}*/")):
        if not draft.is_symlink() and os.access(draft, os.W_OK):
            with contextlib.suppress(filelock.Timeout), filelock.FileLock(draft / _IN_USE, timeout=0):
                shutil.rmtree(draft)


def remove_drafts(folder: epath.Path) -> None:
    """Clears what a killed writer left. The caller must be the folder's only writer."""
    for entry in folder.glob(f"{DRAFT}*"):
        _remove(entry)


def _remove(entry: epath.Path) -> None:
    if entry.is_dir() and not os.path.islink(entry):
        entry.rmtree()
    else:
        entry.unlink()


def _cannot_be_renamed(folder: pathlib.Path) -> bool:
    """The working directory counts, since renaming it would strand the user's shell."""
    fixed = os.path.ismount(folder) or folder == pathlib.Path.cwd() or not os.access(folder.parent, os.W_OK)
    return fixed and folder.exists()


def _flush(path: PathLike) -> None:
    """Some file systems report a full disk only here."""
    if not is_remote(path):
        with open(path, "rb+") as file:
            os.fsync(file.fileno())


def _swap(new: pathlib.Path, target: pathlib.Path, old: pathlib.Path) -> None:
    try:
        if target.exists():
            target.rename(old)
        new.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)


def _copy_in(new: pathlib.Path, target: epath.Path, names: list[str]) -> None:
    """Uploads under passing names, then renames file by file. The last is absent while old and new are mixed."""
    # Each lies beside its file, since a bucket has no empty folder to rename into.
    drafts = {name: (target / name).parent / (DRAFT + uuid.uuid4().hex) for name in names}
    try:
        for name, draft in drafts.items():
            draft.parent.mkdir(parents=True, exist_ok=True)
            with (new / name).open("rb") as source, draft.open("wb") as copy:
                shutil.copyfileobj(source, copy)
            _flush(draft)
        if len(names) > 1:
            (target / names[-1]).unlink(missing_ok=True)
        for name, draft in drafts.items():
            draft.replace(target / name)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def _keep_only(folder: epath.Path, names: list[str]) -> None:
    for entry in list(folder.iterdir()):
        inner = [name.removeprefix(f"{entry.name}/") for name in names if name.startswith(f"{entry.name}/")]
        if inner:
            _keep_only(entry, inner)
        elif entry.name not in names:
            _remove(entry)

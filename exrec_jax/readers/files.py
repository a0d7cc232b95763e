"""The files inside a path, whatever folders, archives and compression wrap them. Content decides, not the name."""

import bz2
import contextlib
import dataclasses
import gzip
import io
import lzma
import os
import posixpath
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from typing import IO, Any

import zstandard

from exrec_jax.errors import InputError, did_you_mean
from exrec_jax.readers.limits import MAX_WRAPPERS, RefusedError
from exrec_jax.storage import PathLike, as_path

DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zstandard.ZstdError, tarfile.TarError, zipfile.BadZipFile)
_HEAD_BYTES = 512


@dataclasses.dataclass(frozen=True)
class File:
    """An open file, valid until the next is taken. `inside` says that it was found in a folder or an archive."""

    name: str
    stream: IO[bytes]
    head: bytes
    inside: bool = False


def damaged(name: str, cause: object) -> RefusedError:
    return RefusedError(f"{name} is truncated or damaged ({cause}). Download or export it again.")


def open_files(path: PathLike) -> Generator[File]:
    """Yields every file in `path`, decompressed. Archives are streamed and never unpacked to disk."""
    location = as_path(path)
    if not location.exists():
        nearby = (entry.name for entry in location.parent.iterdir()) if location.parent.is_dir() else ()
        raise InputError(f"{path} does not exist. Check the path.{did_you_mean(location.name, nearby)}")
    if location.is_dir():
        for entry in sorted(location.iterdir()):
            if not _is_clutter(entry.name):
                with contextlib.closing(open_files(entry)) as files:
                    yield from (dataclasses.replace(file, inside=True) for file in files)
    else:
        with location.open("rb") as stream:
            yield from _unwrap(os.fspath(path), stream, depth=0, inside=False)  # type: ignore[arg-type]


@contextlib.contextmanager
def seekable(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """Gives random access, which zip and Parquet need, through a temporary copy if there is no other way."""
    if stream.seekable():
        yield stream
    else:
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
            yield copy


class _Reader(io.RawIOBase):
    """Replays `head`, then reads on, and reports a decompressor's failure under the file's name."""

    def __init__(self, name: str, read: Callable[[int], bytes], head: bytes = b"") -> None:
        self._name, self._read, self._head = name, read, head

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, self._head = self._head[: len(buffer)], self._head[len(buffer) :]
        try:
            data = data or self._read(len(buffer))
        except (*DAMAGE, OSError) as error:
            raise damaged(self._name, error) from error
        buffer[: len(data)] = data
        return len(data)


class _Zstandard:
    """Reads frame after frame. The library's own reader ends without complaint when a frame is cut short."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._output = stream, io.BytesIO()
        self._decompressor = zstandard.ZstdDecompressor(max_window_size=2**31)
        self._frame = self._decompressor.decompressobj()

    def read(self, size: int) -> bytes:
        while not (data := self._output.read(size)):
            # A byte can expand 30,000-fold, so small pieces keep the output small.
            piece = self._frame.unused_data or self._stream.read(1024)
            if not piece:
                if not self._frame.eof:
                    raise EOFError("it ends in the middle of a frame")
                break
            if self._frame.eof:
                self._frame = self._decompressor.decompressobj()
            self._output = io.BytesIO(self._frame.decompress(piece))
        return data


_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY|\x17rE)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": _Zstandard,
}


def _is_clutter(name: str) -> bool:
    parts = [part for part in name.split("/") if part not in (".", "..")]
    return any(part.startswith((".", "__MACOSX", "~$")) for part in parts)


def _guard(name: str, stream: Any, head: bytes = b"") -> IO[bytes]:
    return io.BufferedReader(_Reader(name, stream.read, head), 1 << 16)


def _unwrap(name: str, stream: IO[bytes], depth: int, inside: bool) -> Iterator[File]:
    if depth > MAX_WRAPPERS:
        raise RefusedError(f"{name} is packed more than the limit of {MAX_WRAPPERS} times over. Unpack it first.")
    head = stream.read(_HEAD_BYTES)
    if stream.seekable():
        stream.seek(0)
    else:
        stream = _guard(name, stream, head)
    for magic, decompress in _DECOMPRESSORS.items():
        if re.match(magic, head):
            yield from _unwrap(name, _guard(name, decompress(stream)), depth + 1, inside)
            return
    try:
        if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            yield from _unzip(File(name, stream, head, inside), depth)
        elif head[257:263] in (b"ustar\0", b"ustar "):
            yield from _untar(name, stream, depth)
        else:
            yield File(name, stream, head, inside)
    except DAMAGE as error:
        raise damaged(name, error) from error


def _unzip(file: File, depth: int) -> Iterator[File]:
    with seekable(file.stream) as stream, zipfile.ZipFile(stream) as archive:
        names = archive.namelist()
        if "[Content_Types].xml" in names:
            yield dataclasses.replace(file, stream=stream)
            return
        if "mimetype" in names and "content.xml" in names:
            raise InputError(f"{file.name} is an OpenDocument file. Save it as xlsx or CSV.")
        for name in sorted(names):
            if name.endswith("/") or _is_clutter(name):
                continue
            try:
                member = archive.open(name)
            except RuntimeError as error:
                raise RefusedError(f"{file.name} cannot be opened ({error}). Unpack it first.") from error
            with member:
                yield from _unwrap(f"{file.name}/{name}", _guard(file.name, member), depth + 1, inside=True)


class _WholeHeader(tarfile.TarInfo):
    """tarfile takes a missing header for the end of the archive, and would lose the files after a cut."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise EOFError("it ends before the archive's closing block") from error


def _untar(name: str, stream: IO[bytes], depth: int) -> Iterator[File]:
    with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16, tarinfo=_WholeHeader) as archive:
        for member in archive:
            if member.isfile() and not _is_clutter(member.name):
                content = _guard(name, archive.extractfile(member))
                yield from _unwrap(f"{name}/{posixpath.normpath(member.name)}", content, depth + 1, inside=True)
    # A compressor's checksum comes after the archive's end.
    while stream.read(1 << 16):
        pass

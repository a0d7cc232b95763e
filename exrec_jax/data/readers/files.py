"""From a path to bytes and text, whatever folders, archives, compression and encoding wrap them.

Content decides, and not the name.
"""

import codecs
import contextlib
import dataclasses
import hashlib
import io
import itertools
import logging
import os
import posixpath
import re
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import IO, Any

from xopen import xopen

from exrec_jax.data.readers.errors import (
    MAX_RECORD_CHARACTERS,
    MAX_WRAPPERS,
    NeedsPrepareOption,
    NotATable,
    damaged,
    reading,
    too_long,
)
from exrec_jax.system.errors import InputError, did_you_mean
from exrec_jax.system.storage import PathLike, as_path

log = logging.getLogger(__name__)

_HEAD_BYTES = 512
_BLOCK_BYTES = 1 << 18
_UNICODE = ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
_STRAY_BYTE = re.compile("[\udc80-\udcff]")


@dataclasses.dataclass(frozen=True)
class File:
    """An open file, valid until the next is taken. `inside` says that it was found in a folder or an archive."""

    name: str
    stream: IO[bytes]
    head: bytes
    inside: bool = False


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
            yield from _unwrap(os.fspath(path), stream, depth=0, inside=False)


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


class _Guarded(io.RawIOBase):
    """Reports a failure to read under the file's name, which it hides from xopen so that content decides."""

    def __init__(self, name: str, stream: IO[bytes]) -> None:
        self._name, self._stream = name, stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with reading(self._name):
            data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _is_clutter(name: str) -> bool:
    parts = [part for part in name.split("/") if part not in (".", "..")]
    return any(part.startswith((".", "__MACOSX", "~$")) for part in parts)


def _unwrap(name: str, source: Any, depth: int, inside: bool) -> Iterator[File]:
    if depth > MAX_WRAPPERS:
        raise InputError(f"{name} is packed more than the limit of {MAX_WRAPPERS} times over. Unpack it first.")
    stream = io.BufferedReader(_Guarded(name, source), 1 << 16)
    head = stream.peek()[:_HEAD_BYTES]
    if (decompressed := xopen(stream, "rb", threads=0)) is not stream:
        yield from _unwrap(name, decompressed, depth + 1, inside)
        return
    if depth == 0 and source.seekable():
        source.seek(0)
        stream = source
    try:
        if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            yield from _unzip(File(name, stream, head, inside), depth)
        elif head[257:263] in (b"ustar\0", b"ustar "):
            yield from _untar(name, stream, depth)
        else:
            yield File(name, stream, head, inside)
    except (EOFError, tarfile.TarError, zipfile.BadZipFile) as error:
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
                raise InputError(f"{file.name} cannot be opened ({error}). Unpack it first.") from error
            with member:
                yield from _unwrap(f"{file.name}/{name}", member, depth + 1, inside=True)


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
                content = archive.extractfile(member)
                yield from _unwrap(f"{name}/{posixpath.normpath(member.name)}", content, depth + 1, inside=True)
    # A compressor's checksum comes after the archive's end.
    while stream.read(1 << 16):
        pass


def source_hash(paths: Sequence[object]) -> str | None:
    """A hash of the names and bytes of files and folders on this machine; None if there is any other source."""
    digest = hashlib.sha256()
    for path in paths:
        # A pipe can be read only once, and a bucket would be downloaded twice.
        if not isinstance(path, str) or not (os.path.isfile(path) or os.path.isdir(path)):
            return None
        if os.path.isdir(path):
            entries = [os.path.join(path, name) for name in sorted(os.listdir(path)) if not _is_clutter(name)]
            if (content := source_hash(entries)) is None:
                return None
        else:
            with open(path, "rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
        # Among several, a file's name may give its split.
        digest.update(os.fsencode(f"{os.path.basename(path) if len(paths) > 1 else ''} {content}\n"))
    return digest.hexdigest()


def decode(file: File, encoding: str | None = None, usual: bool = False) -> Iterator[str]:
    """Yields the text in blocks, with every line ending as a line feed and no byte-order marks.

    An `encoding` that is only `usual`, being that of an earlier export, gives way where the file is plainly Unicode.
    """
    legacy = None
    if usual and encoding:
        legacy, encoding = None if codecs.lookup(encoding).name.startswith("utf") else encoding, None
    if encoding is None and re.search(rb"\0|^(%PDF|\xff\xfe|\xfe\xff)", file.head):
        encoding = _wide_encoding(file)
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    try:
        texts = codecs.iterdecode(_blocks(file), encoding) if encoding else _decode_by_guess(file, legacy)
        for text in texts:
            yield newlines.decode(text).replace("\ufeff", "")
    except (LookupError, UnicodeError) as error:
        raise NeedsPrepareOption(
            f"{file.name} cannot be read as {encoding} ({error}). Save it as UTF-8, or name its encoding, such as "
            "utf-16, cp1252 or cp1251, with `exrec prepare --encoding`.",
            "--encoding",
        ) from error
    yield newlines.decode("", final=True)


def _blocks(file: File) -> Iterator[bytes]:
    return iter(lambda: file.stream.read(_BLOCK_BYTES), b"")


def _wide_encoding(file: File) -> str | None:
    import chardet

    encoding = chardet.detect(file.head, include_encodings=_UNICODE, no_match_encoding="utf-8")["encoding"]
    if encoding is None:
        raise NotATable(f"{file.name} is not text or a known kind of table. Save it as CSV, JSON, Parquet or xlsx.")
    return None if encoding == "utf-8" else encoding


def _decode_by_guess(file: File, legacy: str | None) -> Iterator[str]:
    """Reads UTF-8 up to the first block that is not, and the rest as `legacy`, or as chardet judges it."""
    was_ascii = True
    try:
        for text in codecs.iterdecode(_blocks(file), "utf-8"):
            was_ascii = was_ascii and text.isascii()
            yield text
    except UnicodeDecodeError as error:
        sample = error.object + file.stream.read(4 * _BLOCK_BYTES)
        encoding = _legacy_encoding(sample, legacy) if was_ascii else "utf-8"
        log.log(
            logging.DEBUG if encoding == legacy else logging.WARNING,
            "%s is not plain UTF-8; reading it as %s. If its letters come out wrong, save it as UTF-8, or name "
            "its encoding with `exrec prepare --encoding`.",
            *(file.name, "UTF-8 with some Windows-1252" if encoding == "utf-8" else encoding),
        )
        for text in codecs.iterdecode(itertools.chain([sample], _blocks(file)), encoding, "surrogateescape"):
            yield _STRAY_BYTE.sub(lambda byte: bytes([ord(byte[0]) & 0xFF]).decode("cp1252", "replace"), text)


def _legacy_encoding(sample: bytes, usual: str | None) -> str:
    import chardet

    mixed = sample.decode("utf-8", "replace")
    if len(re.findall(r"[^\0-\x7f]", mixed)) >= 2 * mixed.count("\ufffd"):
        return "utf-8"
    if usual:
        return usual
    # Reviews are nearly all ASCII, which drowns the evidence, so chardet gets the other lines and a little context.
    lines = sample.splitlines(keepends=True)
    context = b"".join(line for line in lines if line.isascii())[:200]
    evidence = b"".join(line for line in lines if not line.isascii())
    return chardet.detect(context + evidence, prefer_superset=True, compat_names=False)["encoding"] or "cp1252"


def split_lines(name: str, blocks: Iterable[str]) -> Iterator[str]:
    """Yields lines without their endings. Only a line feed ends one: U+2028 and its kin are text."""
    rest, count = "", 0
    for block in blocks:
        *lines, rest = (rest + block).split("\n")
        for line in lines:
            count += 1
            if len(line) > MAX_RECORD_CHARACTERS:
                raise too_long(name, count)
            yield line
        if len(rest) > MAX_RECORD_CHARACTERS:
            raise too_long(name, count + 1)
    # DOS programs end a file with Ctrl-Z.
    if rest := rest.rstrip("\x1a"):
        yield rest

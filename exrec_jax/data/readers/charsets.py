"""Bytes to lines of text, in whichever encoding the file was saved and whatever the locale."""

import codecs
import io
import itertools
import logging
import re
from collections.abc import Iterable, Iterator

from exrec_jax.data.readers.errors import MAX_RECORD_CHARACTERS, NeedsPrepareOption, NotATable, too_long
from exrec_jax.data.readers.files import File

log = logging.getLogger(__name__)

_BLOCK_BYTES = 1 << 18
_UNICODE = ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
_STRAY_BYTE = re.compile("[\udc80-\udcff]")


def decode(file: File, encoding: str | None = None) -> Iterator[str]:
    """Yields the text in blocks, with every line ending as a line feed and no byte-order marks."""
    if encoding is None and re.search(rb"\0|^(%PDF|\xff\xfe|\xfe\xff)", file.head):
        encoding = _wide_encoding(file)
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    try:
        texts = codecs.iterdecode(_blocks(file), encoding) if encoding else _decode_by_guess(file)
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


def _decode_by_guess(file: File) -> Iterator[str]:
    """Reads UTF-8 up to the first block that is not, and the rest as chardet judges it from there."""
    was_ascii = True
    try:
        for text in codecs.iterdecode(_blocks(file), "utf-8"):
            was_ascii = was_ascii and text.isascii()
            yield text
    except UnicodeDecodeError as error:
        sample = error.object + file.stream.read(4 * _BLOCK_BYTES)
        encoding = _legacy_encoding(sample) if was_ascii else "utf-8"
        log.warning(
            "%s is not plain UTF-8; reading it as %s. If its letters come out wrong, save it as UTF-8, or name "
            "its encoding with `exrec prepare --encoding`.",
            *(file.name, "UTF-8 with some Windows-1252" if encoding == "utf-8" else encoding),
        )
        for text in codecs.iterdecode(itertools.chain([sample], _blocks(file)), encoding, "surrogateescape"):
            yield _STRAY_BYTE.sub(lambda byte: bytes([ord(byte[0]) & 0xFF]).decode("cp1252", "replace"), text)


def _legacy_encoding(sample: bytes) -> str:
    import chardet

    mixed = sample.decode("utf-8", "replace")
    if len(re.findall(r"[^\0-\x7f]", mixed)) >= 2 * mixed.count("\ufffd"):
        return "utf-8"
    # Reviews are nearly all ASCII, which drowns the evidence, so chardet gets the other lines and a little context.
    lines = sample.splitlines(keepends=True)
    context = b"".join(filter(bytes.isascii, lines))[:200]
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

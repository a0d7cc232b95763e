"""Bytes to lines of text, in whichever encoding the file was saved and whatever the locale."""

import codecs
import io
import logging
import re
from collections.abc import Iterable, Iterator

from exrec_jax.data.readers.errors import MAX_RECORD_CHARACTERS, NeedsPrepareOption, NotATable, too_long
from exrec_jax.data.readers.files import File

log = logging.getLogger(__name__)

_BLOCK_BYTES = 1 << 18
_UNICODE = ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
# What spreadsheets and shops save.
_LEGACY = [f"cp{page}" for page in (850, 874, 932, 949, *range(1250, 1258))]
_LEGACY += ["mac-roman", "iso8859-2", "koi8-r", "euc-jp", "gb18030", "big5"]
# A byte that is neither ASCII nor the punctuation that all of Windows' code pages share.
_TELLING = re.compile(rb"[^\0-\x80\x85\x91-\x97\x99\xa0\xa9\xae\xb0\xb4]")
_STRAY_BYTES = "exrec_jax.windows-1252"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_STRAY_BYTES, _as_windows_1252)


def decode(file: File, encoding: str | None = None) -> Iterator[str]:
    """Yields the text in blocks, with every line ending as a line feed and no byte-order marks."""
    if encoding is None and re.search(rb"\0|^(%PDF|\xff\xfe|\xfe\xff)", file.head):
        encoding = _wide_encoding(file)
    try:
        decoder = codecs.getincrementaldecoder(encoding or "utf-8")()
    except LookupError:
        raise NeedsPrepareOption(
            f"{encoding!r} is not an encoding. Try utf-8, utf-16, cp1252 or cp1251.", "--encoding"
        ) from None
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    only_ascii, final = True, False
    while not final:
        block = file.stream.read(_BLOCK_BYTES)
        final, held = not block, decoder.getstate()[0]
        try:
            text = decoder.decode(block, final)
        except UnicodeError as error:
            if encoding:
                raise NeedsPrepareOption(
                    f"{file.name} is not valid {encoding} ({error}). Save it as UTF-8, or name its encoding "
                    "with `exrec prepare --encoding`.",
                    "--encoding",
                ) from error
            block = held + block + file.stream.read(4 * _BLOCK_BYTES)
            encoding = _legacy_encoding(block) if only_ascii else "utf-8"
            log.warning(
                "%s is not plain UTF-8; reading it as %s. If its letters come out wrong, save it as UTF-8, or name "
                "its encoding with `exrec prepare --encoding`.",
                file.name,
                "UTF-8 with some Windows-1252" if encoding == "utf-8" else encoding,
            )
            decoder = codecs.getincrementaldecoder(encoding)(_STRAY_BYTES)
            text = decoder.decode(block, final)
        only_ascii = only_ascii and text.isascii()
        yield newlines.decode(text, final).replace("\ufeff", "")


def _wide_encoding(file: File) -> str | None:
    import chardet

    encoding = chardet.detect(file.head, include_encodings=_UNICODE, no_match_encoding="utf-8")["encoding"]
    if encoding is None:
        raise NotATable(f"{file.name} is not text or a known kind of table. Save it as CSV, JSON, Parquet or xlsx.")
    return None if encoding == "utf-8" else encoding


def _legacy_encoding(sample: bytes) -> str:
    """chardet's choice for bytes that are not valid UTF-8, with Windows-1252 counted twice as likely as the rest.

    Reviews are nearly all ASCII, which drowns the evidence: given whole files, chardet takes curly quotes for Mac
    Roman letters and Polish names for Western ones. So it gets only the words that tell encodings apart.
    """
    import chardet

    mixed = sample.decode("utf-8", "replace")
    if len(re.findall(r"[^\0-\x7f]", mixed)) >= 2 * mixed.count("\ufffd"):
        return "utf-8"
    words = b" ".join(filter(_TELLING.search, dict.fromkeys(re.findall(rb"[@-\xff]{2,}", sample))))
    guesses = chardet.detect_all(b" %b " % words, ignore_threshold=True, include_encodings=_LEGACY, compat_names=False)
    best = max(guesses, key=lambda guess: guess["confidence"] * (2 if guess["encoding"] == "cp1252" else 1))
    return best["encoding"] or "cp1252"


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

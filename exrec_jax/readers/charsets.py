"""Bytes to lines of text, in whichever encoding the file was saved and whatever the locale."""

import codecs
import io
import logging
import re
from collections.abc import Iterable, Iterator

from exrec_jax.errors import InputError
from exrec_jax.readers.files import File
from exrec_jax.readers.limits import MAX_RECORD_CHARACTERS, RefusedError, too_long

log = logging.getLogger(__name__)

_BLOCK_BYTES = 1 << 18
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_WESTERN = ("cp1252", "mac_roman", "cp850")
_EASTERN = ["cp1251", "koi8_r", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "euc_jp", "gb18030", "big5", "cp949"]
_UNLIKELY_IN_WESTERN_TEXT = re.compile(
    r"[^\x00-\x7fà-ÿßœÀÄÅÇÉÑÖØÜ‘’“”„«»–—…•€£°½¼¾®©™¡¿´\xa0]|[a-z][À-Þ]|[a-z][“”„‘•][a-z]"
)
_STRAY_BYTES = "exrec_jax.windows-1252"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_STRAY_BYTES, _as_windows_1252)


def decode(file: File, encoding: str | None = None) -> Iterator[str]:
    """Yields the text in blocks, with every line ending as a line feed and no byte-order marks."""
    encoding = encoding or _wide_encoding(file.head)
    if encoding is None and (file.head.startswith(b"%PDF") or re.search(rb"\0[\0-\x08]|[\1-\x08]\0", file.head)):
        raise InputError(f"{file.name} is not text or a known kind of table. Save it as CSV, JSON, Parquet or xlsx.")
    try:
        decoder = codecs.getincrementaldecoder(encoding or "utf-8")()
    except LookupError:
        raise RefusedError(f"{encoding!r} is not an encoding. Try utf-8, utf-16, cp1252 or cp1251.") from None
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    only_ascii, final = True, False
    while not final:
        block = file.stream.read(_BLOCK_BYTES)
        final = not block
        held = decoder.getstate()[0]
        try:
            text = decoder.decode(block, final)
        except UnicodeError as error:
            if encoding:
                raise RefusedError(
                    f"{file.name} is not valid {encoding} ({error}). Save it as UTF-8, or name its encoding "
                    "with `exrec prepare --encoding`."
                ) from error
            # The sample is widened in case the first byte that is not ASCII came at the block's very end.
            block = held + block + file.stream.read(_BLOCK_BYTES)
            encoding = _legacy_encoding(file.name, block) if only_ascii else "utf-8"
            errors = _STRAY_BYTES if encoding in ("utf-8", "cp1252") else "replace"
            log.warning(
                "%s is not plain UTF-8; reading it as %s. If its letters come out wrong, save it as UTF-8.",
                file.name,
                "UTF-8 with some Windows-1252" if encoding == "utf-8" else encoding,
            )
            decoder = codecs.getincrementaldecoder(encoding)(errors)
            text = decoder.decode(block, final)
        only_ascii = only_ascii and text.isascii()
        yield newlines.decode(text, final).replace("\ufeff", "")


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


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 8 and min(even, odd) < max(even, odd) / 8:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _legacy_encoding(name: str, sample: bytes) -> str:
    """Guesses the encoding of a sample that is not valid UTF-8."""
    sample = b"\n".join(line for line in sample.split(b"\n") if not line.isascii())
    as_utf8 = sample.decode("utf-8", "replace")
    invalid = as_utf8.count("\ufffd")
    if len(re.findall(r"[^\x00-\x7f]", as_utf8)) - invalid >= invalid:
        return "utf-8"
    # Western text has a lone accent among ASCII letters, which statistical detectors often take for another script.
    in_runs = sum(map(len, re.findall(rb"[\x80-\xff]{3,}|(?:[\x81-\x83][\x40-\xff]){3,}", sample)))
    if in_runs < 0.3 * len(re.findall(rb"[\x80-\xff]", sample)):
        return min(_WESTERN, key=lambda code: len(_UNLIKELY_IN_WESTERN_TEXT.findall(sample.decode(code, "replace"))))
    # Shift JIS is also valid as Korean, but only Japanese comes out full of kana.
    if len(re.findall("[ぁ-ヺ]", sample.decode("cp932", "replace"))) > 0.15 * in_runs:
        return "cp932"

    import charset_normalizer

    whole_lines = sample.rpartition(b"\n")[0] or sample
    guess = charset_normalizer.from_bytes(whole_lines, cp_isolation=[*_EASTERN, "cp1252"]).best()
    if guess is None:
        raise InputError(
            f"The encoding of {name} cannot be told. Save it as UTF-8, or name it with `exrec prepare --encoding`."
        )
    return guess.encoding

"""Ratings, IDs and split names, from cells as people type them."""

import functools
import math
import numbers
import re
import unicodedata
from decimal import Decimal
from typing import Any

_NUMBER = r"\d{1,6}(?:[.,]\d+)?|[.,]\d+"
_RATING = re.compile(
    rf"(?:rated|rating:?)?\s*(?P<value>[-+]?(?:{_NUMBER})(?:e[-+]?\d\d?)?)?\s*(?P<half>½|(?<=\d\s)1/2)?\s*(?:stars?)?"
    rf"\s*(?:(?:/|out\s+of|of|von|sur|de|su|van)\s*(?P<top>{_NUMBER}))?"
    r"[\s-]*(?:stars?|sterne?n?|étoiles?|estrellas?|stelle|points?|[★⭐*]\ufe0f?)?\.?"
)
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | {ord("−"): ord("-")}
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten".split()  # noqa: SIM905
_IN_WORDS = re.compile(rf"(?<![a-z])(?:{'|'.join(_NUMBER_WORDS)})(?![a-z])")
_YES_OR_NO = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "wahr", "ja", "vrai", "oui", "verdadero", "sí", "si"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "falsch", "nein", "faux", "non", "falso"], False),
}
_THUMBS = {
    **dict.fromkeys(["up", "thumbup", "thumbsup", "upvote", "like", "liked", "recommend", "recommended"], True),
    **dict.fromkeys(["down", "thumbdown", "thumbsdown", "downvote", "dislike", "disliked", "notrecommended"], False),
    **{"positive": True, "pos": True, "fresh": True, "👍": True},
    **{"negative": False, "neg": False, "rotten": False, "👎": False},
}
# A Windows path is matched first, so that C:\new stays as it is.
_WRITTEN_BREAK = re.compile(r"(?<![\w\\])([A-Z]:(?=\\)(?:(?!\\n[^a-z]|\\r\\)\S)*)|\\{1,2}(?:r\\{1,2}n|n|r(?![a-z]))")
_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def parse_rating(value: Any) -> float | None:
    """Reads 4, `4,5`, `4/5`, `4.0 out of 5 stars`, `4½`, `★★★★☆` or `four stars`; None for anything else."""
    return parse_rating_and_top(value)[0]


def parse_rating_and_top(value: Any) -> tuple[float | None, float | None]:
    """Returns the rating, and the top of its scale where the cell states one."""
    if isinstance(value, str):
        return _parse_rating_text(value) if len(value) < 100 else (None, None)
    if isinstance(value, bool) or not isinstance(value, float | int | Decimal | numbers.Real):
        return None, None
    try:
        return (float(value) if math.isfinite(value) else None), None
    except OverflowError:
        return None, None


@functools.lru_cache(maxsize=1024)
def _parse_rating_text(text: str) -> tuple[float | None, float | None]:
    text = " ".join(as_label(text).lower().translate(_NARROW).lstrip("'").split())
    if stars := re.fullmatch("([★⭐]+)(½?)☆*", text.replace("\ufe0f", "")):
        return len(stars[1]) + 0.5 * len(stars[2]), None
    text = _IN_WORDS.sub(lambda word: str(_NUMBER_WORDS.index(word[0])), text.replace("_", " "))
    text = re.sub(r"(?:[ -]and[ -]a[ -]|^)half(?: a)?", "½", text)
    match = _RATING.fullmatch(text)
    if match is None or not (match["value"] or match["half"]):
        return None, None
    value = float((match["value"] or "0").replace(",", ".")) + (0.5 if match["half"] else 0)
    return value, float(match["top"].replace(",", ".")) if match["top"] else None


def parse_yes_or_no(value: Any) -> bool | None:
    return _YES_OR_NO.get(as_text(value).lower())


def parse_thumb(value: Any) -> bool | None:
    """Reads a verdict such as `true`, `no`, `thumbs up` or `Not Recommended`; None for anything else."""
    # Emoji may carry a skin tone.
    word = re.sub("[ _\ufe0f\U0001f3fb-\U0001f3ff-]", "", as_text(value)[:40].lower())
    return _THUMBS.get(word, _YES_OR_NO.get(word))


def with_line_breaks(text: str) -> str:
    r"""Restores the breaks that an export wrote as `\n`. In a text that has real ones, a backslash was typed."""
    if "\\" not in text or "\n" in text:
        return text
    return _WRITTEN_BREAK.sub(lambda match: match[1] or "\n", text).strip()


def as_text(value: Any) -> str:
    """A cell's text, trimmed; empty for a missing value or a container."""
    if value is None:
        return ""
    if isinstance(value, str):
        # JSON can escape half of a surrogate pair, which no file can then store.
        if not value.isascii():
            value = value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return value.replace("\r\n", "\n").strip()
    if isinstance(value, bytes):
        return as_text(value.decode("utf-8", "replace"))
    if isinstance(value, dict | list | tuple | set | frozenset) or value != value:
        return ""
    # A column of whole numbers with one gap is stored as floats.
    return str(int(value)) if type(value) is float and value.is_integer() else str(value)


def is_gap(value: Any) -> bool:
    """Whether a cell is empty, or holds what programs write for that."""
    return value is None or as_text(value).lower() in ("", "null", "none", "nan", "n/a", "\\n", "-")


def as_label(value: Any) -> str:
    """An ID as typed, less the padding and the `="007"` with which exports guard leading zeros from Excel."""
    text = as_text(value)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).strip("\u200b\u200e\u200f\ufeff")
    return text[2:-1] if text.startswith('="') and text.endswith('"') else text


def is_address(text: str) -> bool:
    return len(text) < 255 and bool(re.fullmatch(r"[^@\s]+@[^@\s]+\.\w+", text))


def parse_split(value: Any) -> str | None:
    return _SPLITS.get(as_text(value).lower())

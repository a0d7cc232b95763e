"""Words, as corpora store them: separated by white space."""

import re
import unicodedata

# Controls other than a tab or a line's end, and the marks that break a line or reorder what follows them.
_CONTROLS = re.compile(r"\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def cut(text: str, max_words: int) -> str:
    """Keeps the first `max_words` words."""
    return " ".join(text.split()[:max_words])


def printable(text: str) -> str:
    """Replaces control characters with spaces, so that users' text cannot drive a terminal or break a line."""
    return "".join(" " if unicodedata.category(char) in ("Cc", "Zl", "Zp") else char for char in text)


def escape_controls(text: str) -> str:
    """Spells out what could drive a terminal. The spelling is JSON's, so JSON keeps its meaning."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)

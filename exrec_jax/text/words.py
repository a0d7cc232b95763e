"""Words, as corpora store them: separated by white space."""

import unicodedata


def cut(text: str, max_words: int) -> str:
    """Keeps the first `max_words` words."""
    return " ".join(text.split()[:max_words])


def printable(text: str) -> str:
    """Replaces control characters with spaces, so that users' text cannot drive a terminal or break a line."""
    if text.isprintable():
        return text
    return "".join(" " if unicodedata.category(char) in ("Cc", "Zl", "Zp") else char for char in text)

"""Lists of phrases as patterns over a sentence's lower-case tokens, which are joined by spaces."""

import re


def anywhere(phrases: str) -> re.Pattern[str]:
    """`phrases` are patterns, with a comma and a space between them."""
    return re.compile(rf"(?<![\w'-]){_any_of(phrases)}(?![\w'-])")


def opening(phrases: str) -> re.Pattern[str]:
    return re.compile(rf"^{_any_of(phrases)}(?![\w'-])")


def _any_of(phrases: str) -> str:
    return "(?:" + re.sub(r"\s*\n\s*", "", re.sub(r",\s+", "|", phrases)) + ")"

"""A review's sentences, in the reviewer's own letters."""

import re

import sentencex

from exrec_jax.text.cleaning import without_markup

# A long line that breaks between two small letters was wrapped. Any other break ends a sentence, as in a list.
_WRAP = re.compile(r"(?<=[^\n]{50}[a-z,]) ?\r?\n(?=[a-z])")
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
_BULLET = re.compile(r"^(?:[-+*•–—>]+\s*|\d{1,2}[.)]\s+)")


def split_sentences(text: str, language: str = "en") -> list[str]:
    """Markup and a list's bullets are no part of a sentence."""
    text = without_markup(text)
    lines = (_WRAP.sub(" ", text) if "\n" in text else text).splitlines()
    found = (sentence for line in lines for sentence in sentencex.segment(language, _BULLET.sub("", line.strip())))
    return [sentence.strip() for sentence in found if _LETTER_OR_DIGIT.search(sentence)]

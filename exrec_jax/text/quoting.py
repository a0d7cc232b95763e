"""What its form alone tells of a sentence: its ornaments, and whether it holds a spoiler, a link or a long number."""

import re
from typing import NamedTuple

import regex

from exrec_jax.text.sentences import split_sentences
from exrec_jax.text.words import printable

# A mark that is never closed, or a warning, hides the rest of the review.
_SPOILER = re.compile(
    r"""\(view\ spoiler\)\[?(.*?)(?:\(hide\ spoiler\)\]?|$)
    |[\[<]spoilers?\b[^\]>]*[\]>](.*?)(?:[\[<]/spoilers?[\]>]|$)
    |<(?:span|div)\b[^<>]*spoiler[^<>]*>(.*?)(?:</(?:span|div)>|$)
    |>!(.*?)!<|\|\|(.*?)\|\|
    |(?:\bspoilers?\ (?:alert|warning|ahead|below)|[(*]spoilers?!*[)*]|(?<!no\ )(?-i:\bSPOILERS?\b))(.*)""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_FACE = regex.compile(
    r"""(?:(?![™®©])[\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}★☆✓☐][\ufe0f\u200d]*)+
    |(?:(?<![\w(])[:;=][-']?[()DPp]+|(?<=\p{L})[:;]-?\)+|(?<!\w)(?:\^[_.]*\^|[xX]D+|<3))(?!\w)""",
    regex.VERBOSE,
)
_LABEL = re.compile(r"^(?:pros?|cons?|contra|edit|update|tl;?dr)\s*[:：]\s*(?=\S)", re.IGNORECASE)
_REPEATED = re.compile(r"([!！])[!！]+|[~～]+$")
_LOOSE_STOP = re.compile(r" (?=[.,!?](?: |$))")
_CONTACT = regex.compile(
    r"""://|www\.|\w\.(?:com|net|org|info|io|ly|co|de|fr|es|cn|ru|uk)\b|@\w|\#\s?\d{3}
    |\d{6}|(?<!\d)(?!(?:19|20)\d\d\s?-\s?(?:19|20)\d\d)\d(?:[\s().-]{0,2}\d){6}""",
    regex.VERBOSE,
)
_STRAY_MARK = regex.compile(
    r"[*_=|\\<>\[\]{}^\p{Cf}\p{Co}\ufffd]|^[\p{P}--[\"“«¡]]|(?<!\d)\d{1,2}(?:\.\d)?\s?/\s?(?:5|10)\b", regex.V1
)
# In bytes of UTF-8, which is about as fair to Chinese as to English.
_LONGEST_QUOTE = 240


class Sentence(NamedTuple):
    text: str
    spoiler: bool


def split_review(text: str, language: str = "en") -> list[Sentence]:
    """Returns a review's sentences without their ornaments."""
    parts = enumerate(_SPOILER.split(text))
    return [
        Sentence(bare, spoiler=place % (1 + _SPOILER.groups) > 0)
        for place, part in parts
        for sentence in split_sentences(part or "", language)
        if any(map(str.isalpha, bare := without_ornaments(sentence)))
    ]


def without_ornaments(sentence: str) -> str:
    """Drops emoji, faces, repeated marks and a list's label, and changes no word."""
    bare = " ".join(_FACE.sub(" ", printable(sentence)).split())
    return _LOOSE_STOP.sub("", _REPEATED.sub(r"\1", _LABEL.sub("", bare))).strip()


def gives_contact(sentence: str) -> bool:
    """Whether it holds a link, an address, a handle, or a number as long as a telephone's or an order's."""
    return _CONTACT.search(sentence) is not None


def is_tidy(sentence: str) -> bool:
    """Whether it is short enough to quote, does not shout, and has no score, markup or unclosed bracket."""
    shouts = sum(map(str.isupper, sentence)) > len(sentence) / 2
    closed = all(sentence.count(opening) == sentence.count(closing) for opening, closing in ("()", "（）", "《》"))
    return len(sentence.encode()) <= _LONGEST_QUOTE and closed and not shouts and not _STRAY_MARK.search(sentence)

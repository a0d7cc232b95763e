"""From a review as it was typed or scraped to lower-case tokens."""

import html
import re
import unicodedata

_BLOCK_TAG = re.compile(r"<\s*+/?\s*+(?:br|p|div|li|ul|ol|tr|h\d)\b[^<>]*>", re.IGNORECASE)
_INLINE_TAG = re.compile(r"</?(?:b|i|u|em|strong)>", re.IGNORECASE)
_SCRIPT = re.compile(r"<(script|style)\b[^<>]*>[^<]*</\1>", re.IGNORECASE)
_MARKUP = re.compile(r"</?[a-zA-Z][a-zA-Z\d]*(?:\s++[\w-]+\s*+=[^<>]*+)?\s*+/?>|\[\[(?:VIDEOID|ASIN):[^\s\]]*|\]\]")
_ENTITY = re.compile(r"&(?:#\d{1,7}|#[xX][\da-fA-F]{1,6}|[a-zA-Z]\w{1,10});")
_LINK = re.compile(r"(?:https?://|www\.)\S+")
_PLAIN = str.maketrans(
    {
        **dict.fromkeys("‘’´`", "'"),
        **dict.fromkeys("“”„", '"'),
        **dict.fromkeys("–—", " -- "),
        **dict.fromkeys([*range(9), *range(11, 32), *range(127, 160), 0x200B, 0xFEFF], " "),  # type: ignore[dict-item]
        "…": "...",
        "\xad": "",
    }
)
# A word is whatever is not a space or punctuation: `\w` would cut Hindi and Thai at every vowel sign.
_LETTER = r"[^\s!-/:-@\[-`{-~¡¿«»•。、，！？；：（）「」।؟،\u2600-\u27bf\U0001f000-\U0001faff]"
_TOKEN = re.compile(
    rf"""
    [ ]?+ (  # Stepping over the space saves trying every kind of token on it.
    (?:mr|mrs|ms|dr|st|vs|e\.g|i\.e|u\.s|a\.m|p\.m)\.(?!{_LETTER})
    | \d+(?:[.,:/]\d+)+{_LETTER}*
    | {_LETTER}+(?:[-']{_LETTER}+)*
    | '(?:s|m|d|re|ve|ll)(?!{_LETTER})
    | \.{{2,}} | -{{2,}} | \S\ufe0f?
    )""",
    re.VERBOSE,
)
_CLITIC = re.compile(r"(?:n't|'(?:s|m|d|re|ve|ll))\b(?<=\w\w\w|\w'\w|'\w\w)")
STOPS = frozenset(".!?。！？।؟")


def without_markup(text: str) -> str:
    """Returns what a browser would show of a review. The end of a block becomes an empty line."""
    # Scrapers often escape twice.
    for _ in range(2):
        if "&" in text:
            text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    if "<" in text or "[[" in text:
        text = _MARKUP.sub(" ", _BLOCK_TAG.sub("\n\n", _INLINE_TAG.sub("", _SCRIPT.sub(" ", text))))
    return text


def clean(text: str) -> str:
    """Removes HTML, links and control characters, and makes typographic punctuation plain."""
    text = without_markup(text)
    if "://" in text or "www." in text:
        text = _LINK.sub(" ", text)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text)
    if not (text.isascii() and text.isprintable()) or "`" in text:
        text = text.translate(_PLAIN)
    if "\n" in text:
        # One break before a small letter is a wrapped line, and not the end of a sentence.
        text = re.sub(r"(?<!\n)\n(?=[a-z])", " ", text)
    return text


def tokenise(text: str) -> list[str]:
    """Returns the tokens that a corpus would hold for `text`: `Isn't it GOOD?` gives `is n't it good ?`."""
    return split_tokens(clean(text))


def split_tokens(cleaned: str) -> list[str]:
    """Tokenises text that has been through `clean`."""
    text = cleaned.lower()
    if "'" in text:
        text = _CLITIC.sub(r" \g<0>", text)
    return _TOKEN.findall(text)


def is_quoted_from(clause: str, review: str) -> bool:
    """Whether the clause's words stand together in the review. Punctuation is ignored, since clauses drop some."""
    part, whole = (" ".join(token for token in tokenise(text) if token[0].isalnum()) for text in (clause, review))
    return not part or f" {part} " in f" {whole} "


def as_sentence(text: str) -> str:
    """Gives a corpus's tokens capitals, normal spacing and a full stop: `i do n't mind` becomes `I don't mind.`"""
    text = re.sub(r" (?=n't\b|'(?:s|m|d|re|ve|ll)\b|[,.;:!?%)]+(?: |$))|(?<=[($]) ", "", text.strip(" ,;:-"))
    text = re.sub(r"\bi\b(?![.-])|(?:^|(?<=[.!?] ))\w", lambda letter: letter[0].upper(), text)
    return text + "." if text and text[-1] not in STOPS else text

"""How well a reviewer's sentence reads as a reason, once it can stand alone."""

import re

import regex

from exrec_jax.components.claims.phrases import anywhere, opening
from exrec_jax.components.claims.standalone import length_in_words

_WORDING = (
    (anywhere("i, we, me, us"), 0.35),
    (
        opening("(?:i|we)(?! (?:\\w+ly |just |do n't |do not |did n't )?(?:love|like|enjoy|wish|f[io]u?nd|hate)d?\\b)"),
        0.6,
    ),
    (
        opening(
            """when, after, since, if, once, while, with, without, back, got, had, thought, went, you, why, what, how,
            \\w{3,}ed, for (?:such|me|years), just, only, not, there, to"""
        ),
        0.6,
    ),
    (anywhere("my, our, mine"), 0.3),
    (anywhere("bought, purchased?, ordered, got, gotten, buy, buying, picked, decided"), 0.6),
    (anywhere("if, would, 'd, could, should, may, probably, guess, suppose, seems?, appears?"), 0.35),
    (anywhere("than, compared, as \\w+ as"), 0.3),
    # A comparison with something that the sentence does not name.
    (re.compile(r"^(?!.*\bthan\b).*(?:^more|\b(?:much|far|even|lot|way) (?:more|less|\w+er)|\bbetter|\bworse)\b"), 0.6),
    (anywhere("but, although, though, while, except, despite, yet, not sure"), 0.8),
    # Misspellings that the lexicon knows as words.
    (
        anywhere(
            """dont, doesnt, didnt, cant, wont, isnt, im, ive, alot, thats, u, ur, everytime, get 's, luv, thru, tho,
            cuz, moar, cause (?:it|is|i|they|you|the), its (?:an?|the|not|very|so|well|really|just|got),
            your (?:not|going|just|an?|good to|looking|into|gonna), (?:more|less|better|rather) then,
            (?:for|of|in|on|with|does|do|to|at|by|has|holds|keeps) it 's, a [aeio]\\w+, an [b-dgj-kptvwyz]\\w{2,},
            (?:is|are|way|bit|little) to (?:big|small|long|short|hard|easy|much|many), (\\w+) \\1"""
        ),
        1.2,
    ),
    (anywhere("kinda, gonna, gotta, imo, imho, btw, tbh, meh, stuff, heck, darn, guys?, baby, puppy, sucker"), 0.6),
    (opening("it, they, its, their"), 0.1),
    (re.compile(r"[(/&+]| - |--"), 0.4),
)
# Over the letters of `language.tagging`.
_GRAMMAR = (
    (re.compile(r"^(?![SI])[^,]*[BHVL][^,]*,(?:P|D[JMA]*[NO]+)R*[BHVL]"), 0.6),  # "it is light, it folds flat"
    (re.compile(r"[BVNO]R*[JM]R?(?:P|D[JMA]*N+)R*B"), 0.6),  # "it is light the lid is tight"
)
# "Its sturdy" is "it's sturdy", and "fill them up" an instruction.
_ITS, _ORDER = re.compile(r"[DP](?![JMAE]*[NO]+R*[BHV])"), re.compile(r"V[PD]")
_TYPING = (
    (regex.compile(r"^\P{Lu}"), 1.3),
    (re.compile(r"[^.!。！]$"), 0.7),
    (re.compile(r"\bi\b|,[^\s\d]| [,.!]|  "), 0.8),
    (re.compile(r"\b[A-Z]{4,}\b|\b[A-Z]{2}'s"), 0.7),
    (re.compile(r"(?:\b[A-Z][a-z]+\b.*){5}"), 0.7),
    (re.compile(r"(?:,.*){4}"), 0.4),
)
_STRAY_CAPITAL = re.compile(r"[a-z,] (?:It|They|This|These|And|But|Very|Great|Good|Nice|Easy|Works|Is|Not)\b")
_EASY_WORDS = (7, 19)


def blemish(sentence: str, tokens: list[str], tags: str | None = None) -> float:
    """Returns 0 for a clean sentence of an easy length, and about 1 for each fault that a reader would mind.

    A sentence with `tags` is English.
    """
    length = length_in_words(tokens)
    typing = sum(cost for pattern, cost in _TYPING if pattern.search(sentence))
    size = 0.2 * max(_EASY_WORDS[0] - length, 0) + 0.1 * max(length - _EASY_WORDS[1], 0)
    return typing + size + (_in_english(sentence, tokens, tags) if tags else 0)


def _in_english(sentence: str, tokens: list[str], tags: str) -> float:
    said = " ".join(tokens)
    return (
        sum(cost for pattern, cost in _WORDING if pattern.search(said))
        + sum(cost for pattern, cost in _GRAMMAR if pattern.search(tags))
        + 1.2 * bool(tokens[0] == "its" and _ITS.match(tags))
        + 0.6 * bool(_ORDER.match(tags) and not tokens[0].endswith("s"))
        + 0.8 * bool(_STRAY_CAPITAL.search(sentence))
    )

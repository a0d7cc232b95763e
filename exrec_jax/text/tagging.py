"""Coarse parts of speech, one letter a token, so that a grammar can be written as regular expressions over them.

N noun          O noun too vague to be a feature   P pronoun            D determiner      C number
J adjective that praises or blames                 M ... of measure     A any other adjective
R adverb        X negation                         B linking verb       H auxiliary
V verb          E past participle                  G -ing form          L verb of liking or disliking
I preposition   T "to"                             W relative pronoun   S subordinator
& "and", "or"   ! "but"                            , comma              ' possessive      . other punctuation
"""

import functools

from exrec_jax.text.lexicon import MEASURES, penn_tags, sentiments, words

LIKING = {
    **dict.fromkeys(words("love loved loves loving like liked likes enjoy enjoyed enjoying enjoys adore adored"), 1),
    **dict.fromkeys(words("recommend recommended appreciate appreciated prefer"), 1),
    **dict.fromkeys(words("hate hated hates dislike disliked avoid"), -1),
}
SENSING = words("look looks looked sound sounds sounded feel feels felt taste tastes tasted smell smells smelled")
PERFORMING = words(
    """work works worked run runs ran perform performs performed fit fits play plays played hold holds held function
    functions boots loads charges lasts operates"""
)
_CLOSED = {
    "B": "is are was were be been being am 're 'm seem seems seemed remains remained stays stayed became becomes",
    "H": "has have had 've 'd 'll do does did can ca could will wo would should may might must",
    "X": "not n't never no hardly barely neither nor cannot dont doesnt didnt cant wont isnt arent wasnt",
    "D": "a an the this these those my your his her its our their some any each every another all both",
    "P": "i you he she it we they me him us them there mine myself im ive",
    "W": "which that who whose what",
    "S": "because although though while whereas if when since unless until whether where how why",
    "&": "and or & plus",
    "!": "but yet",
    "T": "to",
    ",": ",",
    "R": """very so too pretty quite really super just also always still even rather kinda somewhat well only itself
        however overall""",
    "O": """thing things stuff one ones something anything everything nothing everyone anyone someone somebody everybody
        way ways lot lots bit kind sort time times day days week weeks month months year years hour hours minute minutes
        night today reason fact idea part point luck job choice deal news people person guy guys friend friends
        wife husband son daughter star stars review reviews problem problems issue issues complaint complaints others
        amount number couple end rest matter manner chance example etc thanks kinds right side factor points bet
        addition shame pain nightmare surprise self money""",
}
# "Great laptop" says no more than the rating does. A feature is a part or a quality of the thing, and not its name.
_WHOLE_THINGS = """product item purchase buy unit device gadget machine computer laptop notebook netbook pc phone
    tablet restaurant hotel establishment company brand film movie book experience investment"""
_LETTERS = {word: letter for letter, text in _CLOSED.items() for word in text.split()}
_LETTERS |= {word + plural: "O" for word in _WHOLE_THINGS.split() for plural in ("", "s")}
_PENN = {"NN": "N", "JJ": "A", "RB": "R", "VB": "V", "IN": "I", "RP": "I", "DT": "D", "CD": "C", "MD": "H", "PR": "P"}
_ALSO_ADJECTIVES = words("fun worthwhile okay ok awsome cool perfect clean clear disappointed pleased impressed")
_ADJECTIVES_IN_ING = words(
    """amazing amusing annoying boring compelling confusing disappointing disgusting engaging entertaining exciting
    frustrating inspiring irritating lacking pleasing relaxing satisfying stunning thrilling welcoming"""
)
_DEGREES = words("way little bit tad as that more most")
_CHANGEABLE = _DEGREES | SENSING | PERFORMING | words("'s its light")
_ALSO_PRONOUNS = words("this these those all both")
_SUBJECTS = words("i we you he she it they")
_MODALS = words("will would can could should n't")
# Brill's lexicon has these from names and loans.
_FOREIGN = words("le la les des de du un une et est el los las y es muy der das und ist ein il di e da het een")
_SUFFIXES = (
    (("ly",), "RB"),
    (("ing",), "VBG"),
    (("ed",), "VBN"),
    (("able", "ible", "ful", "less", "ous", "ish", "ive"), "JJ"),
)


@functools.lru_cache(maxsize=1 << 17)
def _letter(word: str) -> str:
    if word in _LETTERS:
        return _LETTERS[word]
    if word in LIKING:
        return "L"
    if not word[0].isalpha():
        return "C" if word[0].isdigit() else "."
    penn = penn_tags().get(word) or next((tag for suffixes, tag in _SUFFIXES if word.endswith(suffixes)), "NN")
    if penn[:2] == "JJ" or penn in ("VBN", "VBG"):
        # "Losing" and "creating" carry sentiment, but are verbs.
        if word in sentiments() and (penn != "VBG" or word in _ADJECTIVES_IN_ING):
            return "J"
        if penn == "VBN" and word.startswith(("over", "under", "un")):
            return "A"
        return "M" if word in MEASURES else {"VBN": "E", "VBG": "G"}.get(penn, "A")
    if word in _ALSO_ADJECTIVES:
        return "J"
    return _PENN.get(penn[:2], "N" if penn == "FW" else ".") if len(word) > 1 else "."


def tag(tokens: list[str]) -> str:
    """Returns a letter for each token: the word's likeliest part of speech, corrected by its neighbours."""
    padded, tags = ["", *tokens, ""], [".", *map(_letter, tokens), "."]
    for at, word in enumerate(tokens, 1):
        if tags[at] in "NVGLAE" or word in _CHANGEABLE:
            tags[at] = _in_context(padded, tags, at)
    return "".join(tags[1:-1])


def _in_context(tokens: list[str], tags: list[str], at: int) -> str:
    previous, word, following = tokens[at - 1 : at + 2]
    before, letter, after = tags[at - 1 : at + 2]
    if word == "'s":
        return "B" if before in "PWR" else "'"
    if word == "its":
        return "P" if after in "RDX" else letter
    if word == "light":
        return "N" if before in "DN" and after not in "N&," else letter
    if word in _DEGREES and (after in "JM" or following == "too") and before in "BRXD":
        return "R"
    if letter == "L":
        if word == "like" and not (previous in ("i", "we") or (before in "RX" and _has_subject(tags, at))):
            return "I"
        return "O" if before in "DJA" else letter
    if letter in "VG" or word in SENSING or word in PERFORMING:
        modified = before in "JMA" or (before in "D'" and previous not in _ALSO_PRONOUNS)
        return _verb_in_context(word, before, letter, after, modified)
    if letter == "N":
        if before in "BR" and after in ".,&!I" and "B" in tags[:at] and word not in penn_tags():
            return "A"  # A rare or misspelt adjective: "the crust was doughy".
        if (previous in _SUBJECTS and after != "B") or previous in _MODALS or (before == "T" and after in "DP"):
            return "V"
    return "N" if letter in "AE" and before in "DJ" and after == "B" else letter


def _verb_in_context(word: str, before: str, letter: str, after: str, modified: bool) -> str:
    """Tells `they sound warm` from `a warm sound`."""
    if not modified and word in SENSING and after in "RJXM" and before != "I":
        return "B"
    if not modified and word in PERFORMING and after not in "BN":
        return "V"
    if letter == "G" and after in "NODP":
        return letter
    return "N" if modified or (after == "B" and before in "N.,") else letter


def _has_subject(tags: list[str], at: int) -> bool:
    """Whether the word at `at` follows a pronoun or `do`, past any adverbs: `did n't like`, and not `is not like`."""
    while tags[at - 1] in "RX":
        at -= 1
    return tags[at - 1] in "PH."


def is_english(tokens: list[str]) -> bool:
    """Whether the lexicon knows most of the words. Unknown words count as nouns, so others would pass as features."""
    known, spelt = penn_tags(), list(filter(str.isalpha, tokens))
    foreign = [token for token in spelt if token not in known or token in _FOREIGN]
    return len(foreign) <= max(1, len(spelt) // 3)

"""Coarse parts of speech, one letter a token, so that a grammar can be written as regular expressions over them.

N noun          O noun too vague to be a feature   P pronoun            D determiner      C number
J adjective that praises or blames                 M ... of measure     A any other adjective
R adverb        X negation                         B linking verb       H auxiliary
V verb          E past participle                  G -ing form          L verb of liking or disliking
I preposition   T "to"                             W relative pronoun   S subordinator
& "and", "or"   ! "but"                            , comma              ' possessive      . other punctuation
"""

import functools

from exrec_jax.data.lexicon import MEASURES, penn_tags, sentiments, words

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
    "P": "i you he she it we they me him us them there myself im ive",
    "W": "which that who whose what",
    "S": "because although though while whereas if when since unless until whether where how why",
    "&": "and or & plus",
    "!": "but yet",
    "T": "to",
    ",": ",",
    "R": "very so too pretty quite really super just also always still even rather kinda somewhat well only itself however"
    " overall",
    "O": """thing things stuff one ones something anything everything nothing everyone anyone someone somebody everybody
        way ways lot lots bit kind sort time times day days week weeks month months year years hour hours minute minutes
        night today reason fact idea part point luck job choice deal news people person guy guys friend friends
        wife husband son daughter star stars review reviews problem problems issue issues complaint complaints others
        amount number couple end rest matter manner chance example etc thanks kinds right side factor points bet
        addition shame pain nightmare surprise self money""",
}
# "Great laptop" says no more than the rating does. A feature is a part or a quality of the thing, and not its name.
_WHOLE_THINGS = """product item purchase unit device gadget machine computer laptop notebook netbook pc phone tablet
    restaurant hotel establishment company brand film movie book experience investment"""
_LETTERS = {word: letter for letter, text in _CLOSED.items() for word in text.split()}
_LETTERS |= {word + plural: "O" for word in _WHOLE_THINGS.split() for plural in ("", "s")}
_PENN = {"NN": "N", "JJ": "A", "RB": "R", "VB": "V", "IN": "I", "RP": "I", "DT": "D", "CD": "C", "MD": "H", "PR": "P"}
_ALSO_ADJECTIVES = words("fun worthwhile okay ok awsome cool perfect clean clear disappointed pleased impressed")
_ADJECTIVES_IN_ING = words(
    """amazing amusing annoying boring compelling confusing disappointing disgusting engaging entertaining exciting
    frustrating inspiring irritating lacking pleasing relaxing satisfying stunning thrilling welcoming"""
)
_DEGREES = words("way little bit tad as that more most")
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
    tags = [".", *map(_letter, tokens), "."]
    for at, word in enumerate(tokens, 1):
        before, letter, after = tags[at - 1 : at + 2]
        previous = tokens[at - 2] if at > 1 else ""
        if word == "'s":
            tags[at] = "B" if before in "PWR" else "'"
        elif word in _DEGREES and (after in "JM" or tokens[at : at + 1] == ["too"]) and before in "BRXD":
            tags[at] = "R"
        elif letter == "N" and word not in penn_tags() and before in "BR" and after in ".,&!I" and "B" in tags[:at]:
            tags[at] = "A"  # A rare or misspelt adjective: "the crust was doughy".
        elif letter == "L":
            if word == "like" and not (previous in ("i", "we") or before in "RX" and _has_subject(tags, at)):
                tags[at] = "I"
            elif before in "DJA":
                tags[at] = "O"
        elif letter in "VG" or word in SENSING or word in PERFORMING:
            modified = before in "D'" and previous not in ("this", "these", "those", "all", "both") or before in "JMA"
            if word in SENSING and not modified and after in "RJXM" and before != "I":
                tags[at] = "B"
            elif word in PERFORMING and not modified and after not in "BN":
                tags[at] = "V"
            elif (modified and (letter != "G" or after not in "NO")) or (
                after == "B" and before in "N.," and letter != "N"
            ):
                tags[at] = "N" if letter != "G" or after not in "DP" else "G"
        elif word == "its" and after in "RDX":
            tags[at] = "P"
        elif letter == "N":
            if previous in ("i", "we", "they", "he", "she", "it", "you") and after != "B":
                tags[at] = "V"
            elif before == "T" and after in "DP" or previous in ("will", "would", "can", "could", "n't", "should"):
                tags[at] = "V"
        elif letter in "AE" and before in "DJ" and after == "B":
            tags[at] = "N"
        elif letter == "J" and word == "light" and before in "DN" and after not in "N&,":
            tags[at] = "N"
    return "".join(tags[1:-1])


def _has_subject(tags: list[str], at: int) -> bool:
    """Whether the word at `at` follows a pronoun or `do`, past any adverbs: `did n't like`, and not `is not like`."""
    while tags[at - 1] in "RX":
        at -= 1
    return tags[at - 1] in "PH."


def is_english(tokens: list[str]) -> bool:
    """Whether the lexicon knows most of the words. Unknown words count as nouns, so others would pass as features."""
    known = penn_tags()
    spelt = [token for token in tokens if token.isalpha()]
    foreign = sum(token not in known or token in _FOREIGN for token in spelt)
    return foreign <= max(1, len(spelt) // 3)


_FOREIGN = words("le la les des de du un une et est el los las y es muy der das und ist ein il di e da het een")

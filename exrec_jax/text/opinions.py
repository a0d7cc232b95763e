"""What an English sentence praises and what it faults. See `tagging` for the letters of `tags`."""

import functools
import re
from typing import NamedTuple

import snowballstemmer

from exrec_jax.text.extraction import judged
from exrec_jax.text.lexicon import NO_OPINION, sentiments, words
from exrec_jax.text.tagging import LIKING

# Words that name a quality without its noun: "it is flimsy" is about the build.
_IMPLIED = {
    "price": """price prices priced pricey pricy overpriced inexpensive affordable expensive cost costs value bargain
        money bang buck bucks penny economical deal""",
    "build": """sturdy sturdier durable durability flimsy fragile rugged robust construction constructed build built
        well-built well-made made broke broken breaks snapped brittle workmanship""",
    "ease of use": "ease intuitive user-friendly straightforward fiddly cumbersome complicated use",
    "comfort": "comfort comfortable uncomfortable comfy comfortably",
    "accuracy": "accuracy accurate inaccurate accurately precise",
    "reliability": "reliability reliable unreliable dependable",
    "weight": "weight lightweight",
    "size": "size compact bulky",
    "noise": "noise noisy quiet hiss hum",
    "stability": "stability stable unstable wobbly",
    "versatility": "versatility versatile",
    "flavor": "flavor flavors flavour flavours flavorful tasty delicious bland tasteless taste tastes",
    "difficulty": "difficulty challenging challenge",
    "humor": "humor humour funny hilarious jokes witty",
    "bugs": "bug bugs buggy glitch glitches glitchy crash crashes crashed",
    "looks": "look looks looking looked appearance stylish",
    "pace": "pace paced pacing",
    "graphics": "graphics graphic visuals",
    "story": "story stories storyline plot narrative",
    "music": "music soundtrack",
}
ASPECT_OF = {word: aspect for aspect, text in _IMPLIED.items() for word in text.split()}
# These would fit anything.
GENERIC = words(
    """amazing awesome awful bad best better brilliant cool decent disappointed disappointing excellent exceptional
    fabulous fantastic favorite favourite fine fun glad good great happy horrible ideal impressed impressive incredible
    lovely nice ok okay outstanding perfect pleased poor satisfied superb terrible terrific wonderful worse worst
    enjoyable interesting solid quality work works worked working thing love like recommend recommendation need needs
    want expect expected say get gets got go goes come comes give gives take takes make makes try find found think know
    buy bought used using play played playing see seem do does done put keep let lot must overall worth everyone problem
    issue complaint far ever piece version type types model line fan fans title series sounded felt seems bunch kind
    opinion combination aspect aspects element elements feature features result situation purpose option terms degree
    downside downsides drawback flaw flaws needless"""
)
_GOOD = words(
    """well perfectly beautifully nicely flawlessly smoothly easily securely firmly wonderfully brilliantly accurately
    comfortably reliably snugly superbly excellently solidly bargain steal worth plenty rocks shines excels addictive
    addicting challenging immersive atmospheric polished rewarding warm masterpiece gem favorite favourite"""
)
_BAD = words(
    """poorly badly cheaply horribly terribly awkwardly unfortunately sadly broke breaks broken snapped died fails
    failed crashes crashed freezes lacks lacking lack downside downsides drawback drawbacks complaint complaints gripe
    flaw flaws problem problems issue issues trouble waste junk disappointment pain hassle bugs glitches lag hiss hum
    buzz buzzing rattle rattles slips slipping leaks leaked wobbles unplayable repetitive grindy hard wish unbalanced
    tricky shallow generic forgettable uninspired unfinished dull overheats overheated melted cracked cracks tore ripped
    rusted rusts peeled peels dies drains unresponsive"""
)
# To say that a thing does not do one of these is to fault it.
_DUTIES = words(
    """work works worked fit fits stay stays hold holds last lasts grip close open run load start charge enough worth
    recommend"""
)
# The lexicons judge these, but reviews more often describe with them.
_DESCRIPTIVE = words(
    """accepted active addicted afraid alert alien alive allergic artificial attacked aware beaten big bizarre blind
    bloody brutal casual chaotic cheap cheaper cold comic common complex created creepy criminal critical curious cut
    dangerous dark dead deadly dedicated definite delicate desired desperate destroyed determined disturbing dramatic
    drunk dry eerie empty evil exact excited experienced fair fallen familiar famous filled fired fixed flashy flat
    focused forced frantic free gay gifted golden granted grand grave guilty haunted haunting heavy hesitant higher
    hostile hot huge ill immortal important increased infected innocent insane interested isolated killed light lone
    lonely long lost loud low lower lowest lucky mad mean mere mock moody negative nervous nostalgic odd ordinary
    original popular positive pretty primary random rare ridiculous sad saved scared scary secondary secret severe
    shared sharp shocked short shy sick significant silly skeptical slick small solved sorry static stolen stopped
    strange subtle super supported tense terrifying thick thin tough trapped true twisted unbelievable united unlikely
    unsure violent wary weird welcome wicked wild willing worried crazy classic needless"""
)
_NEGATIONS = words("without nothing none zero lacks lack rarely eliminates prevents reduces removes fixes solves avoid")
_ENDS_NEGATION = re.compile(r"[.,!S]")
_NEW_PREDICATE = re.compile(r"(?<![XH]V)&(?=R*[BHLPV]|D[JMA]*[NO]*R*[BH])")
_REACH, _REACH_OF_WELL = 6, 10
_SUPERLATIVE_DENIAL = re.compile(r"(?:could|can|ca) (?:not|n't) (?:be|ask|beat|go wrong|recommend \w+ enough)|never")
_NO_TROUBLE = re.compile(r"(?:is|was|are|were) (?:no|not|n't|never)(?: an?| much of an?)? (?:issue|problem|concern)")
_NAMED = re.compile(r"[JMAEC]*(N+)")


class Opinions(NamedTuple):
    """`praise` and `blame` count the words of each kind. `aspects` holds what is judged, with +1 or -1."""

    praise: int
    blame: int
    aspects: dict[str, int]


@functools.lru_cache(maxsize=1 << 17)
def stem(word: str) -> str:
    # A stemmer keeps the word that it is working on, so threads cannot share one.
    return snowballstemmer.stemmer("english").stemWord(word) if word.isascii() and word.isalpha() else word


def find_opinions(tokens: list[str], tags: str) -> Opinions:
    signs = [_sign_at(tokens, tags, at) for at in range(len(tokens))]
    aspects = {}
    for feature, opinion, polarity in judged(tokens, tags):
        if (sign := signs[opinion] or polarity) and tokens[feature] not in GENERIC:
            aspects[_aspect_at(tokens, tags, feature)] = sign
    aspects |= {ASPECT_OF[word]: sign for word, sign in zip(tokens, signs, strict=True) if sign and word in ASPECT_OF}
    return Opinions(signs.count(1), signs.count(-1), aspects)


def _aspect_at(tokens: list[str], tags: str, at: int) -> str:
    """Neither "replay value" nor "a great deal of" is about the price."""
    if tokens[at] == "value" and tags[at - 1 : at] in ("N", "V"):
        return tokens[at - 1]
    return tokens[at] if tokens[at : at + 2] == ["deal", "of"] else ASPECT_OF.get(tokens[at], tokens[at])


def _own_sign(tokens: list[str], tags: str, at: int) -> int:
    word, following = tokens[at], tokens[at + 1 : at + 2]
    if word == "too":
        return -1 if tags[at + 1 : at + 2] in ("J", "M", "A", "R") else 0
    if at and tokens[at - 1] == "too":
        return 0
    if word == "hard":
        return -1 if following == ["to"] and tokens[at + 2 : at + 3] != ["beat"] else 0
    if word in ("stopped", "stops", "apart"):
        return -(following == ["working"] or tokens[at - 1] in ("fell", "falls", "fall", "falling", "came", "comes"))
    if word in _BAD and _NO_TROUBLE.match(" ".join(tokens[at + 1 : at + 6])):
        return 0
    if word == "well":
        return 1 if at and tokens[at - 1] not in ("as", ",", "oh") and following != [","] else 0
    if word in ("bit", "tad", "little") and tags[at + 1 : at + 2] == "M" and tokens[at - 1] == "a":
        return -1
    if word in _GOOD or word in _BAD:
        return 1 if word in _GOOD else -1
    if tags[at] == "L":
        return LIKING[word]
    return sentiments().get(word, 0) if tags[at] == "J" and word not in _DESCRIPTIVE else 0


def _scope_start(tokens: list[str], tags: str, at: int) -> int:
    """The first token at which a negation would reach this one.

    A closing "well" goes with its verb, however far back: "it does not stick on to the guitar very well".
    "And" before a new predicate ends a negation, as "or" does not: "it is not heavy and works well".
    """
    reach = _REACH_OF_WELL if tokens[at] == "well" and tags[at + 1 : at + 2] in ("", ".", ",") else _REACH
    ends = [found.end() for found in _ENDS_NEGATION.finditer(tags, 0, at)]
    ends += [found.end() for found in _NEW_PREDICATE.finditer(tags, 0, at + 1) if tokens[found.start()] != "or"]
    return max([at - reach, 0, *ends])


def _sign_at(tokens: list[str], tags: str, at: int) -> int:
    sign = _own_sign(tokens, tags, at)
    if not sign and tokens[at] not in _DUTIES:
        return 0
    start = _scope_start(tokens, tags, at)
    before = tokens[start:at]
    denied = "X" in tags[start:at] or not _NEGATIONS.isdisjoint(before)
    if not denied or "not only" in (said := " ".join(before)) or "not just" in said:
        return 0 if "wish" in tokens[:at] else sign
    if re.search(r"never (?:\w+ )*(?:so|this)|(?:n't|not) (?:\w+ )+(?:this|so) much", said):
        return sign
    if tokens[at] in ("better", "happier", "easier") and _SUPERLATIVE_DENIAL.search(said):
        return 1
    return -(sign or 1)


def content_words(tokens: list[str], tags: str) -> list[str]:
    """The words by which a sentence could say something particular: nouns first, then adjectives and verbs."""
    telling = [
        (letter != "N", word)
        for word, letter in zip(tokens, tags, strict=True)
        if letter in "NJMAVEG" and len(word) > 2 and word not in GENERIC and word not in NO_OPINION
    ]
    return list(dict.fromkeys(word for _, word in sorted(telling, key=lambda entry: entry[0])))


def item_names(tokens: list[str], tags: str) -> list[str]:
    """What the sentence calls the item itself: `stand`, in `this little stand` and in `it is a fine stand`."""
    names = []
    for at, word in enumerate(tokens):
        predicate = word in ("a", "an") and tags[:at].rstrip("R").endswith("B") and tokens[0] in ("this", "it")
        if (predicate or word in ("this", "these")) and (found := _NAMED.match(tags, at + 1)):
            names.append(tokens[found.end() - 1])
    return names

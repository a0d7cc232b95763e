"""Whether the writer's draft reads well and says what its claim says. `checking` tells whether it is true.

The patterns of capitals are over the letters of `language.tagging`.
"""

import re

from exrec_jax.components.claims import standalone
from exrec_jax.components.claims.checking import statements, without_frame
from exrec_jax.components.claims.prompts import Material, is_particular, mentions_aspect
from exrec_jax.text.cleaning import tokenise
from exrec_jax.text.lexicon import penn_tags, words
from exrec_jax.text.opinions import ASPECT_OF, GENERIC, find_opinions, stem
from exrec_jax.text.tagging import tag

_MOST_TOKENS = 18
_FORM = re.compile(r"Reviewers say [^.!]+(?:\.\d[^.!]*)*\.")
_NAME = re.compile(r"\b[A-Z][a-z]")
FIRST_PERSON = words("i me my mine myself we us our ours ourselves im ive")
# Past the subject, these mostly stand for a reviewer's "I".
_REVIEWERS = words("they them their")
# To cut one of these off would make the claim stronger than the writer meant it.
_QUALIFIED = re.compile(r"\b(?:but|yet|(?:al)?though|however|except|unless|if|provided|only|when|once|until)\b")
_PASTED = re.compile(
    r""",(?![&!IX]|R+[IS]|R*[JMAEG]+,?[&!,])  # a comma outside a list of adjectives
    |B[RJMAE,&]*[JMAE&][NO]+[,&.I]  # a noun without its article: "is smooth gameplay"
    |BR*[JMAN][JMA]\.  # "is fun endless"
    |BR*[JMA]&V\.  # "is great and sustain"
    |^D?[JMAEGN]*NB[RJMAE,]*&H  # "the story is good and has weapons", where it is the item that has them
    """,
    re.VERBOSE,
)
# The tagger takes the verb of "the game crashes constantly" for a noun.
_VERB = re.compile(r"[BHVE]|N[NA][RI]")
_SUBJECT = re.compile(r"D?R?[JMAEGN]*N")
_LAST_PHRASE = re.compile(r"D[RJMAE]*[JMAGN]\.$")
_OF_THINGS = frozenset({"price", "build", "accuracy", "reliability"})
_SINGULAR, _PLURAL = words("is was has does"), words("are were have do")
# The lexicon knows "strap" as a verb.
_DISAGREE = {"NN": _PLURAL, "VB": _PLURAL, "NNS": _SINGULAR, "VBZ": _SINGULAR}


def fit_parts(draft: str, claim: Material) -> list[str]:
    """Those of the draft and its beginnings that have no fault, the longest first. A small model tends to run on."""
    whole = statements(tokenise(without_frame(draft)))
    parts = [draft]
    for joint in [] if _QUALIFIED.search(draft) else re.finditer(r",? and |, ", draft):
        begun = statements(tokenise(without_frame(draft[: joint.start()])))
        if joint[0] != " and " or begun == whole[: len(begun)]:
            parts.insert(1, f"{draft[: joint.start()]}.")
    return [part for part in parts if not find_fault(part, claim)]


def find_fault(text: str, claim: Material) -> str | None:
    """Returns why a sentence cannot be shown for a claim even if it follows from its sources, or None."""
    said = without_frame(text)
    tokens = tokenise(said)
    if not _FORM.fullmatch(text) or not standalone.is_fit(text, tokenise(text)):
        return "malformed"
    if not FIRST_PERSON.isdisjoint(tokens) or not _REVIEWERS.isdisjoint(tokens[1:]):
        return "first person"
    if not standalone.stands_alone(tokens) or _NAME.search(said):
        return "unfit"
    tags = tag(tokens)
    if not is_fluent(tokens, tags):
        return "clumsy"
    praise, blame, judged = find_opinions(tokens, tags)
    if blame if claim.stance > 0 else praise:
        return "wrong stance"
    subject = _SUBJECT.match(tags)
    if not mentions_aspect([*judged, *tokens[: subject.end() if subject else 0]], claim.aspect):
        return "off topic"
    return None if is_particular(tokens, claim.aspect) else "empty"


def is_fluent(tokens: list[str], tags: str) -> bool:
    """A small model goes wrong by pasting fragments, repeating itself, piling up praise and half comparing."""
    telling = [stem(word) for word, letter in zip(tokens, tags, strict=True) if letter in "NJMAVEG"]
    stock = [word for word, letter in zip(tokens, tags, strict=True) if letter == "J" and word in GENERIC]
    if len(tokens) > _MOST_TOKENS or len(set(telling)) < len(telling) or len(stock) > 1:
        return False
    compares = any(penn_tags().get(word) in ("JJR", "RBR") for word in tokens)
    if _PASTED.search(tags) or not _VERB.search(tags) or (compares and "than" not in tokens):
        return False
    # "A" needs a singular noun: neither "offers a challenging" nor "has a good picks" has one.
    last = _LAST_PHRASE.search(tags)
    if last and tokens[last.start()] in ("a", "an") and penn_tags().get(tokens[-2]) in ("JJ", "VBG", "NNS"):
        return False
    if subject := _SUBJECT.match(tags):
        noun, verb = tokens[subject.end() - 1 : subject.end() + 1]
        return verb not in _DISAGREE.get(penn_tags().get(noun, ""), ()) and not _mixes_qualities(noun, tokens, tags)
    return True


def _mixes_qualities(subject: str, tokens: list[str], tags: str) -> bool:
    """A thing can be accurate or well built. Its price or its sound cannot."""
    own = ASPECT_OF.get(subject, subject if subject in ("sound", "tone") else None)
    predicates = (word for word, letter in zip(tokens, tags, strict=True) if letter in "JE")
    return own is not None and any(ASPECT_OF.get(word) in _OF_THINGS - {own} for word in predicates)

"""Finds what a review praises or blames, and the clause that says so. English only; see `tagging` for the letters."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from exrec_jax.text.cleaning import STOPS, clean, split_tokens
from exrec_jax.text.lexicon import NO_OPINION, sentiments, words
from exrec_jax.text.sentences import split_sentences
from exrec_jax.text.tagging import LIKING, PERFORMING, SENSING, is_english, tag

MAX_CLAUSE_TOKENS = 20
MAX_SENTENCE_TOKENS = 100
MAX_CANDIDATES = 4
_MIN_CONFIDENCE = 2.5


class Clause(NamedTuple):
    """`feature` and `opinion` are tokens of `text`, or empty. `polarity` is +1, -1, or 0 where it cannot be told."""

    text: str
    feature: str = ""
    opinion: str = ""
    polarity: int = 0


class _Pair(NamedTuple):
    confidence: float
    feature: int
    opinion: int


_JUDGING = re.compile("[JMAL]")
_PREDICATE = re.compile(r"(?<=[NOPW,.])[HRX]*B[BHRX]*(?:D[OA]?R*(?=[JM])|OR*(?=[JM]))?(?=[JMAE])")
_COMPLEMENT = re.compile(r"[RX]*(?:[JMAE](?!N)(?:[,&!]+[RX]*|(?=[JM]))?)")
_ATTRIBUTE = re.compile(r"[JM](?=((?:[,&]?R*[JMAE])*[CG]?[NO]+))")
_BARE_PREDICATE = re.compile(r"(?<![^,.&!])D?N+R*J(?![^,.&!])")
_LIKED = re.compile(r"L(?:D*[JMAEC]*N+')?D*[JMAECR]*(?:(?<=D)G)?[NO]+")
_MOVED_BY = re.compile(r"JID*[JMAEC]*N+")
_GOOD_FOR = re.compile(r"(?:^|P[HR]*B)[RX]*JID*O?N+(?![BV])")
_TROUBLE_WITH = re.compile(r"[NO]ID*[JMAEC]*N+")
_TRIED = re.compile(r"VD[JMAE]*N+")
_STRESSED = re.compile(r"RAN+")
_PERFORMS = re.compile(r"[VB][RX]*[JR]")
_NOUN_PHRASE_END = re.compile(r"D*(?:[CJMAEG]|N')*[NO]+$")
_RELATIVE_END = re.compile(r"(?<=N)(?:W?P[HR]*[VEHL][IR]?|,?W|\.[^.]{1,12}\.|,R,|R+|I|,)$")
# "We had the lobster roll and it was ...": only a lone object is surely what the pronoun stands for.
_ANTECEDENT = re.compile(r"PR*[VHE]D[JMAE]*(N+),?[&!]P$")
_IT_IS_A_END = re.compile(r"[PD][HR]*B[RX]*D$")
_ATTACHED_END = re.compile(r"(?<=[NO])E?[IT]$")
_CLAUSE_START = re.compile(
    r"[.S!]|[,&]+(?=[RS]*(?:P|D?[JMAEC]*[NO]+[RX]*[BHV]|D[BHV]|W|[BHV]))|,(?=[&!S])|R(?=P[BHVL])"
)

_MOVED = words("happy pleased impressed satisfied thrilled delighted amazed disappointed unhappy dissatisfied")
_EASE = {"easy": 1, "easier": 1, "simple": 1, "difficult": -1, "hard": -1}
_MANNER = {"well": 1, "fine": 1, "flawlessly": 1, "smoothly": 1, "quickly": 1, "reasonably": 1, "slowly": -1}
_MADE = words("made built priced designed constructed prepared cooked seasoned presented decorated written acted")
_MEASURED = words("price prices cost quality size portions portion selection range life screen volume speed weight")
_LIGHT_VERBS = words("be get go do have make see say take find tell")
_COSTS = words("price prices cost costs noise wait")
_SUPPOSING = words("if wish would could should unless hope hoping want wanted need needed looking expect expected")
_SETTINGS = words("in on to from by than like after during")
_TROUBLES = {
    **dict.fromkeys(words("problem problems issue issues trouble complaint complaints lack"), -1),
    **dict.fromkeys(words("ease plenty"), 1),
}
_VERDICTS = {
    **dict.fromkeys(words("sucks sucked stinks broke breaks failed fails died crashes crashed freezes froze"), -1),
    **dict.fromkeys(words("rocks shines excels impresses"), 1),
}
_IDIOM_WORDS = frozenset([*_VERDICTS, *_TROUBLES, *_EASE, *_MADE, *PERFORMING, *SENSING, "try", "worth"])
_SIGNS = {**LIKING, **_EASE, **_MANNER, **_TROUBLES, **_VERDICTS, "try": 1, "worth": 1}
_STRESS = words("very really extremely incredibly pretty quite super")
_BREAKS = words("; : ( ) [ ] - -- --- * | • so")


def extract(text: str, whole_sentences: bool = False) -> list[Clause]:
    """Returns the review's best clauses, likeliest first, each about another feature.

    With `whole_sentences` no sentence is cut, and the list ends with one that needs no feature.
    """
    found, review = [], _sentences(text)
    for tokens in review:
        tags = tag(tokens)
        # A pair's confidence can only fall.
        pairs = [pair for pair in _pairs(tokens, tags) if pair.confidence >= _MIN_CONFIDENCE]
        if pairs and is_english(tokens):
            found += [(_confidence(tokens, tags, pair), tokens, tags, pair) for pair in pairs]
    clauses: dict[str, Clause] = {}
    for confidence, tokens, tags, pair in sorted(found, key=lambda entry: -entry[0]):
        if confidence < _MIN_CONFIDENCE or len(clauses) == MAX_CANDIDATES:
            break
        feature = tokens[pair.feature]
        if feature not in clauses and (kept := tokens if whole_sentences else _clause(tokens, tags, pair)):
            clauses[feature] = Clause(" ".join(kept), feature, tokens[pair.opinion], _polarity(tokens, tags, pair))
    if whole_sentences and (sentence := _first_worded(review)):
        clauses[""] = Clause(sentence)
    return list(clauses.values())


def judged(tokens: list[str], tags: str) -> Iterator[tuple[int, int, int]]:
    """Yields the place of each thing that a sentence judges, the place of the opinion, and its polarity."""
    for pair in _pairs(tokens, tags):
        if _confidence(tokens, tags, pair) >= _MIN_CONFIDENCE:
            yield pair.feature, pair.opinion, _polarity(tokens, tags, pair)


def first_sentence(text: str) -> str:
    """The first sentence of four tokens or more, or else of any words, in any language; empty if there is none."""
    return _first_worded(_sentences(text))


def _sentences(text: str) -> list[list[str]]:
    """Each sentence's tokens, without its closing marks, in pieces if it is very long."""
    pieces = []
    for sentence in split_sentences(clean(text)):
        tokens = split_tokens(sentence)
        while tokens and _is_stop(tokens[-1]):
            tokens.pop()
        pieces += [tokens[start : start + MAX_SENTENCE_TOKENS] for start in range(0, len(tokens), MAX_SENTENCE_TOKENS)]
    return pieces


def _is_stop(token: str) -> bool:
    return token in STOPS or ".." in token


def _first_worded(review: list[list[str]]) -> str:
    worded = [tokens for tokens in review if any(token[0].isalnum() for token in tokens)]
    return " ".join(next((tokens for tokens in worded if len(tokens) > 3), worded[0] if worded else []))


def _pairs(tokens: list[str], tags: str) -> Iterator[_Pair]:
    # Many sentences have no adjective or verb of liking, and so need no search.
    if _JUDGING.search(tags):
        yield from _predicates(tokens, tags)
        yield from _phrases(tokens, tags)
    yield from _idioms(tokens, tags)


def _phrases(tokens: list[str], tags: str) -> Iterator[_Pair]:
    for match in _ATTRIBUTE.finditer(tags):  # "a sturdy , compact stand"
        head = match.end(1) - 1
        measured = tokens[head] in _MEASURED
        yield _Pair(6 if tags[match.start()] == "J" or measured else 2, head, match.start())
    for match in _BARE_PREDICATE.finditer(tags):  # "staff very friendly"
        yield _Pair(5, tags.rindex("N", 0, match.end()), match.end() - 1)
    for match in _LIKED.finditer(tags):  # "i love the tone"
        yield _Pair(5.5, match.end() - 1, match.start())
    for match in _MOVED_BY.finditer(tags):  # "pleased with the finish"
        if tokens[match.start()] in _MOVED:
            yield _Pair(5.5, match.end() - 1, match.start())
    for match in _GOOD_FOR.finditer(tags):  # "it is great for travel"
        if tokens[(at := tags.index("J", match.start())) + 1] == "for":
            yield _Pair(3, match.end() - 1, at)
    for match in _STRESSED.finditer(tags):  # "a very diverse menu"
        if tokens[match.start()] in _STRESS and tokens[match.start() + 1] not in NO_OPINION:
            yield _Pair(4, match.end() - 1, match.start() + 1)


def _idioms(tokens: list[str], tags: str) -> Iterator[_Pair]:
    """Pairs that turn on one particular word."""
    if _IDIOM_WORDS.isdisjoint(tokens):
        return
    for at, word in enumerate(tokens):
        if word not in _IDIOM_WORDS:
            continue
        following = tokens[at + 1] if at + 1 < len(tokens) else ""
        if word in _VERDICTS:  # "the hinge broke"
            if (subject := _subject(tokens, tags, len(tags[:at].rstrip("RXH")))) is not None:
                yield _Pair(5, subject, at)
        elif word in _TROUBLES:  # "no problems with the cable"
            if following in ("with", "of") and (match := _TROUBLE_WITH.match(tags, at)):
                yield _Pair(4, match.end() - 1, at)
        elif word == "try":  # "try the green curry"
            if following == "the" and tags[:at][-1:] in ("", ",", ".", "R", "H") and (match := _TRIED.match(tags, at)):
                yield _Pair(6.5, match.end() - 1, at)
        elif word == "worth":  # "worth the price"
            if following == "the" and tags[at + 2 : at + 3] == "N":
                yield _Pair(3, at + 2, at)
        elif word in _EASE and following == "to" and tags[at + 2 : at + 3] in ("V", "N"):  # "easy to tune"
            if tokens[at + 2] not in _LIGHT_VERBS:
                yield _Pair(4, at + 2, at)
        elif word in _MADE and at and tags[at - 1] == "R" and _sign(tokens[at - 1]):  # "reasonably priced"
            subject = _subject(tokens, tags, len(tags[:at].rstrip("BRXH")))
            yield _Pair(4, at if subject is None or tags[subject] == "O" or word == "priced" else subject, at - 1)
        elif word in PERFORMING or word in SENSING:  # "it works great"
            match = _PERFORMS.match(tags, at)
            if match and _sign(tokens[match.end() - 1]):
                subject = _subject(tokens, tags, len(tags[:at].rstrip("RXH")))
                yield _Pair(4.5, at if subject is None or tags[subject] == "O" else subject, match.end() - 1)


def _predicates(tokens: list[str], tags: str) -> Iterator[_Pair]:
    """Pairs of the form `the neck is thin and fast`."""
    for verb in _PREDICATE.finditer(tags):
        subject = _subject(tokens, tags, verb.start())
        at = verb.end()
        while subject is not None and (complement := _COMPLEMENT.match(tags, at)):
            opinion = at + len(tags[at:]) - len(tags[at:].lstrip("RX"))
            confidence = {"J": 8, "M": 6.5, "A": 3.5, "E": 0}[tags[opinion]]
            if confidence and (tokens[opinion] not in NO_OPINION or tokens[opinion] in ("worth", "special")):
                yield _Pair(confidence, subject, opinion)
            at = complement.end()


def _subject(tokens: list[str], tags: str, end: int) -> int | None:
    """The head of the noun phrase that ends at `end`: `soup`, in `the soup of the day that we had`."""
    if tokens[end - 1 : end] in (["it"], ["they"]) and (antecedent := _ANTECEDENT.search(tags, 0, end)):
        return antecedent.end(1) - 1
    if aside := _RELATIVE_END.search(tags, max(0, end - 15), end):
        end = aside.start()
    phrase = _NOUN_PHRASE_END.search(tags, max(0, end - 10), end)
    if phrase is None:
        return None
    head = end - 1
    while attached := _ATTACHED_END.search(tags, max(0, phrase.start() - 2), phrase.start()):
        phrase = _NOUN_PHRASE_END.search(tags, max(0, attached.start() - 10), attached.start())
        # After a verb, the phrase is that verb's object, and no part of this subject.
        if phrase is None or tags[phrase.start() - 1 : phrase.start()] in ("V", "L"):
            break
        if tags[attached.start() - 1] == "N" or tokens[attached.end() - 1] != "of":
            head = attached.start() - 1
    return head


def _confidence(tokens: list[str], tags: str, pair: _Pair) -> float:
    """Ranks a pair by its pattern, less whatever makes it doubtful."""
    if tags[pair.feature] == "O":
        return 0
    first = min(pair.feature, pair.opinion)
    confidence = pair.confidence - 0.1 * abs(pair.feature - pair.opinion)
    opening = len(tags[: pair.feature].rstrip("NJMAR"))
    # A review explains more when it names a quality or a part than when it judges "this guitar" as a whole.
    if tokens[opening - 1 : opening] in (["this"], ["these"], ["my"]):
        confidence -= 3
    elif _IT_IS_A_END.search(tags, 0, opening):
        confidence -= 1.5
    if not _SUPPOSING.isdisjoint(tokens[max(0, first - 5) : max(first, pair.opinion)]):
        confidence -= 4
    # A phrase after "in" or "on" is more often the setting than the subject of praise.
    if pair.opinion < pair.feature and _SETTINGS.intersection(tokens[: len(tags[:opening].rstrip("D"))][-1:]):
        confidence -= 2
    return confidence


def _clause(tokens: list[str], tags: str, pair: _Pair) -> list[str] | None:
    """Cuts the sentence at the clause boundaries on either side of the pair; None if it stays too long."""
    first, last = sorted((pair.feature, pair.opinion))
    cuts = [
        match.start()
        for match in _CLAUSE_START.finditer(tags)
        if match[0] not in (".", "R") or tokens[match.start()] in _BREAKS or _is_stop(tokens[match.start()])
    ]
    # A clause that is still too long is cut at commas and conjunctions, and failing that at prepositions.
    for weaker in ("", ",&W", "IT"):
        if weaker:
            cuts += [at for at, letter in enumerate(tags) if letter in weaker]
        start = max((cut for cut in cuts if cut <= first), default=0)
        end = min((cut for cut in cuts if cut > last), default=len(tokens))
        while start < first and (tags[start] in ".,&!S" or tokens[start] == "so") and tokens[start] not in ("if", "$"):
            start += 1
        while end - 1 > last and tags[end - 1] in ".,&!SDWT" and tokens[end - 1] not in ("%", "this", "that", "all"):
            end -= 1
        if end - start <= MAX_CLAUSE_TOKENS:
            kept = [token for token in tokens[start:end] if token not in ('"', "*")]
            return kept if kept.count("(") == kept.count(")") else [token for token in kept if token not in "()"]
    return None


def _sign(word: str) -> int:
    return _SIGNS.get(word) or sentiments().get(word, 0)


def _polarity(tokens: list[str], tags: str, pair: _Pair) -> int:
    opinion, sign = tokens[pair.opinion], _sign(tokens[pair.opinion])
    if opinion in ("high", "higher", "low", "lower", "long", "short", "cheap"):
        sign = (1 if opinion in ("high", "higher", "long") else -1) * (-1 if tokens[pair.feature] in _COSTS else 1)
    start = len(tags[: pair.opinion].rstrip("RXBHDVL"))
    if tokens[start - 1 : start] == ["as"]:
        start = len(tags[: start - 1].rstrip("RXBHDV"))
    before = " ".join(tokens[start : pair.opinion])
    negated = "X" in tags[start : pair.opinion] or tokens[: pair.opinion][-1:] in (["nothing"], ["without"])
    if "not only" in before or "not just" in before:
        negated = False
    if opinion.endswith(("er", "worse")) and re.search(r"(could|can|ca) (not|n't) be|never", before):
        return sign
    if before.endswith("too") and not negated:
        return -1
    return -sign if negated else sign

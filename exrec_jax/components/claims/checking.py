"""Whether a sentence that a model wrote follows from reviewers' sentences, and from which."""

import collections
import re
from collections.abc import Callable, Sequence

import numpy as np

from exrec_jax.text.cleaning import as_sentence, tokenise
from exrec_jax.text.lexicon import stem, words
from exrec_jax.text.tagging import tag

Entail = Callable[[Sequence[str], Sequence[str]], np.ndarray]
"""Maps premises and their hypotheses to the probabilities of entailment."""

# Below this, negated sentences begin to pass in benchmarks/checker_threshold.py.
THRESHOLD = 0.7
_MOST_TOGETHER = 3
_FRAME = re.compile(
    r"^\s*(?:reviewers|customers|users) (?:say|said|report|note|agree|mention)(?: that)? ", re.IGNORECASE
)
# These add no fact. Whether they have the right sign, the entailment model can tell.
_PLAIN = words(
    """good great nice bad poor very really quite well so too also even it its 's they their has have having make makes
    made get gets give gives provide provides offer offers"""
)
_FIRST_PERSON = words("i me my mine myself we us our im ive")
_FUNCTION_TAGS = "BHDPWS&!TI,'.X"
_JOINTS = re.compile(r",[&!]?|[&!]")
# The tagger takes the verb of "the lid seals tight" for a noun.
_SUBJECT = re.compile(
    r"(?P<subject>[DCJMAEG']*[NOP][DCJMAEGNOI']*?)R*(?P<verb>[BH]X?|V|(?<=[NOP])(?:E|N(?=R*[JMR]\.?$)))"
)
_OBJECT = re.compile(r"[IT]D[CJMAEG&]*N+")


def without_frame(sentence: str) -> str:
    """No review says what reviewers say, so only the rest can follow from one."""
    return _FRAME.sub("", sentence)


def is_testimony(sentence: str) -> bool:
    """A model has no experience of its own to tell of, and may not alter a reviewer's."""
    return not _FIRST_PERSON.isdisjoint(tokenise(sentence))


def added_words(tokens: list[str], sources: Sequence[str]) -> list[str]:
    """The numbers, names and other telling words that no source has. Entailment models often let these through."""
    known = {stem(part) for source in sources for token in tokenise(source) for part in token.split("-")}
    return [word for word in _telling_words(tokens) if stem(word) not in known]


def _repeats(tokens: list[str], sources: Sequence[str]) -> bool:
    """Whether a telling word stands more often than in any source. Entailment models pass "secure and secure"."""
    said = [collections.Counter(map(stem, tokenise(source))) for source in sources]
    counts = collections.Counter(map(stem, _telling_words(tokens)))
    return any(count > 1 and all(count > each[word] for each in said) for word, count in counts.items())


def _telling_words(tokens: list[str]) -> list[str]:
    pairs = zip(tokens, tag(tokens), strict=True)
    telling = (word for word, letter in pairs if word[0].isalnum() and letter not in _FUNCTION_TAGS)
    return [part for word in telling for part in word.split("-") if part not in _PLAIN]


def statements(tokens: list[str]) -> list[list[str]]:
    """Splits `the lid is tight and washes well` into `the lid is tight` and `the lid washes well`.

    An entailment model tends to pass a conjunction of which only half is true.
    """
    tags = tag(tokens)
    joints = list(_JOINTS.finditer(tags))
    starts, ends = [0, *(joint.end() for joint in joints)], [*(joint.start() for joint in joints), len(tags)]
    found: list[list[str]] = []
    head = None
    for start, end, last_end in zip(starts, ends, [0, *ends], strict=False):
        piece, letters = tokens[start:end], tags[start:end]
        if own := _SUBJECT.match(tags, start, end):
            if head or not found:
                found.append([])
            found[-1] += piece if head else tokens[last_end:end]
            head = own
        elif head and re.match(r"R*[BHV]", letters):
            found.append(tokens[slice(*head.span("subject"))] + piece)
        elif head and head["verb"] == "B" and re.match(r"[RX]*[JMAE](?![JMAE]*[NO])", letters):
            found.append(tokens[head.start() : head.end()] + piece)
        elif found:
            found[-1] += tokens[last_end:end]
        else:
            found.append(piece)
    return found


def find_backing(
    sentences: Sequence[list[str]], sources: Sequence[Sequence[str]], entail: Entail, threshold: float
) -> list[tuple[int, ...]]:
    """The entailment model's part of `check`, for tokenised sentences."""
    parts = [statements(tokens) for tokens in sentences]
    pairs = [(source, part) for own, split in zip(sources, parts, strict=True) for part in split for source in own]
    scores = iter(_judge(pairs, entail))
    backing: list[tuple[int, ...]] = []
    together = {}
    for row, (own, split) in enumerate(zip(sources, parts, strict=True)):
        table = np.array([[next(scores) * _is_aligned(part, source) for source in own] for part in split])
        holds = table >= threshold
        if not holds.any(1).all():
            backing.append(())
            continue
        needed = list(dict.fromkeys(table.argmax(1).tolist()))
        others = [at for at in np.argsort(-table.sum(0)).tolist() if holds[:, at].any() and at not in needed]
        backing.append((*needed, *others) if len(needed) <= _MOST_TOGETHER else ())
        if len(split) > 1:
            # The split is a guess, so the whole must follow too.
            together[row] = (" ".join(own[at] for at in needed), sentences[row])
    for row, score in zip(together, _judge(list(together.values()), entail), strict=True):
        if score < threshold:
            backing[row] = ()
    return backing


def _is_aligned(tokens: list[str], source: str) -> bool:
    """Whether the source has a statement's numbers, and its nouns in the same order and role.

    Entailment models miss all three: they infer "the guitar is accurate" from "it works on my guitar and is accurate".
    """
    said, tags = tokenise(source), tag(tokens)
    stems = [stem(word) for word in said]
    tagged = [(stem(word), letter) for word, letter in zip(tokens, tags, strict=True)]
    if subject := _SUBJECT.match(tags):
        mentions = {at for at, word in enumerate(stems) if word == tagged[subject.end("subject") - 1][0]}
        if mentions and mentions <= _belongings(said):
            return False
    remaining = iter(stems)
    in_order = all(word in remaining for word, letter in tagged if letter == "N" and word in stems)
    return in_order and all(word in stems for word, letter in tagged if letter == "C")


def _belongings(tokens: list[str]) -> set[int]:
    """The places of the words in phrases such as `on my old guitar`, which name something else than the item."""
    phrases = (found for found in _OBJECT.finditer(tag(tokens)) if tokens[found.start() + 1] in ("my", "our"))
    return {at for found in phrases for at in range(*found.span())}


def _judge(pairs: list[tuple[str, list[str]]], entail: Entail) -> list[float]:
    hypotheses = [as_sentence(" ".join(tokens)) for _, tokens in pairs]
    return list(entail([premise for premise, _ in pairs], hypotheses)) if pairs else []


def check(
    sentences: Sequence[str], sources: Sequence[Sequence[str]], entail: Entail, threshold: float = THRESHOLD
) -> list[tuple[int, ...]]:
    """Returns the places, among each sentence's own sources, of those that back it; or none, if it must not be shown.

    A sentence may be as typed or as a corpus holds it. It must add or repeat no telling word of its sources, each of
    its statements must follow from a single source, and the whole from those sources together. They come first, and are
    at most three; then come any others from which a statement follows.
    """
    tokenised = [tokenise(without_frame(sentence)) for sentence in sentences]
    usable = [
        own if _telling_words(tokens) and not added_words(tokens, own) and not _repeats(tokens, own) else ()
        for tokens, own in zip(tokenised, sources, strict=True)
    ]
    return find_backing(tokenised, usable, entail, threshold)

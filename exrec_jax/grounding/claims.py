"""Finds what an item's reviewers claimed, and the ways to word each claim that the corpus bears out."""

import collections
import re
from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from exrec_jax.batching.history import History, strings
from exrec_jax.language.lexicon import penn_tags, words
from exrec_jax.language.tagging import tag
from exrec_jax.metrics.sentiment import polarity

COLUMNS = ("text", "feature", "opinion")
PRONOUN_SUBJECTS = ("this is", "it is", "it 's")
_ARTICLES, _VERBS = ("a", "an"), {"is": "is", "was": "is", "are": "are", "were": "are"}
_DEGREES = words("very so really pretty quite")
# After one of these, a sentence may not mean its opinion as it stands: "it could have been a great film".
_DOUBTS = words(
    """not n't no never nothing hardly barely neither nor without isnt wasnt dont doesnt didnt cant wont if would 'd
    could should might may wish wanted wants want hoped expected than less least too"""
)
# A feature is a kind of thing ("a taut thriller") if so many of its mentions, and this share, follow "it is a".
_KIND_COUNT, _KIND_SHARE = 2, 0.04
# A kind is a name for any item ("the film") if the reviews of this share of the items use it.
_NAME_SHARE = 0.4
# A longer phrase would amount to a quote.
_LONGEST_PHRASE, _LONGEST_SUBJECT = 7, 5
# In the letters of `tag`: what may lie between an article and its noun, and what may complete that noun.
_MODIFIERS, _COMPLEMENT = re.compile(r"(R?[JAM][,&]?)*R?[JAM]N?"), re.compile(r"ID?[JAM]*N+(&[JAM]?N)?(?=$|[,!W])")
# What may lie between an opinion and its feature, in either order. With more, the pair may be the extractor's mistake.
_BEFORE_ITS_FEATURE, _AFTER_ITS_FEATURE = re.compile(r"([,&]?R?[JAM])*N?"), re.compile(r"R*BR*([JAM][,&]R*)*")


class Claim(NamedTuple):
    """That `feature` is `opinion`. Each wording is empty where the corpus does not bear it out."""

    feature: str
    opinion: str
    sign: int
    kinds: tuple[str, ...] = ()  # "a taut thriller"
    clause: str = ""  # "the cast is strong"
    possession: str = ""  # "a strong cast", to follow "with"


class Claims(NamedTuple):
    """An item's claims, openings that name it ("this strap is"), and the corpus's names and kinds."""

    claims: list[Claim]
    subjects: list[str]
    names: Sequence[str]
    kinds: Set[str]


class _Use(NamedTuple):
    """A sentence, cut at its opinion and at its feature."""

    lead: list[str]
    after_opinion: str
    before: list[str]
    after: list[str]

    @property
    def opinion_first(self) -> bool:
        return len(self.lead) < len(self.before)

    @property
    def subject(self) -> str:
        """Returns "this strap is" for "this strap is a great value", and nothing for another kind of sentence."""
        *opening, last = self.lead or [""]
        named = self.opinion_first and last in _ARTICLES and 1 < len(opening) <= _LONGEST_SUBJECT
        return " ".join(opening) if named and opening[-1] in ("is", "'s") else ""


def _use(text: str, feature: str, opinion: str) -> _Use | None:
    before, named, after = f" {text} ".partition(f" {feature} ")
    lead, said, rest = f" {text} ".partition(f" {opinion} ")
    found = feature and opinion and named and said
    return _Use(lead.split(), rest.partition(" ")[0], before.split(), after.split()) if found else None


class Usage:
    """How reviewers use each feature and opinion. Neither is put into a place in which none of them put it."""

    def __init__(self, history: History) -> None:
        mentions, as_kind = collections.Counter[str](), collections.Counter[str]()
        self._verbs, self._articles, self._owned = (collections.Counter[tuple[str, str]]() for _ in range(3))
        self._predicates: set[str] = set()
        for text, feature, opinion in zip(*(strings(history.table[name]) for name in COLUMNS), strict=True):
            if use := _use(text, feature, opinion):
                mentions[feature] += 1
                as_kind[feature] += use.subject in PRONOUN_SUBJECTS
                self._learn(use, feature, opinion)
        self._kinds = {name for name, n in as_kind.items() if n >= max(_KIND_COUNT, _KIND_SHARE * mentions[name])}
        self._names = [kind for kind, _ in as_kind.most_common(2) if kind in self._kinds and _is_name(kind, history)]

    def _learn(self, use: _Use, feature: str, opinion: str) -> None:
        earlier, last = ["", "", *use.lead][-2:]
        previous, following = "".join(use.before[-1:]), "".join(use.after[:1])
        if following in _VERBS and previous in ("the", "this", "these"):
            self._verbs[feature, _VERBS[following]] += 1
        if (earlier if last in _DEGREES else last) in _VERBS and use.after_opinion in ("", ",", "and", "but"):
            self._predicates.add(opinion)
        if last in _ARTICLES:
            self._articles[opinion, last] += 1
        stands_alone = previous == opinion and following != "of" and tag([following or "."]) not in "NO"
        if stands_alone and (earlier if last in _ARTICLES else last) in ("with", "has", "have"):
            self._owned[feature, "counted" if last in _ARTICLES else "bare"] += 1

    def claims_in(self, rows: Iterable[tuple[str, ...]]) -> Claims:
        """`rows` are one item's `COLUMNS`."""
        claims, subjects = [], []
        for text, feature, opinion in rows:
            use = _use(text, feature, opinion)
            # In "a great guitar strap", it is not the guitar that is great.
            if use is None or not _DOUBTS.isdisjoint(use.lead) or tag(use.after[:1]) in ("N", "'"):
                continue
            if use.subject and feature in self._kinds and set(tag(use.subject.split()[:-1])) <= set("DNOAJMC"):
                subjects.append(use.subject)
            sign = int(np.sign(polarity(opinion)))
            is_plain = penn_tags().get(opinion) in ("JJ", "VBG", "VBN") and use.after_opinion != "to"
            if is_plain and _belong_together(use, text, feature, opinion) and polarity(text) * sign > 0:
                claims.append(self._worded(use, Claim(feature, opinion, sign)))
        subjects += [*PRONOUN_SUBJECTS, *(f"the {name} is" for name in self._names)]
        claims = [claim for claim in dict.fromkeys(claims) if claim.kinds or claim.clause or claim.possession]
        return Claims(claims, list(dict.fromkeys(subjects)), self._names, self._kinds)

    def _worded(self, use: _Use, claim: Claim) -> Claim:
        feature, opinion = claim.feature, claim.opinion
        article, verb = _commonest(self._articles, opinion, _ARTICLES), _commonest(self._verbs, feature, ("is", "are"))
        counted = article and f"{article} {opinion} {feature}"
        clause = f"the {feature} {verb} {opinion}" if verb and opinion in self._predicates else ""
        kinds = _kinds(use, feature, counted) if feature in self._kinds else ()
        if use.after[:1] == ["of"]:
            return claim._replace(kinds=kinds)
        if feature in self._kinds:
            return claim._replace(kinds=kinds, clause=clause)
        forms = {"counted": counted, "bare": f"{opinion} {feature}"}
        return claim._replace(clause=clause, possession=forms.get(_commonest(self._owned, feature, list(forms)), ""))


def _belong_together(use: _Use, text: str, feature: str, opinion: str) -> bool:
    tags = tag(text.split())
    if use.opinion_first:
        return bool(_BEFORE_ITS_FEATURE.fullmatch(tags[len(use.lead) + len(opinion.split()) : len(use.before)]))
    return bool(_AFTER_ITS_FEATURE.fullmatch(tags[len(use.before) + len(feature.split()) : len(use.lead)]))


def _kinds(use: _Use, feature: str, shortest: str) -> tuple[str, ...]:
    """Returns "a solid drama", and the reviewer's "a solid crime drama" and "a solid drama about loss" if they fit."""
    heads, start = [shortest], max((at for at, word in enumerate(use.lead) if word in _ARTICLES), default=None)
    if start is not None and use.opinion_first and _MODIFIERS.fullmatch(tag(use.before[start + 1 :])):
        heads.append(" ".join([*use.before[start:], feature]))
    heads = list(filter(None, dict.fromkeys(heads)))
    if use.after[:1] in (["of"], ["about"]):
        # Without what completes it, "a perfect mix" says nothing.
        found = _COMPLEMENT.match(tag(use.after))
        heads = [" ".join([head, *use.after[: found.end()]]) for head in heads] if found else []
    return tuple(head for head in heads if len(head.split()) <= _LONGEST_PHRASE)


def _is_name(word: str, history: History) -> bool:
    holds = pc.match_substring(history.table["text"], f" {word}").to_numpy()
    return len(np.unique(history.items.of_row[holds])) >= _NAME_SHARE * len(history.items.ids)


def _commonest(counts: collections.Counter[tuple[str, str]], word: str, choices: Sequence[str]) -> str:
    best = max(choices, key=lambda choice: counts[word, choice])
    return best if counts[word, best] else ""

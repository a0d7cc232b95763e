"""Shows a network's sentence only if it follows from what other reviewers wrote of the item."""

from collections.abc import Sequence

from exrec_jax.components.claims import rules
from exrec_jax.components.claims.checking import Entail, check
from exrec_jax.components.claims.choice import MAX_EVIDENCE, ClaimChooser, ClaimQuery, Reason
from exrec_jax.components.claims.keywords import mentions, searchable
from exrec_jax.components.claims.writer import FIRST_PERSON, is_fluent
from exrec_jax.text.cleaning import as_sentence, tokenise
from exrec_jax.text.opinions import content_words, find_opinions
from exrec_jax.text.tagging import tag

_MOST_SOURCES = 4


def check_drafts(
    drafts: Sequence[str], queries: Sequence[ClaimQuery], chooser: ClaimChooser, entail: Entail
) -> list[Reason | None]:
    sentences = list(map(as_sentence, drafts))
    sources = [_sources(sentence, query, chooser) for sentence, query in zip(sentences, queries, strict=True)]
    backing = check(sentences, [[row["text"] for row in rows] for rows in sources], entail)
    return [
        Reason.of(rows[places[0]], sentence, [rows[place]["text"] for place in places[:MAX_EVIDENCE]])
        if places
        else None
        for sentence, rows, places in zip(sentences, sources, backing, strict=True)
    ]


def _reads_well(sentence: str, tokens: list[str], tags: str) -> bool:
    return (
        rules.is_fit(sentence, tokens)
        and rules.stands_alone(tokens)
        and FIRST_PERSON.isdisjoint(tokens)
        # Nouns and stock praise alone, as in "it is a good strap", say less than a quote would.
        and any(tags[tokens.index(word)] != "N" for word in content_words(tokens, tags))
        # A draft that stops short ends in a word that leads on to another.
        and tags.rstrip(".")[-1] not in "DITW&!SBHX,"
        and is_fluent(tokens, tags)
    )


def _sources(sentence: str, query: ClaimQuery, chooser: ClaimChooser) -> list[dict]:
    """The sentences of its stance that share most words with a draft; none, if it could not be shown even if true."""
    tokens = tokenise(sentence)
    tags = tag(tokens)
    if not _reads_well(sentence, tokens, tags) or not mentions(sentence, query.keywords):
        return []
    praise, blame, _ = find_opinions(tokens, tags)
    stance = (praise > 0) - (blame > 0)
    if stance not in query.stances:
        return []
    terms = set(searchable(sentence).split())
    rows = [row for row in chooser.sentences(query.user, query.item) if row["stance"] == stance]
    rows.sort(key=lambda row: (row["topic"] not in terms, -len(terms.intersection(row["terms"].split()))))
    firsts: dict[str, dict] = {}
    for row in rows:
        firsts.setdefault(row["text"], row)
    return list(firsts.values())[:_MOST_SOURCES]

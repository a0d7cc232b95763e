"""Matches another program's rows with a held-out split's, and says what keeps a file from comparing with runs.

Its text is put in the corpus's form, so that overlap measures its words and not its typography.
"""

import collections
import functools
import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.data.corpus.format import Corpus
from exrec_jax.system.errors import InputError
from exrec_jax.text.cleaning import as_sentence, tokenise
from exrec_jax.text.words import cut

Row = Mapping[str, Any]
_Pair = tuple[str, str]
_ROWS_NAMED = 10
_CLOSING_MARKS = ".!?…。！？।؟"
_SENTENCES_READ = 2000
_ROWS_AT_ONCE = 100_000
_log = logging.getLogger(__name__)


def mostly(texts: Sequence[str], holds: Callable[[str], bool]) -> bool:
    """Published corpora were tokenised by other programs, and have a few exceptions to any rule."""
    return sum(map(holds, texts)) >= 0.9 * len(texts)


def is_lower(text: str) -> bool:
    return text == text.lower()


def is_tokenised(text: str) -> bool:
    return _tokenised(text.lower()) == text.lower().split()


def is_unclosed(text: str) -> bool:
    return not text.rstrip().endswith(tuple(_CLOSING_MARKS))


def _tokenised(text: str) -> list[str]:
    """`tokenise` would drop <unk> as markup, and so raise the precision of a system that writes it."""
    return [token for part in re.split("(<unk>)", text) for token in ([part] if part == "<unk>" else tokenise(part))]


class TextForm:
    """A source that came already split keeps its text as it was, so the form is read off the training sentences."""

    def __init__(self, corpus: Corpus, max_words: int) -> None:
        self._corpus, self._max_words = corpus, max_words
        texts = corpus.splits["train"]["text"][:_SENTENCES_READ].to_pylist()
        self._lower, self._unclosed = mostly(texts, is_lower), mostly(texts, is_unclosed)
        self._tokenised = self._lower and mostly(texts, is_tokenised)

    def __str__(self) -> str:
        steps = {"lower case": self._lower, "tokenised": self._tokenised, "no closing mark": self._unclosed}
        return ", ".join([*(step for step, taken in steps.items() if taken), f"at most {self._max_words} words"])

    def __call__(self, text: str) -> str:
        if self._lower:
            text = text.lower()
        if self._unclosed:
            text = " ".join(text.split()).rstrip(f" {_CLOSING_MARKS}") or text
        # A system that learnt from the corpus already spells as the corpus does, oddities included.
        if self._tokenised and not self._words.issuperset(text.split()):
            text = " ".join(_tokenised(text))
        return cut(text, self._max_words)

    @functools.cached_property
    def _words(self) -> frozenset[str]:
        return frozenset(
            word
            for table in self._corpus.splits.values()
            for batch in table.select(["text"]).to_batches(_ROWS_AT_ONCE)
            for word in pc.list_flatten(pc.utf8_split_whitespace(batch["text"])).unique().to_pylist()
        )


def missing_pairs(rows: Sequence[Row], table: pa.Table) -> list[_Pair]:
    """The user and item of each row of `table` that `rows` do not answer.

    A pair can have several held-out rows. One answer serves them all, unless it names the reference that it is for.
    """
    answers = _by_pair(rows)
    missing = []
    for pair, count in collections.Counter(_pairs(table)).items():
        given = answers.get(pair, [])
        if len(given) != 1 or given[0].get("reference"):
            missing += [pair] * (count - len(given))
    return missing


def nearest_split(rows: Sequence[Row], corpus: Corpus) -> str:
    """The held-out split of which `rows` answer the greater share."""
    tables = {split: corpus.splits[split] for split in ("test", "validation") if corpus.splits[split].num_rows}
    return min(tables, key=lambda split: len(missing_pairs(rows, tables[split])) / len(tables[split]), default="test")


def match_rows(path: str, rows: Sequence[Row], corpus: Corpus, split: str, max_words: int) -> list[dict[str, Any]]:
    """Returns rows like those of predictions.jsonl: the split's, in its order, with the file's answers in its form."""
    table, form, answers = corpus.splits[split], TextForm(corpus, max_words), _by_pair(rows)
    if not table.num_rows:
        raise InputError(f"The corpus has no {split} rows to score {path} on. Prepare it from more reviews.")
    if missing := missing_pairs(rows, table):
        cure = "Add them, with an empty explanation where the program gave none."
        if len(missing) > table.num_rows / 2:
            cure = (
                f"Check that it answers this corpus's {split}.parquet, with the IDs written as they are there; "
                f"it begins with {_named([(rows[0]['user'], rows[0]['item'])])}."
            )
        raise InputError(f"{path} lacks {len(missing):,} of the {len(table):,} {split} rows: {_named(missing)}. {cure}")
    held_out = table.select(["user", "item", "text", "rating", "feature"]).to_pylist()
    places = collections.defaultdict(list)
    for place, pair in enumerate(_pairs(table)):
        places[pair].append(place)
    chosen: dict[int, Row] = {}
    for pair, own in places.items():
        references = [form(held_out[place]["text"]) for place in own]
        chosen |= zip(own, _assign(path, answers[pair], references, form), strict=True)
    given = [chosen[place] for place in range(len(held_out))]
    matched = [
        {
            **{key: row[key] for key in ("user", "item", "feature")},
            "reference": cut(row["text"], max_words),
            "explanation": form(answer["explanation"]),
            "display": answer.get("display") or _as_shown(answer["explanation"]),
            "rating": row["rating"] if math.isfinite(row["rating"]) else None,
            "predicted_rating": answer.get("predicted_rating"),
        }
        for row, answer in zip(held_out, given, strict=True)
    ]
    others = sum(len(each) for pair, each in answers.items() if pair not in places)
    left_out = f", and left out {others:,} others" if others else ""
    _log.info("%s: matched all %s %s rows%s.", path, f"{len(table):,}", split, left_out)
    _tell_of_changes(path, given, matched, form)
    return matched


def _as_shown(text: str) -> str:
    """The judges read a run's tokens as a sentence, so they read another program's likewise."""
    return as_sentence(text) if is_lower(text) else text


def _assign(path: str, answers: Sequence[Row], references: Sequence[str], form: TextForm) -> list[Row]:
    """Gives each of one pair's held-out rows an answer: that which names its reference, or else the next in order."""
    distinct = {(row["explanation"], row.get("predicted_rating")) for row in answers}
    if len(distinct) == 1 and len(answers) != len(references):
        return [answers[0]] * len(references)
    if len(answers) > len(references):
        raise InputError(
            f"{path} has {len(answers)} rows with different answers for {_named(_by_pair(answers))}, where the split "
            f"has {len(references)}. Keep one for each held-out row; put each seed or system in a file of its own."
        )
    left = [(form(row.get("reference") or ""), row) for row in answers]
    found: list[Row | None] = []
    for reference in references:
        at = next((at for at, (named, _) in enumerate(left) if named == reference), None)
        found.append(None if at is None else left.pop(at)[1])
    return [row or left.pop(0)[1] for row in found]


def _tell_of_changes(path: str, given: Sequence[Row], matched: Sequence[Row], form: TextForm) -> None:
    both = list(zip(given, matched, strict=True))
    if changed := sum(old["explanation"].split() != new["explanation"].split() for old, new in both):
        _log.info("%s: put %s explanations in the corpus's form (%s).", path, f"{changed:,}", form)
    if differing := [
        (old["user"], old["item"])
        for old, new in both
        if old.get("reference") and form(old["reference"]) != form(new["reference"])
    ]:
        _log.warning(
            "Warning: %s has other references than the corpus in %s rows, such as %s. The corpus's are used; check "
            "that the program ran on the same data.",
            *(path, f"{len(differing):,}", _named(differing[:1])),
        )
    if 0 < (unrated := sum(row["predicted_rating"] is None for row in matched)) < len(matched):
        _log.warning("Warning: %s has no predicted_rating in %s rows, so ratings are not scored.", path, f"{unrated:,}")


def doubts(rows: Sequence[Row], corpus: Corpus | None, max_words: int) -> Iterator[str]:
    """Yields each way in which rows with their own references, scored as given, differ from a run's."""
    total = f"{len(rows):,}"
    references, explanations = ([row[key] for row in rows] for key in ("reference", "explanation"))
    usual = corpus.splits["train"]["text"][: len(rows) + 100].to_pylist() if corpus else references
    whose = "the corpus's sentences" if corpus else "the references"
    traits = {"have capitals": is_lower, "are not tokenised": is_tokenised, "end in a closing mark": is_unclosed}
    for flaw, holds in traits.items():
        # A system may copy the corpus's few oddities of punctuation, but it has no capitals to copy.
        if mostly(usual, holds) and not (
            all(map(holds, explanations)) if holds is is_lower else mostly(explanations, holds)
        ):
            yield f"{sum(not holds(text) for text in explanations):,} of {total} explanations {flaw}, unlike {whose}"
    for name, texts in (("references", references), ("explanations", explanations)):
        if long := sum(len(text.split()) > max_words for text in texts):
            yield f"{long:,} of {total} {name} are longer than the {max_words} words to which runs cut them"
    if corpus is None:
        return
    if not all(row.get("user") and row.get("item") for row in rows):
        if len(rows) not in (corpus.splits["test"].num_rows, corpus.splits["validation"].num_rows):
            yield f"it has {total} rows, and the test split has {corpus.splits['test'].num_rows:,}"
        return
    table = corpus.splits[split := nearest_split(rows, corpus)]
    if missing := missing_pairs(rows, table):
        yield f"it lacks {len(missing):,} of the {len(table):,} {split} rows: {_named(missing)}"
    if (surplus := len(rows) + len(missing) - len(table)) > 0:
        yield f"{surplus:,} of its rows are repeated or are not in the {split} split"


def _pairs(table: pa.Table) -> Iterator[_Pair]:
    return zip(table["user"].to_pylist(), table["item"].to_pylist(), strict=True)


def _by_pair(rows: Sequence[Row]) -> dict[_Pair, list[Row]]:
    groups = collections.defaultdict(list)
    for row in rows:
        groups[row["user"], row["item"]].append(row)
    return dict(groups)


def _named(pairs: Iterable[_Pair]) -> str:
    names = [f"user {user!r}, item {item!r}" for user, item in pairs]
    return "; ".join(names[:_ROWS_NAMED]) + f"; and {len(names) - _ROWS_NAMED:,} more" * (len(names) > _ROWS_NAMED)

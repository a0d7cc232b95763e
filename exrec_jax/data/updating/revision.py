"""A corpus and a change in, a new corpus out, with its clauses kept true to its whole reviews.

Only the held rows that the change may touch become Python objects. The rest stay in their table.
"""

import collections
import dataclasses
import itertools
import logging
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.data.corpus.format import SPLITS, Corpus, describe
from exrec_jax.data.corpus.migrations import guests_by_address
from exrec_jax.data.corpus.review_ids import ReviewIds
from exrec_jax.data.corpus.reviews import IDENTIFIED_SCHEMA, ReviewFile, conform
from exrec_jax.data.preparing.catalog import Catalog
from exrec_jax.data.preparing.event_exports import EventReader
from exrec_jax.data.preparing.event_ledger import EVENT_OUTCOMES, EventLedger, event_conventions
from exrec_jax.data.preparing.event_splits import with_events_split
from exrec_jax.data.preparing.ledger import Ledger, Row, rows_of
from exrec_jax.data.preparing.people import owners
from exrec_jax.data.preparing.preparation import Export, described, read_export, split_of_events
from exrec_jax.data.preparing.reviews import Traits
from exrec_jax.data.preparing.splits import sides_of
from exrec_jax.data.preparing.suppression import Suppression
from exrec_jax.data.readers.errors import EmptySource
from exrec_jax.data.readers.sources import Conventions, Source, as_sources
from exrec_jax.data.updating import erasure
from exrec_jax.data.updating.erasure import rows_with
from exrec_jax.system.errors import InputError
from exrec_jax.text.cleaning import is_quoted_from
from exrec_jax.text.extraction import extract

log = logging.getLogger(__name__)

_TEXTS_LOST_BY_A_SLIP = 5
# What can become of a review or an event, in the order in which it is reported.
OUTCOMES = {
    "added": "added",
    "edited": "replaced by an edit",
    "repeated": "passed over, being held already or older than what is held",
    "barred": "passed over, having been taken down or edited since",
    "suppressed": "passed over, being forgotten, removed or withdrawn",
    "withdrawn": "dropped, being withdrawn or no longer published",
    "dropped": "dropped with their user or item",
    "copies": "left without text, being copies of a forgotten user's",
    **EVENT_OUTCOMES,
}


class Revision(NamedTuple):
    """`counts` is by `OUTCOMES`. `lost` has the rows that each split had and has no longer."""

    corpus: Corpus
    counts: Counter[str]
    lost: dict[str, pa.Table]

    @property
    def erases(self) -> bool:
        """Whether any words that the old corpus held may be gone. An edit may be a moderator's."""
        return any(self.counts[outcome] for outcome in ("edited", "withdrawn", "dropped", "copies"))


def revise(
    corpus: Corpus,
    add: Sequence[Source] = (),
    *,
    events: Sequence[Source] = (),
    forget: Sequence[str] = (),
    remove: Sequence[str] = (),
    withdraw: Sequence[str] = (),
    catalog: Catalog | None = None,
    columns: Mapping[str, str] | None = None,
    keep: Mapping[str, Sequence[str]] | None = None,
    event_columns: Mapping[str, str] | None = None,
    event_keep: Mapping[str, Sequence[str]] | None = None,
    rating_scale: Sequence[float] | None = None,
    only_ids: bool = False,
) -> Revision:
    """The exports in `add` are taken in order. What is forgotten, removed or withdrawn stays out of all later ones too.

    `columns` and `keep` overrule the corpus's, and `rating_scale` confirms its scale. `only_ids` says that nothing
    else was asked, so that it is an error if none of the IDs is known.
    """
    suppression = Suppression(corpus.info, corpus.digest[:32])
    held = _with_addresses(corpus.reviews, suppression)
    reading, exports = _read(add, corpus, suppression, columns or {}, keep, rating_scale)
    ends = itertools.accumulate((len(export.rows) for export in exports), initial=len(held))
    added = [rows_of(export.rows, range(*span)) for export, span in zip(exports, itertools.pairwise(ends), strict=True)]
    everything = pa.concat_tables([held, *(export.rows.select(held.column_names) for export in exports)])
    shared = set(reading.shared_ids).union(*(export.conventions.shared_ids for export in exports))
    of_events = _overruled(event_conventions(corpus.info), event_columns or {}, event_keep)
    reader = EventReader(of_events, [everything, corpus.events], catalog, needs_dates=False)
    ledger = EventLedger(as_sources(events) if events else [], reader, suppression, shared, corpus.events)

    asked = {"user": erasure.as_ids(forget), "item": erasure.as_ids(remove), "review": erasure.as_ids(withdraw)}
    for name in ledger.shared.intersection(asked["user"]):
        raise InputError(f"--forget: {name!r} stands for several people. Give this customer's e-mail address instead.")
    known = [everything, corpus.catalogue, ledger.people, pa.table({"item": ledger.items.dictionary})]
    erasure.check_ids(asked, known, suppression, only_ids=only_ids)
    guests, user_column = guests_by_address(corpus.reviews, corpus.info), reading.roles.get("user", "")
    touched, standing, counts = _enter(held, exports, added, asked, ledger, shared, guests, user_column)

    changed, fresh = set(touched).difference(standing), set(standing).difference(touched)
    reviews = _merged(held, changed, sorted(fresh, key=lambda row: row.position), corpus.info)
    standing_events, outcomes = ledger.enter(reviews)
    is_rated = reading.is_unrated or pc.any(pc.is_finite(reviews["rating"])).as_py()
    if not (len(standing_events) or (len(reviews) and is_rated)):
        raise InputError("No review with a rating would be left, so there is no run to make. Drop fewer, or add some.")
    info = corpus.info | ledger.as_info() | {"anonymous": pc.sum(pc.equal(reviews["user"], ""), min_count=0).as_py()}
    if reading.rating_scale is not None:
        statuses = next(filter(None, (export.conventions.statuses for export in exports[::-1])), reading.statuses)
        info.pop("unrated", None)
        info |= dataclasses.replace(reading, shared_ids=sorted(shared), statuses=statuses).as_info()
    info.pop("source_hash", None)
    splits, lost = _splits(dataclasses.replace(corpus, info=info), reviews, changed, fresh)
    revised = Corpus(splits, info, corpus.titles, ReviewFile.of([reviews]), standing_events, corpus.details)
    revised = _without_items(described(revised, exports, everything, reviews, catalog), suppression)
    if len(standing_events):
        split, seed = (info.get("settings", {}).get(name, usual) for name, usual in (("split", "random"), ("seed", 0)))
        split = info.get("event_split") or split_of_events(revised, reviews, split.replace("given", "random"), True)
        revised = with_events_split(revised, reviews, split, seed)
    info = describe(revised) | ({"catalog": True} if catalog else {})
    return Revision(dataclasses.replace(revised, info=info), counts + outcomes, lost)


def _without_items(corpus: Corpus, suppression: Suppression) -> Corpus:
    """Takes the removed items out of the catalogue."""

    def kept(values: Mapping[str, str]) -> dict[str, str]:
        return {item: value for item, value in values.items() if not suppression.holds("item", item)}

    details = {name: kept(values) for name, values in corpus.details.items()}
    return dataclasses.replace(corpus, titles=kept(corpus.titles), details=details)


def _with_addresses(reviews: pa.Table, suppression: Suppression) -> pa.Table:
    """A user whose ID is an e-mail address has that address, as in a source that is read today."""
    lacking = pc.and_(pc.equal(reviews["address"], ""), pc.match_substring(reviews["user"], "@")).combine_chunks()
    hashed = pa.array(map(suppression.address, reviews["user"].filter(lacking).to_pylist()), pa.string())
    addresses = pc.replace_with_mask(reviews["address"].combine_chunks(), lacking, hashed)
    return reviews.set_column(reviews.column_names.index("address"), "address", addresses)


def _overruled(
    conventions: Conventions, columns: Mapping[str, str], keep: Mapping[str, Sequence[str]] | None
) -> Conventions:
    conventions = dataclasses.replace(conventions, keep=keep, statuses=()) if keep else conventions
    return dataclasses.replace(conventions, columns={**conventions.columns, **columns})


def _read(
    sources: Sequence[Source],
    corpus: Corpus,
    suppression: Suppression,
    columns: Mapping[str, str],
    keep: Mapping[str, Sequence[str]] | None,
    scale: Sequence[float] | None,
) -> tuple[Conventions, list[Export]]:
    """Also returns the conventions to record. A corpus of events alone takes those of its first reviews."""
    is_first, exports = corpus.info.get("sources") == [] and "reading" not in corpus.info, []
    reading = _overruled(Conventions(rating_scale=scale) if is_first else Conventions.of(corpus.info), {}, keep)
    if scale is not None and list(scale) != list(reading.rating_scale or ()):
        raise InputError("--rating-scale: the run's is {:g} to {:g}, and stays.".format(*corpus.info["rating_scale"]))
    ratings = None if scale or is_first else corpus.reviews["rating"].to_numpy()
    for source in sources:
        try:
            exports.append(read_export(source, _overruled(reading, columns, None), suppression, ratings))
        except EmptySource:  # A day without reviews must not stop that night's erasures.
            log.warning("Warning: %s has no rows, so nothing is added from it.", source)
        if is_first and exports:
            reading = dataclasses.replace(exports[0].conventions, inherited=True)
    return reading, exports


def _enter(
    held: pa.Table,
    exports: Sequence[Export],
    added: list[list[Row]],
    asked: Mapping[str, Sequence[str]],
    events: EventLedger,
    shared: set[str],
    guests: set[str],
    user_column: str,
) -> tuple[list[Row], list[Row], Counter[str]]:
    """Returns the held rows that were looked at, the rows that stand in their place, and the counts.

    `guests` are held users whose ID is their e-mail address, and who are given another.
    """
    suppression, new = events.suppression, [*itertools.chain(*added)]
    forgotten, copies = erasure.forget(asked["user"], held, new, events.people, suppression, shared)
    suppression.add("item", asked["item"])
    suppression.add("review", asked["review"])
    gone = {*forgotten, *rows_with(held, item=asked["item"])}
    counts = Counter(dropped=len(gone), suppressed=sum(map(len, added)))
    added = [erasure.admitted(rows, suppression) for rows in added]
    new = [*itertools.chain(*added)]
    counts["suppressed"] -= len(new)

    accounts = events.accounts([*held["address"].to_pylist(), *(row.address for row in new)])
    addressed = [*accounts, *(row.user for row in new if row.address)]
    kin = rows_with(held, user=addressed, address=(row.address for row in new))
    guests = guests.difference(row.user for row in new)
    kin = [row for row in {*kin, *rows_with(held, user=(*guests, *(row.user for row in kin)))} if row not in gone]
    whose = owners({("" if row.user in guests else row.user, row.address) for row in (*kin, *new)}, shared, user_column)
    whose |= {(row.user, row.address): whose["", row.address] for row in kin if row.user in guests}
    whose = {pair: accounts.get(user, user) for pair, user in whose.items()}
    renamed = {row for row in kin if whose[row.user, row.address] != row.user}
    touched = [
        *{*gone, *copies, *renamed, *_rivals(held, [*new, *renamed], whose), *rows_with(held, review=asked["review"])}
    ]
    blanked = {row: erasure.without_text(row) for row in copies if row not in gone}
    ledger = Ledger((blanked.get(row, row) for row in touched if row not in gone and row not in renamed), suppression)
    ledger.enter(blanked.get(row, row)._replace(user=whose[row.user, row.address]) for row in renamed)
    withdrawn = [slot for slot, row in ledger.rows.items() if suppression.holds("review", row.review)]
    for slot in withdrawn:
        ledger.withdraw(slot)
    counts.update(withdrawn=len(withdrawn), copies=len(blanked))
    for export, rows in zip(exports, added, strict=True):
        owned = (row._replace(user=whose[row.user, row.address]) for row in rows)
        if vague := sum(not any((row.review, row.user, row.address, row.text, row.time)) for row in rows if row.state):
            log.warning("Warning: %d takedowns have no ID, user, date or text to go by. Use --withdraw.", vague)
        worded = [slot for slot, row in ledger.rows.items() if row.text]
        counts.update(ledger.enter(owned, export.conventions.roles, export.outdated))
        blank = sum(slot in ledger.rows and not ledger.rows[slot].text for slot in worded)
        if blank > _TEXTS_LOST_BY_A_SLIP and not any(row.text for row in rows):
            raise InputError(
                f"An export's column of text is empty in every row, which would erase the words of {blank:,} reviews. "
                "Export it again, or read its ratings alone with --columns text=."
            )
    return touched, list(ledger.rows.values()), counts


def _rivals(held: pa.Table, rows: Sequence[Row], whose: Mapping[tuple[str, str], str]) -> list[Row]:
    """The held rows that may be the same review as one of `rows`."""

    def among(name: str, values: Iterable[Any]) -> np.ndarray:
        return np.asarray(pc.is_in(held[name], pa.array(set(values), held[name].type)))

    users = filter(None, (whose[row.user, row.address] for row in rows))
    alike = among("user", users) | among("wording", (row.wording for row in rows))
    alike |= among("time", (math.nan if row.time is None else row.time for row in rows if not row.user))
    found = (alike & among("item", (row.item for row in rows))) | among("review", (row.review for row in rows))
    return rows_of(held.filter(found), np.flatnonzero(found))


def _merged(held: pa.Table, dropped: Collection[Row], fresh: Sequence[Row], info: Mapping[str, Any]) -> pa.Table:
    """The held rows less those `dropped`, and the `fresh` ones, each with an ID and the side that `prepare` gives."""
    rows = conform(pa.Table.from_pylist([row._asdict() for row in fresh], IDENTIFIED_SCHEMA), IDENTIFIED_SCHEMA)
    both, start = pa.concat_tables([held, rows]), len(held)
    wording, side = both["wording"].to_numpy(), pc.index_in(both["split"], pa.array(SPLITS)).to_numpy().copy()
    traits = Traits(
        user=pc.index_in(both["user"], pc.unique(both["user"])).to_numpy(),
        anonymous=pc.equal(both["user"], "").to_numpy(),
        item=pc.index_in(both["item"], pc.unique(both["item"])).to_numpy(),
        time=both["time"].to_numpy(),
        wording=wording,
        # A held text that matches a long one is long too.
        fingerprint=wording * np.concatenate([np.ones(start, bool), np.array([row.is_long for row in fresh], bool)]),
        split=side,
    )
    by_time = info.get("settings", {}).get("split") == "time"
    sides = sides_of(traits, [np.flatnonzero(side[:start] == each) for each in range(len(SPLITS))], by_time=by_time)
    rows = rows.set_column(rows.column_names.index("split"), "split", pa.array(SPLITS).take(sides[start:]))
    same_words = held.filter(pc.is_in(held["wording"], rows["wording"]))
    taken = same_words.filter(pc.is_in(same_words["item"], rows["item"]))["review"].to_pylist()
    rows = ReviewIds([*taken, *(row.review for row in (*dropped, *fresh))]).fill(rows)
    positions = np.concatenate([np.arange(start), np.array([row.position for row in fresh], int)])
    order = np.argsort(positions, kind="stable")
    return pa.concat_tables([held, rows]).take(order[~np.isin(order, [row.position for row in dropped])])


def _splits(
    corpus: Corpus, reviews: pa.Table, changed: Collection[Row], fresh: Collection[Row]
) -> tuple[dict[str, pa.Table], dict[str, pa.Table]]:
    """Returns the new splits, and what the old ones lose."""
    pairs = {(row.user, row.item) for row in changed}
    kept = {split: still_said(table, reviews, pairs) for split, table in corpus.splits.items()}
    splits = {split: table.filter(kept[split]) for split, table in corpus.splits.items()}
    # A held review that only gained an ID or an address was judged for the splits before.
    before = {(row.position, row.user) for row in changed}
    new = {(row.user, row.item, row.text) for row in fresh if row.user and (row.position, row.user) not in before}
    added = [row for row in _of_pairs(reviews, new).to_pylist() if (row["user"], row["item"], row["text"]) in new]
    clauses = pa.Table.from_pylist(list(_clauses(added, Corpus(splits, corpus.info))), splits["train"].schema)
    splits["train"] = pa.concat_tables([splits["train"], clauses])
    return splits, {split: table.filter(~kept[split]) for split, table in corpus.splits.items()}


def _of_pairs(table: pa.Table, pairs: Collection[tuple[str, ...]]) -> pa.Table:
    """The rows that have one of the pairs' users, and one of their items."""
    users, items = (pa.array({pair[at] for pair in pairs}, pa.string()) for at in (0, 1))
    return table.filter(pc.and_(pc.is_in(table["user"], users), pc.is_in(table["item"], items)))


def still_said(clauses: pa.Table, reviews: pa.Table, changed: Collection[tuple[str, str]]) -> np.ndarray:
    """Marks the clauses that stay. One of a `changed` user and item needs a review with its words and rating."""
    items = pa.array({item for _, item in changed}, pa.string())
    said = collections.defaultdict(list)
    for review in reviews.filter(pc.is_in(reviews["item"], items)).to_pylist():
        said[review["user"], review["item"]].append(review)
    kept = np.ones(len(clauses), bool)
    suspects = np.flatnonzero(pc.is_in(clauses["item"], items))
    for at, clause in zip(suspects, clauses.take(suspects).to_pylist(), strict=True):
        pair = clause["user"], clause["item"]
        # The splits of a source that came split keep a name such as "Guest", which the whole reviews do not.
        pair = pair if pair in changed or pair in said else ("", clause["item"])
        kept[at] = pair not in changed or any(_says(review, clause) for review in said[pair])
    return kept


def _says(review: dict[str, Any], clause: dict[str, Any]) -> bool:
    return str(review["rating"]) == str(clause["rating"]) and is_quoted_from(clause["text"], review["text"])


def _clauses(added: Sequence[dict[str, Any]], corpus: Corpus) -> Iterator[dict[str, Any]]:
    """As in `prepare`, there is one row for a user and an item, and one for a user and a clause."""
    whole_sentences = bool(corpus.info.get("settings", {}).get("keep_sentences"))
    users = pa.array({review["user"] for review in added}, pa.string())
    held = [row for table in corpus.splits.values() for row in table.filter(pc.is_in(table["user"], users)).to_pylist()]
    pairs, sayings = ({(row["user"], row[name]) for row in held} for name in ("item", "text"))
    for review in added:
        is_fit = review["split"] == "train" and (math.isfinite(review["rating"]) or corpus.info.get("unrated"))
        if is_fit and (review["user"], review["item"]) not in pairs:
            for clause in extract(review["text"], whole_sentences)[:1]:
                if (review["user"], clause.text) not in sayings:
                    pairs.add((review["user"], review["item"]))
                    sayings.add((review["user"], clause.text))
                    yield review | clause._asdict()

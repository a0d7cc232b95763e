"""The whole of `update`: a run and a change in, a new run out."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from exrec_jax.components.component import TrainingData
from exrec_jax.components.ranking.ranker import Ranker
from exrec_jax.config import loading
from exrec_jax.data.corpus.events import names_in
from exrec_jax.data.corpus.format import Corpus
from exrec_jax.data.preparing.catalog import Catalog
from exrec_jax.data.preparing.moderation import parse_keep
from exrec_jax.data.readers.columns import parse_columns
from exrec_jax.data.readers.errors import EmptySource, NeedsPrepareOption
from exrec_jax.data.readers.event_tables import EVENT_ROLES
from exrec_jax.data.readers.request_files import read_users
from exrec_jax.data.updating.revision import revise
from exrec_jax.models.interface import MayChange
from exrec_jax.nn import sharding
from exrec_jax.recommender.recommender import Recommender
from exrec_jax.runs.folder import MANIFEST_FILE, RunFolder
from exrec_jax.system import caching, storage
from exrec_jax.system.errors import InputError

_DRAFT_MANIFEST = "unfinished.json"
_OPTIONS_OF_THE_FIRST_EXPORT = {"--date-format", "--encoding"}


def update_run(
    path: str,
    out: str,
    *,
    add: Sequence[str] = (),
    events: Sequence[str] = (),
    forget: Sequence[str] = (),
    forget_from: Sequence[str] = (),
    remove: Sequence[str] = (),
    withdraw: Sequence[str] = (),
    items: str | None = None,
    columns: str | None = None,
    keep: Sequence[str] = (),
    event_columns: str | None = None,
    event_keep: Sequence[str] = (),
    rating_scale: Sequence[float] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Writes the new run whole or not at all, and returns what its manifest records of the update."""
    # `path` may be a link that is pointed elsewhere meanwhile.
    old, new = RunFolder(_past_links(path)), RunFolder(out)
    corpus = _corpus_to_update(old)
    _check_destination(old, new)
    changes = {"data.path": os.fspath(new.corpus), "data.events": (), "data.split_index": None}
    changes |= {"sharding.multihost": False}
    config = loading.changed(loading.changed_for(MayChange.ON_LOAD, old.config(), settings or {}), changes)
    earlier, manifest = Recommender.load(config, old), old.manifest()
    for parent in (old.path.parent, new.path.parent):
        storage.remove_abandoned_drafts(parent)
    try:
        revision = revise(
            corpus,
            add,
            events=events,
            forget=[*forget, *(user for file in forget_from for user in _users_in(file, corpus))],
            remove=remove,
            withdraw=withdraw,
            catalog=None if items is None else Catalog(items),
            columns=parse_columns(columns),
            keep=parse_keep(keep),
            event_columns=parse_columns(event_columns, EVENT_ROLES),
            event_keep=parse_keep(event_keep),
            rating_scale=rating_scale,
            only_ids=not (add or events or items),
        )
    except NeedsPrepareOption as error:
        if _OPTIONS_OF_THE_FIRST_EXPORT.isdisjoint(error.options):
            raise
        raise InputError(
            f"{error}\n`update` has no --date-format or --encoding: it reads an export as the run's first was read. "
            "Save this one like that, or prepare all the reviews anew and train."
        ) from error

    sharding.start_jax()
    data = TrainingData.of(revision.corpus, lost=revision.lost)
    recommender = earlier.update(data)
    recommender.fit_all()  # Before anything is written, so that a kill is unlikely to leave a draft.
    if revision.erases:
        caching.clear()
    record = {
        "from": manifest["id"],
        "reviews": len(data.reviews),
        "events": len(data.events),
        "counts": dict(+revision.counts),
        "tuned_on": recommender[Ranker].tuned_on,
        "trained": bool(recommender.generation and recommender.generation.source is None),
    }
    with storage.staged_folder(new.path, marker=MANIFEST_FILE, like=old.path) as folder:
        draft = RunFolder(folder, _DRAFT_MANIFEST)
        recommender.begin(draft, data.corpus, shipped_config=manifest["shipped_config"], update=record)
        with recommender.trained_in(draft, data.corpus):
            _check_destination(old, new)
        (folder / _DRAFT_MANIFEST).rename(folder / MANIFEST_FILE)
    return record


def _past_links(path: storage.PathLike) -> str:
    return os.fspath(path) if storage.is_remote(path) else os.path.realpath(os.path.expanduser(path))


def _corpus_to_update(run: RunFolder) -> Corpus:
    if (status := run.manifest()["status"]) != "complete":
        raise InputError(f"{run.path} is not finished: its status is {status}. Repeat its `exrec train` command first.")
    if not (corpus := run.own_corpus()):
        raise InputError(
            f"An update needs the run's reviews, and {run.corpus} is missing or is not the corpus that it was made "
            "from. Copy that corpus there, or train again."
        )
    return corpus


def _check_destination(old: RunFolder, new: RunFolder) -> None:
    if storage.as_path(_past_links(new.path)).is_relative_to(old.path):
        raise InputError(f"An update leaves {old.path} as it is. Give --out a new folder outside it.")
    if new.path.exists() and not (new.path.is_dir() and next(new.path.iterdir(), None) is None):
        raise InputError(f"{new.path} exists, and is left alone. Give --out a new or empty folder.")


def _users_in(file: str, corpus: Corpus) -> list[str]:
    try:
        return read_users(file, names_in("user", corpus.reviews, corpus.events), guests=True)
    except EmptySource:  # On most nights nobody asks to be forgotten.
        return []

"""The whole of `update`: a run and a change in, a new run out."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from typing import Any

from exrec_jax.components.component import TrainingData
from exrec_jax.components.ranking.ranker import Ranker
from exrec_jax.config import loading
from exrec_jax.data.corpus.format import Corpus
from exrec_jax.data.preparing.catalog import Catalog
from exrec_jax.data.preparing.preparation import Addition, read_addition
from exrec_jax.data.readers.columns import parse_columns
from exrec_jax.data.readers.errors import EmptySource, NeedsPrepareOption
from exrec_jax.data.readers.sources import Conventions
from exrec_jax.data.updating.revision import revise
from exrec_jax.nn import sharding
from exrec_jax.recommender.recommender import Recommender
from exrec_jax.runs.folder import MANIFEST_FILE, RunFolder
from exrec_jax.system import storage
from exrec_jax.system.errors import InputError

_DRAFT_MANIFEST = "unfinished.json"
_OPTIONS_OF_THE_FIRST_EXPORT = {"--date-format", "--encoding", "--rating-scale"}
_log = logging.getLogger(__name__)


def update_run(
    path: str,
    out: str,
    *,
    add: Sequence[str] = (),
    forget: Sequence[str] = (),
    remove: Sequence[str] = (),
    items: str | None = None,
    columns: str | None = None,
) -> dict[str, Any]:
    """Writes the new run whole or not at all, and returns what its manifest records of the update."""
    # `path` may be a link that is pointed elsewhere meanwhile.
    old, new = RunFolder(_past_links(path)), RunFolder(out)
    corpus = _corpus_to_update(old)
    _check_destination(old, new)
    changes = {"data.path": os.fspath(new.corpus), "data.split_index": None, "sharding.multihost": False}
    config, manifest = loading.changed(old.config(), changes), old.manifest()
    conventions = Conventions.of(corpus.info)
    conventions = dataclasses.replace(conventions, columns={**conventions.columns, **parse_columns(columns)})
    additions = [addition for source in add for addition in _read(source, conventions)]
    catalogue = None if items is None else Catalog(items)
    revision = revise(corpus, additions, forget, remove, catalogue, only_ids=not (add or items))

    sharding.start_jax()
    data = TrainingData(revision.corpus, revision.corpus.reviews, lost=revision.lost)
    recommender = Recommender.load(config, old).update(config, data)
    recommender.fit_all()  # Before anything is written, so that a kill is unlikely to leave a draft.
    record = {
        "from": manifest["id"],
        "reviews": len(data.reviews),
        "counts": dict(+revision.counts),
        "tuned_on": recommender[Ranker].tuned_on,
        "trained": bool(recommender.generation and recommender.generation.source is None),
    }
    with storage.staged_folder(new.path, marker=MANIFEST_FILE) as folder:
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


def _read(source: str, conventions: Conventions) -> list[Addition]:
    try:
        return [read_addition(source, conventions)]
    except EmptySource:  # A day without reviews must not stop that night's erasures.
        _log.warning("Warning: %s has no rows, so nothing is added from it.", source)
        return []
    except NeedsPrepareOption as error:
        if _OPTIONS_OF_THE_FIRST_EXPORT.isdisjoint(error.options):
            raise
        raise InputError(
            f"{error}\nOf these flags `update` has only --columns: it reads an export as the run's first was read. "
            "Save this one like that, or prepare all the reviews anew and train."
        ) from error

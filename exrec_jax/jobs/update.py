"""The whole of `update`: a run and a change in, a new run out."""

import dataclasses
import logging
import os
import re
from collections.abc import Sequence
from typing import Any

import jax

from exrec_jax import __version__
from exrec_jax.config import loading
from exrec_jax.config.schema import Config
from exrec_jax.data.corpus.format import Corpus, is_corpus, open_corpus
from exrec_jax.data.preparing.additions import Addition, read_addition
from exrec_jax.data.preparing.conventions import Conventions
from exrec_jax.data.preparing.titles import Catalogue
from exrec_jax.data.readers.columns import parse_columns
from exrec_jax.data.readers.records import read_records
from exrec_jax.data.updating.revision import Revision, revise
from exrec_jax.recommender.catalog import fit_catalog, stored_amounts, stored_grounds
from exrec_jax.runs import lifecycle
from exrec_jax.runs.folder import MANIFEST_FILE, RunFolder
from exrec_jax.system import machine, storage
from exrec_jax.system.errors import InputError
from exrec_jax.training.assets import Assets, read_history
from exrec_jax.training.feed import check_batch_size

# The ranker is tuned again once the reviews have grown by this factor.
_GROWTH = 1.5
_DRAFT_MANIFEST = "unfinished.json"
_PREPARE_FLAG = re.compile(r"--(date-format|encoding|rating-scale)")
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
    catalogue = None if items is None else Catalogue(items)
    revision = revise(corpus, additions, forget, remove, catalogue, only_ids=not (add or items))

    machine.use_compilation_cache()
    assets, trains = _assets(old, config, revision)
    reviews, tuned_on = len(revision.corpus.reviews), manifest.get("update", {}).get("tuned_on", len(corpus.reviews))
    amounts = stored_amounts(old) if reviews < _GROWTH * tuned_on else None
    # Another release may judge a sentence otherwise, so then every review is read again.
    earlier = stored_grounds(old) if manifest["libraries"].get("exrec_jax") == __version__ else None
    catalog = fit_catalog(config, revision.corpus, earlier=earlier, amounts=amounts)
    catalog.ranker  # noqa: B018 (Fitted before anything is written, so that a kill is unlikely to leave a draft.)
    record = {
        "from": manifest["id"],
        "reviews": reviews,
        "counts": dict(+revision.counts),
        "tuned_on": tuned_on if amounts else reviews,
        "trained": trains,
    }
    with storage.staged_folder(new.path, marker=MANIFEST_FILE) as folder:
        draft = RunFolder(folder, _DRAFT_MANIFEST)
        lifecycle.begin(draft, config, revision.corpus, [catalog, *filter(None, [assets])], None)
        draft.update_manifest(shipped_config=manifest.get("shipped_config"), update=record)
        with lifecycle.attempt(draft, config, revision.corpus):
            if assets and trains:
                # Imported late, since Orbax, Optax and the metrics would add a second to every update.
                from exrec_jax.training.fitting import train_weights

                train_weights(draft, config, revision.corpus, assets)
            elif assets:
                _copy_weights(old, draft)
        _check_destination(old, new)
        (folder / _DRAFT_MANIFEST).rename(folder / MANIFEST_FILE)
    return record


def _past_links(path: storage.PathLike) -> str:
    return os.fspath(path) if storage.is_remote(path) else os.path.realpath(os.path.expanduser(path))


def _corpus_to_update(run: RunFolder) -> Corpus:
    if (status := run.manifest()["status"]) != "complete":
        raise InputError(f"{run.path} is not finished: its status is {status}. Repeat its `exrec train` command first.")
    if not (is_corpus(run.corpus) and run.was_made_from(corpus := open_corpus(run.corpus))):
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
    except InputError as error:
        # A day without reviews must not stop that night's erasures.
        if "has no rows" in str(error) and next(read_records(source), None) is None:
            _log.warning("Warning: %s has no rows, so nothing is added from it.", source)
            return []
        if _PREPARE_FLAG.search(str(error)):
            raise InputError(
                f"{error}\nOf these flags `update` has only --columns: it reads an export as the run's first was read. "
                "Save this one like that, or prepare all the reviews anew and train."
            ) from error
        raise


def _assets(old: RunFolder, config: Config, revision: Revision) -> tuple[Assets | None, bool]:
    """Returns a network's assets, and whether its weights must be trained again."""
    if not config.model.has_network:
        return None, False
    old.verify(old.assets)
    pair = ["user", "item"]
    # Rows that an earlier update added are in the training split, and not among those that the weights saw.
    seen = revision.lost["train"].select(pair).join(read_history(old).table.select(pair), pair, join_type="left semi")
    if not (count := len(seen) + len(revision.lost["validation"])):
        if revision.counts["added"] or revision.counts["edited"]:
            _log.info("The network keeps its weights, so its own sentences know nothing of the added reviews.")
        return Assets.load(old, config), False
    if empty := [split for split in ("train", "validation") if not revision.corpus.splits[split].num_rows]:
        raise InputError(
            f"The network must be trained again, and no {empty[0]} row would be left for that. "
            "Prepare the remaining reviews anew, and train on those."
        )
    _log.info("The network's weights saw %s of the rows that are gone, so it is trained again.", f"{count:,}")
    check_batch_size(config, jax.device_count())
    return Assets.fit(config, revision.corpus), True


def _copy_weights(old: RunFolder, new: RunFolder) -> None:
    """With the log of their training. Checkpoints stay behind, since the training split is no longer theirs."""
    step = old.manifest()["best_step"]
    old.verify(best := old.best / str(step))
    for name in [*(f"best/{step}/{name}" for name in storage.files_in(best)), "metrics.jsonl"]:
        if (old.path / name).exists():
            (new.path / name).parent.mkdir(parents=True, exist_ok=True)
            (old.path / name).copy(new.path / name)
    new.publish_best(step)

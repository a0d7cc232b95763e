"""Reviews in, corpus out."""

import dataclasses
import logging
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from exrec_jax.corpus.format import SPLITS, Corpus, check_destination, describe, write_corpus
from exrec_jax.errors import InputError
from exrec_jax.preparing import drops as reasons
from exrec_jax.preparing.drops import DropCounts
from exrec_jax.preparing.reviews import UNSPLIT, Reviews, read_reviews, refuse_if_faulty
from exrec_jax.preparing.scales import covering_scale, infer_scale
from exrec_jax.preparing.selection import Selector, codes
from exrec_jax.preparing.splits import DROPPED, TEST, TRAIN, VALIDATION, split_at_random, split_by_time
from exrec_jax.readers.columns import parse_columns
from exrec_jax.readers.nete import Indexes, find_indexes
from exrec_jax.readers.sources import Sources
from exrec_jax.storage import PathLike

log = logging.getLogger(__name__)

Scale = tuple[float, float]


@dataclasses.dataclass(frozen=True)
class _Settings:
    min_reviews: int
    min_feature_count: int
    split: str
    seed: int
    keep_sentences: bool

    def __post_init__(self) -> None:
        for name, least in (("min_reviews", 0), ("min_feature_count", 0), ("seed", 0)):
            if not isinstance(value := getattr(self, name), int) or value < least:
                raise InputError(f"--{name.replace('_', '-')} must be a whole number, {least} or more, not {value!r}.")
        if self.split not in ("random", "time"):
            raise InputError(f"--split must be random or time, not {self.split!r}.")


def prepare_corpus(
    sources: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    columns: str | Mapping[str, str] | None = None,
    min_reviews: int = 3,
    min_feature_count: int = 3,
    split: str = "random",
    split_index: PathLike | int | None = None,
    seed: int = 0,
    resplit: bool = False,
    keep_sentences: bool = False,
    rating_scale: Sequence[float] | None = None,
    encoding: str | None = None,
) -> Corpus:
    """Turns reviews into a corpus, writes it to the folder `out` and returns it.

    A source that is already split keeps its rows, text and splits. Raises `InputError`, and leaves `out` as it was,
    if no corpus can be made.

    Args:
        sources: Files, archives, folders, `hf:NAME_OR_FOLDER` or `tfds:NAME_OR_FOLDER`.
        out: A new or empty folder, or a corpus to replace.
        columns: Columns by role, where the usual names do not find them: `{"text": "Body"}` or `"text=Body"`.
        min_reviews: The fewest rows that a user or an item may have.
        min_feature_count: The fewest rows that a feature may have.
        split: `random`, with every user and item in training, or `time`.
        split_index: A folder of index files, or its name inside a NETE folder, where the default is `1`.
        seed: Seeds the random split.
        resplit: Treats a source that is already split as if it were not.
        keep_sentences: Keeps a whole sentence from each review, with or without a feature. For any language.
        rating_scale: The lowest and highest rating, where they should not be inferred.
        encoding: The encoding of text files, where it should not be detected.
    """
    names = [os.fspath(source) for source in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    if not names or not all(names):
        raise InputError("No source was given. Name a file or folder of reviews.")
    settings = _Settings(min_reviews, min_feature_count, split, seed, keep_sentences)
    scale = _checked_scale(rating_scale)
    if resplit and split_index is not None:
        raise InputError("--resplit ignores index files and --split-index names some. Give only one of them.")
    check_destination(out)

    lone_path = names[0] if len(names) == 1 and not names[0].startswith(("hf:", "tfds:")) else None
    indexes = None if resplit else find_indexes(lone_path, split_index)
    drops = DropCounts()
    reading = Sources(names, parse_columns(columns), encoding, timed=split == "time")
    reviews = read_reviews(reading, indexes, drops, keep_splits=not resplit, whole_sentences=keep_sentences)
    refuse_if_faulty(drops)

    if (reviews.split == UNSPLIT).all():
        scale = scale or infer_scale(reviews.rating, reviews.stated_top)
        clauses = _select_and_split(reviews, _on_scale(reviews, scale, drops), settings, drops)
        made: dict[str, Any] = dataclasses.asdict(settings)
    else:
        clauses = _keep_splits(reviews, indexes, settings, drops)
        scale = scale or covering_scale(reviews.rating[reviews.owner[clauses[TRAIN]]], reviews.stated_top)
        made = {"split": "given"}
    info = {
        "sources": [os.path.basename(name.rstrip("/\\")) for name in names],
        "settings": made,
        "rating_scale": list(scale),
        "rows_read": drops.read,
        "dropped": dict(+drops.dropped),
        "first_dropped_lines": {reason: [line for _, line in lines] for reason, lines in drops.first_lines.items()},
    }
    tables = {name: _table(reviews, chosen) for name, chosen in zip(SPLITS, clauses, strict=True)}
    corpus = Corpus(tables, describe(Corpus(tables, info)))
    write_corpus(corpus, out)
    log.info("%s", drops.describe())
    return corpus


def _checked_scale(scale: Sequence[float] | None) -> Scale | None:
    if scale is None:
        return None
    if len(scale) != 2 or not -math.inf < scale[0] < scale[1] < math.inf:
        raise InputError(f"--rating-scale takes the lowest rating and then the highest, such as 1 5, not {scale}.")
    return float(scale[0]), float(scale[1])


def _on_scale(reviews: Reviews, scale: Scale, drops: DropCounts) -> np.ndarray:
    usable = (reviews.rating >= scale[0]) & (reviews.rating <= scale[1])
    for row in np.flatnonzero(~usable):
        drops.drop(reasons.OFF_SCALE, reviews.file_names[reviews.file[row]], int(reviews.line[row]))
    refuse_if_faulty(drops)
    return usable


def _select_and_split(reviews: Reviews, usable: np.ndarray, settings: _Settings, drops: DropCounts) -> list[np.ndarray]:
    """Returns each split's clauses."""
    selector = Selector(reviews, usable)
    chosen, dropped = selector.select(settings.min_reviews, settings.min_feature_count)
    sides = _split(reviews, chosen, settings)
    drops.dropped.update(dropped)
    drops.dropped[reasons.LATER_COPY] = int((sides == DROPPED).sum())
    if dropped[reasons.NO_CLAUSE] > 0.9 * usable.sum():
        raise InputError(
            f"The extractor found a feature and an opinion in next to no reviews.\n{drops.describe()}\n"
            'It is English-only, and needs words such as "the strap is sturdy". For other languages or very short '
            "reviews, --keep-sentences keeps whole sentences."
        )
    if not _fills_every_split(sides):
        raise InputError(
            f"Too few rows are left to fill training, validation and test.\n{drops.describe()}\n"
            + _advice(reviews, selector, settings)
        )
    if dropped[reasons.SPARSE] + dropped[reasons.RARE_FEATURE] > 3 * len(chosen):
        log.warning("Most reviews were dropped as sparse. A lower --min-reviews or --min-feature-count keeps more.")
    if settings.split == "random" and (sides == TRAIN).mean() > 0.85 and len(sides) > 50:
        log.warning("Less than a fifth of the rows could be held out with every user and item left in training.")
    return [chosen[sides == side] for side in (TRAIN, VALIDATION, TEST)]


def _split(reviews: Reviews, chosen: np.ndarray, settings: _Settings) -> np.ndarray:
    rows = reviews.owner[chosen]
    if reviews.time is not None:
        return split_by_time(reviews.time[rows], reviews.fingerprint[rows])
    return split_at_random(reviews.user[rows], reviews.item[rows], reviews.fingerprint[rows], settings.seed)


def _fills_every_split(sides: np.ndarray) -> bool:
    return all((sides == side).any() for side in (TRAIN, VALIDATION, TEST))


def _advice(reviews: Reviews, selector: Selector, settings: _Settings) -> str:
    """Names the nearest limits that do give a corpus, having tried them."""
    fallback = ""
    for min_reviews in sorted({settings.min_reviews, *range(1, min(settings.min_reviews, 6))}, reverse=True):
        for min_feature_count in dict.fromkeys([settings.min_feature_count, 1]):
            chosen, _ = selector.select(min_reviews, min_feature_count)
            if _fills_every_split(_split(reviews, chosen, settings)):
                flags = [f"--min-reviews {min_reviews}"] * (min_reviews != settings.min_reviews)
                flags += [f"--min-feature-count {min_feature_count}"] * (min_feature_count < settings.min_feature_count)
                fallback = f"With `exrec prepare {' '.join(flags)}`, {len(chosen):,} rows would be kept."
                if len(chosen) > len(reviews.user) / 10:
                    return fallback
    if not fallback and settings.split == "time":
        return "Even --min-reviews 1 --min-feature-count 1 leaves too few. Add reviews, or use --split random."
    return fallback or (
        "Even --min-reviews 1 --min-feature-count 1 leaves too few: a held-out row needs other reviews by its user and "
        "of its item, and a user's repeated words count once. Add reviews"
        + ("" if settings.keep_sentences else ", try --keep-sentences")
        + ", or use --split time, which lets new users and items be held out."
    )


def _keep_splits(reviews: Reviews, indexes: Indexes | None, settings: _Settings, drops: DropCounts) -> list[np.ndarray]:
    """Returns each split's clauses as the source assigns them."""
    if settings.split == "time":
        raise InputError("The source is already split. Add --resplit to split it by time instead.")
    if (reviews.split == UNSPLIT).any():
        file = reviews.file_names[reviews.file[np.argmin(reviews.split)]]
        raise InputError(f"{file} is not split, and other sources are. Add --resplit to split them all afresh.")
    best = np.unique(reviews.owner, return_index=True)[1]
    rows = [np.flatnonzero(reviews.split == side) for side in (TRAIN, VALIDATION, TEST)]
    if indexes is not None:
        listed = [indexes.positions[name] for name in SPLITS]
        rows = [np.searchsorted(reviews.position, order[np.isin(order, reviews.position)]) for order in listed]
    if len(rows[TRAIN]) and len(rows[TEST]) and not len(rows[VALIDATION]):
        train = rows[TRAIN]
        held = split_at_random(reviews.user[train], reviews.item[train], reviews.fingerprint[train], settings.seed)
        rows[TRAIN], rows[VALIDATION] = train[held != TEST], train[held == TEST]
        log.warning("The source has no validation split, so %d of its training rows form one.", len(rows[VALIDATION]))
    if empty := [name for name, found in zip(SPLITS, rows, strict=True) if not len(found)]:
        raise InputError(
            f"The source is already split, but has no usable {' or '.join(empty)} rows.\n{drops.describe()}\n"
            "Add --resplit to split it afresh."
        )
    log.info("The source is already split, so its rows and text are kept unfiltered; --resplit would split afresh.")
    _warn_of_leaks(reviews, codes(reviews.clauses["text"])[best], rows)
    if unrated := int(np.isnan(reviews.rating).sum()):
        log.warning("%d test rows have no readable rating; they are kept with the rating NaN.", unrated)
    return [best[found] for found in rows]


def _warn_of_leaks(reviews: Reviews, text: np.ndarray, rows: list[np.ndarray]) -> None:
    for what, other in (("user and item", reviews.item), ("user and text", text)):
        keys = [reviews.user[found].astype(np.int64) << 32 | other[found] for found in rows]
        repeats = np.isin(keys[VALIDATION], keys[TRAIN]).sum() + np.isin(keys[TEST], np.concatenate(keys[:2])).sum()
        if repeats:
            log.warning(
                "Warning: %d held-out rows duplicate the %s of a row in another split, which flatters scores. "
                "They are kept; --resplit removes duplicates.",
                repeats,
                what,
            )


def _table(reviews: Reviews, clauses: np.ndarray) -> pa.Table:
    rows, said = reviews.owner[clauses], reviews.clauses.take(clauses)
    columns = {
        "user": reviews.user_names.take(reviews.user[rows]),
        "item": reviews.item_names.take(reviews.item[rows]),
        "rating": reviews.rating[rows],
        "text": said["text"].cast(pa.string()),
        **{name: said[name] for name in ("feature", "opinion", "polarity")},
    }
    return pa.table(columns if reviews.time is None else columns | {"time": reviews.time[rows]})

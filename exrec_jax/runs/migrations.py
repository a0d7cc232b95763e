"""Turns what an earlier release stored into today's format as it is read. No other file knows of older runs.

Nothing on disk is converted, so a read-only run opens too, and a run that resumes keeps its format.

| Format | How it differs from the next |
| --- | --- |
| 1 | No ID, checksums or record of the shipped config. Of the components, it stores only the network |
| 2 | The rating predictor lies among the claims, and some names differ. Claims have no sources or dangers |
"""

import collections
import functools
import hashlib
import io
import json
import math
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy

from exrec_jax.config.loading import flatten
from exrec_jax.models.registry import GROUNDED
from exrec_jax.text.cleaning import as_sentence, tokenise
from exrec_jax.text.extraction import extract
from exrec_jax.text.languages import language_shares

FORMAT_VERSION = 3
ID_LENGTH = 12
_DROPPED_KEYS = (
    *("grounding.plans", "grounding.specificity", "grounding.steering", "grounding.fluency"),
    "model.latent_gain",  # It shaped only the first weights.
)


def upgrade_manifest(manifest: dict[str, Any], read_config: Callable[[], bytes]) -> dict[str, Any]:
    if manifest["format_version"] > 1:
        return manifest
    return {
        # The same in every copy of the run. It is stored when the manifest next changes.
        "id": hashlib.sha256(manifest["corpus_hash"].encode() + read_config()).hexdigest()[:ID_LENGTH],
        # With no digest, the run's own settings always take the place of the shipped config's.
        "shipped_config": {"name": manifest.get("config_name"), "digest": None},
        "whole_hash": None,
        **manifest,
    }


def upgrade_settings(stored: dict[str, Any], version: int) -> dict[str, Any]:
    """Returns a run's config.json by today's dotted keys."""
    settings = flatten(stored)
    if version == FORMAT_VERSION:
        return settings
    if version == 1 and "grounding" in stored and "grounding.encoder" not in settings:
        settings["grounding.drafts"] = False
    if any(key.startswith("grounding.") for key in settings):
        # It named any encoder, or "lexical". The reader has one of its own.
        settings["grounding.encoder"] = "auto"
    # The reverse chain once let pairs of words repeat, whatever decode.block_repeats said.
    heeded = settings.pop("decode.diffusion_heeds_block_repeats", False)
    if not heeded and settings.get("decode.sampler") == "diffusion":
        settings["decode.block_repeats"] = False
    dropped = (*_DROPPED_KEYS, "model.") if settings.get("model.name") == GROUNDED else _DROPPED_KEYS
    return {key: value for key, value in settings.items() if key == "model.name" or not key.startswith(dropped)}


class Source(NamedTuple):
    """The stored file that one of today's files under assets/ is made from, and how."""

    name: str
    convert: Callable[[bytes], bytes] = bytes


def source_of(name: str, version: int) -> Source:
    return _ASSETS.get(version, {}).get(name, Source(name))


def _ranker_record(data: bytes) -> bytes:
    """Its other settings are in its weights already. With `tuned_on` at 0, scoring and the next update tune again."""
    record = json.loads(data)
    config = {"prior": record["amounts"]["prior"], "network": []}
    return json.dumps(record | {"config": config, "tuned_on": 0}).encode()


def _ranker_arrays(data: bytes) -> bytes:
    """All rows were reviews, and no words were kept."""
    arrays = safetensors.numpy.load(data)
    items = len(arrays["boost"])
    arrays |= {"seen": np.ones_like(arrays["liked"]), "cold": np.zeros(items, bool), "word_scale": np.zeros(1)}
    arrays |= {"words_data": np.zeros(0, np.float32), "words_indices": np.zeros(0, np.int32)}
    arrays |= {"words_indptr": np.zeros(items + 1, np.int32), "words_shape": np.array([items, 0])}
    return safetensors.numpy.save(arrays)


def _claims_record(data: bytes) -> bytes:
    """With no `reader`, keywords are found by their spelling, and the next update reads every review afresh."""
    return json.dumps({"version": "", "reader": None, "languages": {}, "tokenised": False}).encode()


Row = dict[str, Any]


def _quotes(data: bytes) -> list[Row]:
    """Format 2's claims. It counted a topic once from each side, and the two could differ."""
    rows = pq.read_table(pa.BufferReader(data)).to_pylist()
    counts = {(row["item"], row["topic"], -row["stance"]): row["disputers"] for row in rows}
    counts |= {(row["item"], row["topic"], row["stance"]): row["backers"] for row in reversed(rows)}
    for row in rows:
        row["backers"], row["disputers"] = (counts[row["item"], row["topic"], side * row["stance"]] for side in (1, -1))
        row |= {"topic": row["aspect"], "score": row["merit"], "rating": math.nan}
    return rows


def _clauses(data: bytes) -> list[Row]:
    """Format 1's training rows as claims. A row is one clause, which judges its feature."""
    rows = pq.read_table(pa.BufferReader(data)).to_pylist()
    middle, sides = statistics.fmean(row["rating"] for row in rows), collections.defaultdict[Any, dict[str, int]](dict)
    for row in rows:
        polarities = (clause.polarity for clause in extract(row["text"]) if clause.feature == row["feature"])
        row["stance"] = next(polarities, 0) or (1 if row["rating"] >= middle else -1)
        row |= {"topic": row["feature"], "text": as_sentence(row["text"]), "plain": True, "written": None}
        sides[row["item"], row["topic"]][row["user"]] = row["stance"]
    rows = [row for row in rows if row["stance"] == sides[row["item"], row["topic"]][row["user"]]]
    counts = {claim: collections.Counter(stances.values()) for claim, stances in sides.items()}
    for row in rows:
        row["backers"], row["disputers"] = (counts[row["item"], row["topic"]][side * row["stance"]] for side in (1, -1))
        row["score"] = math.log(row["backers"])
    return sorted(rows, key=lambda row: (row["item"], -row["score"]))


def _by_item(rows: list[Row]) -> dict[str, list[Row]]:
    grouped = collections.defaultdict(list)
    for row in rows:
        grouped[row["item"]].append(row)
    return grouped


def _language(rows: list[Row]) -> str:
    """A shop was taken to have one."""
    return next(iter(language_shares([row["text"] for row in rows[:: 1 + len(rows) // 500]])), "en")


def _items(rows: list[Row]) -> list[Row]:
    language, items = _language(rows), []
    for item, own in _by_item(rows).items():
        ratings = list({row["user"] or row["text"]: row["rating"] for row in own}.values())
        mean = None if math.isnan(sum(ratings)) else statistics.fmean(ratings)
        items.append({"item": item, "reviews": len(ratings), "rating": mean, "language": language})
    return items


def _sentences(rows: list[Row]) -> list[Row]:
    constant = {"review": None, "time": math.nan, "language": _language(rows), "aspects": None}
    return [
        row
        | constant
        | {"terms": f" {' '.join(tokenise(row['text']))} ", "reason": 0.75 if row["plain"] else 0.625}
        | {"praise": float(row["stance"] > 0), "complaint": float(row["stance"] < 0)}
        for row in rows
    ]


def _opinions(rows: list[Row]) -> list[Row]:
    for own in _by_item(rows).values():
        reviewers, firsts = dict[str, int](), dict[tuple[int, str, int], int]()
        for place, row in enumerate(own):
            reviewer = reviewers.setdefault(row["user"] or row["text"], place)
            shared_by = row["backers"] if row["topic"] else 1
            row |= {"sentence": place, "reviewer": reviewer, "shared_by": shared_by, "weight": shared_by}
            row["counted"] = firsts.setdefault((reviewer, row["topic"], row["stance"]), place) == place
            row |= {"quotable": True, "danger": False}
            row["contradicted"] = row["stance"] > 0 and row["disputers"] > row["backers"]
    return rows


def _columns(**kinds: str) -> pa.Schema:
    return pa.schema((name, pa.type_for_alias(kind)) for kind, names in kinds.items() for name in names.split())


# Of today's columns, those that answering reads.
_CLAIM_TABLES = {
    "items": (_items, _columns(string="item language", int32="reviews", float64="rating")),
    "sentences": (
        _sentences,
        _columns(
            string="item user review text terms language",
            float64="rating time",
            float32="reason praise complaint",
            null="aspects",
        ),
    ),
    "opinions": (
        _opinions,
        _columns(
            string="item topic written",
            int32="sentence reviewer stance backers disputers shared_by",
            float32="weight score",
            bool="counted quotable contradicted danger",
        ),
    ),
}


def _claim_tables(name: str, read: Callable[[bytes], list[Row]]) -> dict[str, Source]:
    def convert(make: Callable[[list[Row]], list[Row]], schema: pa.Schema, data: bytes) -> bytes:
        file = io.BytesIO()
        pq.write_table(pa.Table.from_pylist(make(read(data)), schema), file)
        return file.getvalue()

    tables = _CLAIM_TABLES.items()
    return {f"claims/{table}.parquet": Source(name, functools.partial(convert, *how)) for table, how in tables}


_ASSETS = {
    # Only a grounded run has factors.
    1: {
        "claims/claims.json": Source("factors_users.npy", _claims_record),
        **_claim_tables("history.parquet", _clauses),
    },
    2: {
        "ranking/ranker.json": Source("ranking/ranker.json", _ranker_record),
        "ranking/ranker.safetensors": Source("ranking/ranker.safetensors", _ranker_arrays),
        "ratings/ratings.json": Source("claims/claims.json"),
        "ratings/user_factors.npy": Source("claims/user_factors.npy"),
        "ratings/item_factors.npy": Source("claims/item_factors.npy"),
        "claims/claims.json": Source("claims/claims.json", _claims_record),
        **_claim_tables("claims/quotes.parquet", _quotes),
    },
}

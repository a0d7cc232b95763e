"""Turns what an earlier release stored into today's format as it is read. No other file knows of older runs.

Nothing on disk is converted, so a read-only run opens too, and a run that resumes keeps its format.

| Format | How it differs from the next |
| --- | --- |
| 1 | No ID, checksums or record of the shipped config. Of the components, it stores only the network |
| 2 | The rating predictor lies among the claims, and some stored names differ |
"""

import hashlib
import io
import json
from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from exrec_jax.config.loading import flatten
from exrec_jax.config.schema import LEXICAL
from exrec_jax.models.registry import GROUNDED

FORMAT_VERSION = 3
ID_LENGTH = 12
_DROPPED_KEYS = ("grounding.plans", "grounding.specificity", "grounding.steering", "grounding.fluency")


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
        # It quotes the sentences that it holds, and needs no download.
        settings |= {"grounding.encoder": LEXICAL, "grounding.drafts": False}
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
    return _FORMAT_2_ASSETS.get(name, Source(name)) if version == 2 else Source(name)


def _ranker_record(data: bytes) -> bytes:
    """How many reviews the settings were tuned on is not stored there, so the next update tunes again."""
    record = json.loads(data)
    return json.dumps(record | {"config": record["amounts"], "tuned_on": 0}).encode()


def _claims_record(data: bytes) -> bytes:
    return json.dumps(json.loads(data) | {"version": "0.2.0"}).encode()


def _quotes(data: bytes) -> bytes:
    renamed = io.BytesIO()
    pq.write_table(pq.read_table(pa.BufferReader(data)).rename_columns({"merit": "score"}), renamed)
    return renamed.getvalue()


_FORMAT_2_ASSETS = {
    "ranking/ranker.json": Source("ranking/ranker.json", _ranker_record),
    "ratings/ratings.json": Source("claims/claims.json"),
    "ratings/user_factors.npy": Source("claims/user_factors.npy"),
    "ratings/item_factors.npy": Source("claims/item_factors.npy"),
    "claims/claims.json": Source("claims/claims.json", _claims_record),
    "claims/quotes.parquet": Source("claims/quotes.parquet", _quotes),
}

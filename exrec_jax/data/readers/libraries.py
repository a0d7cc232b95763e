"""`hf:` sources, through datasets, and `tfds:` sources, through TensorFlow Datasets without TensorFlow."""

import os
import pathlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from exrec_jax.data.corpus.format import SPLITS
from exrec_jax.data.corpus.tfds_export import INFO_FILE, import_tfds
from exrec_jax.data.readers.errors import reading
from exrec_jax.data.readers.rows import Row, RowSource, numbered_rows
from exrec_jax.data.readers.typed_tables import class_labels, with_labels
from exrec_jax.system.errors import InputError
from exrec_jax.system.packages import require
from exrec_jax.system.storage import as_path

_BATCH_ROWS = 1000


def read_hub(spec: str) -> Iterator[RowSource]:
    """Yields each split of `NAME`, `NAME:CONFIG` or a folder, with its name if there are several."""
    # datasets reads this when it is imported, and otherwise reports even local files to its counter.
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    datasets = require("datasets", extra="hf")
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    name, folder = f"hf:{spec}", pathlib.Path(spec).expanduser()
    if not folder.is_dir() and (not spec or spec.startswith((".", "/", "~")) or folder.exists()):
        raise InputError(f"{name}: there is no such folder. Give a folder or a Hub name; a single file needs no `hf:`.")
    with reading(name, _not_loaded):
        if (folder / "dataset_dict.json").exists() or (folder / "state.json").exists():
            loaded = datasets.load_from_disk(str(folder))
        elif (folder / "corpus.json").exists():
            files = {path.stem: str(path) for path in folder.glob("*.parquet") if path.stem in SPLITS}
            loaded = datasets.load_dataset("parquet", data_files=files, streaming=True)
        elif folder.is_dir():
            loaded = datasets.load_dataset(str(folder.resolve()), streaming=True)
        else:
            repository, _, config = spec.partition(":")
            loaded = datasets.load_dataset(repository, config or None, streaming=True)
    splits = loaded if isinstance(loaded, dict) else {"train": loaded}
    for split, rows in splits.items():
        yield RowSource(f"{name} ({split})", _hub_rows(name, rows), split=str(split) if len(splits) > 1 else None)


def _hub_rows(name: str, rows: Any) -> Iterator[Row]:
    with reading(name, _not_loaded):
        labels = class_labels(rows.features.arrow_schema) if rows.features else {}
        yield from with_labels(numbered_rows(name, rows), labels)


def _not_loaded(name: str, error: Exception) -> InputError:
    return InputError(
        f"{name} could not be loaded: {error}\nCheck the name and the network, choose a config with hf:NAME:CONFIG, "
        "or download the files and give those. datasets 4 and later run no loading script, so for "
        "Amazon-Reviews-2023 give the JSONL files under raw/review_categories/."
    )


def read_tfds(spec: str) -> Iterator[RowSource]:
    """Yields each split of a folder, or of a set already built in TFDS_DATA_DIR, with its name if there are several."""
    name = f"tfds:{spec}"
    builder = _tfds_builder(spec)
    formats = [builder.info.file_format, *builder.info.alternative_file_formats]
    if "array_record" not in [getattr(found, "value", None) for found in formats]:
        raise InputError(
            f"{name} is not stored as ArrayRecord, the only form that can be read without TensorFlow. "
            "Build it again with `tfds build NAME --file_format=array_record`."
        )
    splits = builder.info.splits
    for split in splits:
        yield RowSource(f"{name} ({split})", _tfds_rows(name, builder, split), split=split if len(splits) > 1 else None)


def _tfds_builder(spec: str) -> Any:
    if spec.startswith("amazon_us_reviews") and not as_path(spec).exists():
        cure = "It is reported to be no longer downloadable; if you have its TSV files, give those."
    else:
        cure = "Give its folder, or build it with `tfds build NAME --file_format=array_record`."
    tfds, folder = import_tfds(), as_path(spec)
    try:
        if not folder.is_dir():
            return tfds.core.read_only_builder.builder_from_files(spec, data_dir=os.environ.get("TFDS_DATA_DIR"))
        # A version's own folder, or the name, config or data folder above it.
        found = next(filter(None, (sorted(folder.glob("*/" * depth + INFO_FILE)) for depth in range(4))), [])
        if len(found) == 1:
            return tfds.builder_from_directory(found[0].parent)
    except Exception as error:  # TFDS has no common base for its errors.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"tfds:{spec} is not a readable, built data set ({cause}). {cure}") from error
    if not found:
        raise InputError(f"tfds:{spec} holds no {INFO_FILE}. {cure}")
    raise InputError(f"tfds:{spec} holds several data sets. Give one of: {', '.join(str(f.parent) for f in found)}.")


def _tfds_rows(name: str, builder: Any, split: str) -> Iterator[Row]:
    with reading(name):
        source = builder.as_data_source(split=split)
        parts = (range(len(source))[start : start + _BATCH_ROWS] for start in range(0, len(source), _BATCH_ROWS))
        rows = numbered_rows(name, (_plain(example) for part in parts for example in source.__getitems__(part)))
        yield from with_labels(rows, {key: getattr(kind, "names", ()) for key, kind in builder.info.features.items()})


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(field) for key, field in value.items()}
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    if isinstance(value, float) and float(np.float32(value)) == value:
        # tf.Example holds 32-bit floats, and 3.7 must not come back as 3.700000047.
        return float(str(np.float32(value)))
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else value

"""Writes a corpus as a TensorFlow Datasets folder of ArrayRecord files, without TensorFlow."""

import pathlib
import re
from typing import Any

import numpy as np
from etils import epath

from exrec_jax.data.corpus.format import SCHEMA, SPLITS, Corpus
from exrec_jax.system.errors import InputError
from exrec_jax.system.packages import require
from exrec_jax.system.storage import PathLike, as_path, staged_folder

_NAME = "exrec_corpus"
INFO_FILE = "dataset_info.json"
_EXPORTED = re.compile(rf"{INFO_FILE}|features\.json|{_NAME}-\w+\.array_record-00000-of-00001")
_DESCRIPTION = "Reviews with one explanation each, prepared by exrec_jax."
_BATCH_ROWS = 1000


def import_tfds() -> Any:
    require("array_record", extra="tfds")
    tfds = require("tensorflow_datasets", extra="tfds")
    # Some releases ask Google Cloud Storage about every data set, even a local one.
    require("tensorflow_datasets.core.utils.gcs_utils")._is_gcs_disabled = True  # type: ignore[attr-defined]
    return tfds


def _is_empty_or_export(folder: epath.Path) -> bool:
    if not folder.is_dir():
        return False
    names = [entry.name for entry in folder.iterdir()]
    signed = INFO_FILE in names and _DESCRIPTION.encode() in (folder / INFO_FILE).read_bytes()
    return not names or (signed and all(map(_EXPORTED.fullmatch, names)))


def export_tfds(corpus: Corpus, out: PathLike) -> None:
    """Writes a folder that `tfds.builder_from_directory` opens. Rows keep their order; a builder would shuffle."""
    target = as_path(out)
    if target.exists() and not _is_empty_or_export(target):
        raise InputError(f"{target} exists and is not an earlier export, so it is left alone. Give --out a new folder.")
    tfds = import_tfds()
    from array_record.python.array_record_module import ArrayRecordWriter

    kinds = {name: tfds.features.Text() for name in SCHEMA.names} | {"rating": np.float32}
    if all("polarity" in table.column_names for table in corpus.splits.values()):
        kinds["polarity"] = np.int64
    features = tfds.features.FeaturesDict(kinds)
    with staged_folder(out, marker=INFO_FILE) as folder:
        splits = []
        for split in SPLITS:
            path = pathlib.Path(folder, f"{_NAME}-{split}.array_record-00000-of-00001")
            try:
                writer = ArrayRecordWriter(str(path), "group_size:1")
                for batch in corpus.splits[split].select(list(kinds)).to_batches(_BATCH_ROWS):
                    for row in batch.to_pylist():
                        writer.write(features.serialize_example(row))
                writer.close()
            except RuntimeError as error:  # How the writer reports a full disk.
                raise OSError(str(error)) from error
            splits.append(tfds.core.SplitInfo(split, [corpus.splits[split].num_rows], path.stat().st_size))
        tfds.folder_dataset.write_metadata(
            data_dir=folder,
            features=features,
            split_infos=splits,
            check_data=False,
            description=_DESCRIPTION,
        )

"""TensorFlow Datasets without TensorFlow: `tfds:` sources and the export, both as ArrayRecord files."""

import os
import pathlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from exrec_jax.corpus.format import SCHEMA, SPLITS, Corpus
from exrec_jax.errors import InputError
from exrec_jax.readers.files import damaged
from exrec_jax.readers.rows import Row, RowSource, with_column_keys
from exrec_jax.readers.sheets import check_size
from exrec_jax.storage import PathLike, as_path, staged_folder

_NAME = "exrec_corpus"
_INFO = "dataset_info.json"
_EXPORTED = re.compile(rf"{_INFO}|features\.json|{_NAME}-\w+\.array_record-00000-of-00001")
_BATCH_ROWS = 1000


def _library() -> Any:
    try:
        import array_record  # noqa: F401
        import tensorflow_datasets as tfds
        from tensorflow_datasets.core.utils import gcs_utils
    except ImportError as error:
        raise InputError(
            f"TFDS needs an extra ({error}). On Linux, install it with `pip install 'exrec_jax[tfds]'`."
        ) from error
    # Some releases ask Google Cloud Storage about every data set, even a local one.
    gcs_utils._is_gcs_disabled = True
    return tfds


def read_tfds(spec: str) -> Iterator[tuple[RowSource, str | None]]:
    """Yields each split of a folder, or of a set already built in TFDS_DATA_DIR, with its name if there are several."""
    name = f"tfds:{spec}"
    builder = _builder(spec)
    formats = [builder.info.file_format, *builder.info.alternative_file_formats]
    if "array_record" not in [getattr(found, "value", None) for found in formats]:
        raise InputError(
            f"{name} is not stored as ArrayRecord, the only form that can be read without TensorFlow. "
            "Build it again with `tfds build NAME --file_format=array_record`."
        )
    for split in builder.info.splits:
        yield (
            RowSource(f"{name} ({split})", _rows(name, builder, split)),
            split if len(builder.info.splits) > 1 else None,
        )


def _builder(spec: str) -> Any:
    if spec.startswith("amazon_us_reviews") and not as_path(spec).exists():
        cure = "It is reported to be no longer downloadable; if you have its TSV files, give those."
    else:
        cure = "Give its folder, or build it with `tfds build NAME --file_format=array_record`."
    tfds, folder = _library(), as_path(spec)
    try:
        if not folder.is_dir():
            return tfds.core.read_only_builder.builder_from_files(spec, data_dir=os.environ.get("TFDS_DATA_DIR"))
        # A version's own folder, or the name, config or data folder above it.
        found = next(filter(None, (sorted(folder.glob("*/" * depth + _INFO)) for depth in range(4))), [])
        if len(found) == 1:
            return tfds.builder_from_directory(found[0].parent)
    except Exception as error:  # TFDS has no common base for its errors.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"tfds:{spec} is not a readable, built data set ({cause}). {cure}") from error
    if not found:
        raise InputError(f"tfds:{spec} holds no {_INFO}. {cure}")
    raise InputError(f"tfds:{spec} holds several data sets. Give one of: {', '.join(str(f.parent) for f in found)}.")


def _rows(name: str, builder: Any, split: str) -> Iterator[Row]:
    try:
        source = builder.as_data_source(split=split)
        for start in range(0, len(source), _BATCH_ROWS):
            examples = source.__getitems__(range(start, min(start + _BATCH_ROWS, len(source))))
            for number, example in enumerate(examples, start + 1):
                record = _plain(example)
                check_size(name, number, record.values())
                yield number, record
    except InputError:
        raise
    except Exception as error:
        raise damaged(name, error) from error


def _plain(example: dict[str, Any]) -> dict[str, Any]:
    """Python values by column, with nested features (such as `data` in amazon_us_reviews) brought to the top."""
    record = {}
    for key, value in with_column_keys(example).items():
        if isinstance(value, dict):
            record.update(_plain(value))
            continue
        if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
            value = value.item()
        if isinstance(value, float) and float(np.float32(value)) == value:
            # tf.Example holds 32-bit floats, and 3.7 must not come back as 3.700000047.
            value = float(str(np.float32(value)))
        record[key] = value.decode("utf-8", "replace") if isinstance(value, bytes) else value
    return record


def export_tfds(corpus: Corpus, out: PathLike) -> None:
    """Writes a folder that `tfds.builder_from_directory` opens. Rows keep their order; a builder would shuffle."""
    target = as_path(out)
    if target.exists() and not (target.is_dir() and all(_EXPORTED.fullmatch(entry.name) for entry in target.iterdir())):
        raise InputError(f"{target} exists and is not an earlier export, so it is left alone. Give --out a new folder.")
    tfds = _library()
    from array_record.python.array_record_module import ArrayRecordWriter

    kinds = {name: tfds.features.Text() for name in SCHEMA.names} | {"rating": np.float32}
    if all("polarity" in table.column_names for table in corpus.splits.values()):
        kinds["polarity"] = np.int64
    features = tfds.features.FeaturesDict(kinds)
    with staged_folder(out, marker=_INFO) as folder:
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
            description="Reviews with one explanation each, prepared by exrec_jax.",
        )

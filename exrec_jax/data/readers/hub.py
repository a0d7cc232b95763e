"""`hf:NAME_OR_FOLDER` sources, through the datasets library."""

import os
import pathlib
from collections.abc import Iterator
from typing import Any

from exrec_jax.data.corpus.format import SPLITS
from exrec_jax.data.readers.errors import check_size, reading
from exrec_jax.data.readers.rows import Row, RowSource, with_column_keys
from exrec_jax.system.errors import InputError
from exrec_jax.system.packages import require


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
        for number, row in enumerate(rows, 1):
            check_size(name, number, row.values())
            yield number, with_column_keys(row)


def _not_loaded(name: str, error: Exception) -> InputError:
    return InputError(
        f"{name} could not be loaded: {error}\nCheck the name and the network, choose a config with hf:NAME:CONFIG, "
        "or download the files and give those. datasets 4 and later run no loading script, so for "
        "Amazon-Reviews-2023 give the JSONL files under raw/review_categories/."
    )

"""Keeps the reviews' text on disk until each row's split is known."""

from collections.abc import Iterator

import pyarrow as pa

from exrec_jax.data.corpus.reviews import BATCH_ROWS, scratch_file, writing_scratch

_SCHEMA = pa.schema({"text": pa.string()})
_BATCH_CHARACTERS = 4_000_000


class TextSpool:
    def __init__(self) -> None:
        self._file = scratch_file(self)
        options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        self._writer = pa.ipc.new_stream(self._file, _SCHEMA, options=options)
        self._waiting: list[str] = []
        self._characters = 0

    def add(self, text: str) -> None:
        self._waiting.append(text)
        self._characters += len(text)
        if len(self._waiting) == BATCH_ROWS or self._characters > _BATCH_CHARACTERS:
            self.flush()

    def flush(self) -> None:
        with writing_scratch():
            self._writer.write_batch(pa.record_batch([self._waiting], schema=_SCHEMA))
            self._file.flush()
        self._waiting, self._characters = [], 0

    def parts(self) -> Iterator[tuple[slice, pa.Array]]:
        """Yields the texts that have been flushed, a part at a time, each with the rows that it covers."""
        self._file.seek(0)
        start = 0
        for batch in pa.ipc.open_stream(self._file, options=pa.ipc.IpcReadOptions(use_threads=False)):
            yield slice(start, start + len(batch)), batch["text"]
            start += len(batch)

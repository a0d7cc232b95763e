"""The training log: metrics.jsonl, and the same numbers for TensorBoard."""

import contextlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from typing import Any

from etils import epath

from exrec_jax.nn import sharding
from exrec_jax.runs.folder import write_failure
from exrec_jax.system.storage import is_remote, write_whole

_NOT_CURVES = ("step", "stage", "epoch", "split")


class _EventFile:
    """Writes in the caller's thread: when the disk fills, `SummaryWriter` loses its thread and then blocks for ever."""

    def __init__(self, folder: str, first_step: int) -> None:
        from tensorboardX.event_file_writer import EventsWriter

        os.makedirs(folder, exist_ok=True)
        self._writer = EventsWriter(os.path.join(folder, "events"), f".{first_step}")
        # Tells TensorBoard to drop what an interrupted attempt logged after its last checkpoint.
        self._write(first_step, session_log={"status": "START"})

    def _write(self, step: int, **content: Any) -> None:
        from tensorboardX.proto.event_pb2 import Event

        self._writer.write_event(Event(wall_time=time.time(), step=step, **content))

    def add(self, step: int, values: Mapping[str, float]) -> None:
        self._write(step, summary={"value": [{"tag": tag, "simple_value": value} for tag, value in values.items()]})
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()


class TrainingLog:
    """Starts from the first `keep` lines: those that the checkpoint of `step` knew of."""

    def __init__(self, folder: epath.Path, keep: int, step: int, tensorboard: bool) -> None:
        self._path, self._events = folder / "metrics.jsonl", folder / "tensorboard"
        self._remote = is_remote(folder)
        stored = self._path.read_bytes().decode(errors="replace") if keep and self._path.exists() else ""
        self._lines = [line for line in stored.splitlines(keepends=True)[:keep] if line.endswith("\n")]
        self._writer: Any = None
        if not sharding.is_lead():
            return
        write_whole(self._path, "".join(self._lines))
        if tensorboard:
            # Objects in a bucket cannot be appended to, so events are written here and copied at checkpoints.
            self._staging = tempfile.mkdtemp(prefix="exrec-events-") if self._remote else os.fspath(self._events)
            self._writer = _EventFile(self._staging, step + 1)

    def __len__(self) -> int:
        return len(self._lines)

    def add(self, record: dict[str, Any]) -> None:
        try:
            self._add(record)
        except OSError as error:
            raise write_failure(self._path.parent, error) from error

    def _add(self, record: dict[str, Any]) -> None:
        self._lines.append(json.dumps(record) + "\n")
        if sharding.is_lead() and not self._remote:
            with open(self._path, "a", encoding="utf-8") as file:
                file.write(self._lines[-1])
        if self._writer is not None:
            curves = {f"{record['split']}/{name}": value for name, value in record.items() if name not in _NOT_CURVES}
            self._writer.add(record["step"], curves)

    def flush(self) -> None:
        if not (self._remote and sharding.is_lead()):
            return
        write_whole(self._path, "".join(self._lines))
        if self._writer is not None:
            for file in epath.Path(self._staging).iterdir():
                (self._events / file.name).write_bytes(file.read_bytes())

    def close(self) -> None:
        if self._writer is not None:
            with contextlib.suppress(OSError):  # Only what `add` has already failed to write can be left.
                self._writer.close()
        self.flush()
        if self._writer is not None and self._remote:
            shutil.rmtree(self._staging)

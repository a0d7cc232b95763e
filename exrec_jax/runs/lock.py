"""Keeps two trainers out of one run folder."""

import contextlib
import json
import os
import threading
import time
import uuid
from collections.abc import Iterator

import filelock
from etils import epath

from exrec_jax.system.errors import InputError
from exrec_jax.system.storage import is_remote

LOCK_FILE = "train.lock"
_HEARTBEAT_SECONDS = 20.0
_SETTLE_SECONDS = 2.0


def _taken(folder: epath.Path) -> InputError:
    return InputError(f"Another trainer is using {folder}. Wait for it, stop it, or choose another --workdir.")


@contextlib.contextmanager
def exclusive(folder: epath.Path) -> Iterator[None]:
    if is_remote(folder):
        with _lease(folder):
            yield
        return
    # The system drops this lock when its process dies, so none is ever stale.
    lock = filelock.FileLock(os.fspath(folder / LOCK_FILE))
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise _taken(folder) from None
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def _lease(folder: epath.Path) -> Iterator[None]:
    """A bucket has no locks: the holder keeps rewriting a file, and one that stops changing has been abandoned."""
    path, owner, finished = folder / LOCK_FILE, uuid.uuid4().hex, threading.Event()

    def read() -> dict[str, object] | None:
        try:
            return json.loads(path.read_bytes())
        except FileNotFoundError:
            return None

    def claim() -> None:
        path.write_text(json.dumps({"owner": owner, "beat": uuid.uuid4().hex}))

    def beat() -> None:
        while not finished.wait(_HEARTBEAT_SECONDS):
            with contextlib.suppress(OSError):
                claim()

    if (before := read()) is not None:
        for _ in range(6):
            time.sleep(_HEARTBEAT_SECONDS / 2)
            if read() not in (before, None):
                raise _taken(folder)
    claim()
    time.sleep(_SETTLE_SECONDS)
    if (read() or {}).get("owner") != owner:
        raise _taken(folder)
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        finished.set()
        heart.join()
        path.unlink(missing_ok=True)

"""Keeps two trainers out of one run folder."""

import _thread
import contextlib
import os
import threading
import time
import uuid
from collections.abc import Iterator

import filelock
from etils import epath

from exrec_jax.system.errors import InputError, TrainingError
from exrec_jax.system.storage import is_remote

LOCK_FILE = "train.lock"
_HEARTBEAT_SECONDS = 20.0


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


class _LeaseFile:
    """An object that names its holder. Cloud Storage refuses each write unless the object is as it was last read."""

    def __init__(self, path: epath.Path) -> None:
        import fsspec

        self._bucket, self._path, self._name = fsspec.filesystem("gcs"), os.fspath(path), uuid.uuid4().hex.encode()

    def read(self) -> tuple[int, bool]:
        """Returns the object's generation, which is 0 if there is no object, and whether this process wrote it."""
        try:
            generation = self._bucket.info(self._path)["generation"]
            return int(generation), self._bucket.cat_file(self._path, generation=generation) == self._name
        except FileNotFoundError:
            return 0, False

    def replace(self, generation: int) -> bool:
        """Writes over that generation alone, and returns whether this process now holds the lease."""
        from gcsfs.retry import GenerationMismatchError

        try:
            self._bucket.pipe_file(self._path, self._name, if_generation_match=generation)
        except (FileExistsError, GenerationMismatchError):
            return self.read()[1]  # If an answer was lost, the write that gcsfs sent again met its own first try.
        return True

    def take(self) -> bool:
        """Takes a lease that is free, or that its holder has not renewed for three heartbeats."""
        first = latest = self.read()[0]
        deadline = time.monotonic() + 3 * _HEARTBEAT_SECONDS
        while first and latest == first and time.monotonic() < deadline:
            time.sleep(_HEARTBEAT_SECONDS / 4)
            latest = self.read()[0]
        return latest in (0, first) and self.replace(latest)

    def renew(self) -> bool:
        generation, held = self.read()
        return (held or not generation) and self.replace(generation)

    def release(self) -> None:
        generation, held = self.read()
        if held:
            bucket, key, _ = self._bucket.split_path(self._path)
            with contextlib.suppress(FileExistsError, FileNotFoundError):  # gcsfs's errors for statuses 412 and 404.
                self._bucket.call("DELETE", "b/{}/o/{}", bucket, key, ifGenerationMatch=generation)


@contextlib.contextmanager
def _lease(folder: epath.Path) -> Iterator[None]:
    """A bucket has no locks, so the holder keeps renewing a lease. If another trainer takes it, the block stops."""
    lease, finished, lost = _LeaseFile(folder / LOCK_FILE), threading.Event(), threading.Event()

    def beat() -> None:
        while not (lost.is_set() or finished.wait(_HEARTBEAT_SECONDS)):
            with contextlib.suppress(Exception):  # Whatever the network did, the next beat tries again.
                if not lease.renew():
                    lost.set()
                    _thread.interrupt_main()

    if not lease.take():
        raise _taken(folder)
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        finished.set()
        heart.join()
        if lost.is_set():
            raise TrainingError(f"Another trainer took over {folder} while this one was stalled. Let that one finish.")
        lease.release()

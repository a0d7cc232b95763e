"""Turns SIGTERM, which announces preemption, into a request to save and stop."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator


class Preempted(SystemExit):
    """Raised once the checkpoint is on disk. The status is the shell's for SIGTERM."""

    def __init__(self) -> None:
        super().__init__(128 + signal.SIGTERM)


@contextlib.contextmanager
def stop_requests() -> Iterator[threading.Event]:
    requested = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield requested
        return
    before = signal.signal(signal.SIGTERM, lambda number, frame: requested.set())
    try:
        yield requested
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)


def stop_with_parent() -> None:
    """Sends this process SIGTERM when its standard input closes, as a pipe does however its other end dies."""

    def watch() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()

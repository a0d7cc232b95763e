"""Makes every Ctrl+C count, and lets a process that gets SIGTERM save or clear up before it ends."""

import _thread
import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from exrec_jax.system.errors import causes


@contextlib.contextmanager
def reliable_ctrl_c() -> Iterator[None]:
    """Raises a KeyboardInterrupt again that Python dropped, or that a library turned into another error.

    Python drops one that arrives in a finaliser or a garbage collector's callback, and JAX installs such a callback.
    """
    before, dropped, active = sys.unraisablehook, False, True

    def press_again() -> None:
        time.sleep(0.05)  # The main thread must first leave the hook, where it would be dropped too.
        if active:
            _thread.interrupt_main()

    def hook(event: Any) -> None:
        nonlocal dropped
        if isinstance(event.exc_value, KeyboardInterrupt):
            dropped = True
            # `threading` takes locks, which the interrupted code may hold.
            _thread.start_new_thread(press_again, ())
        else:
            before(event)

    sys.unraisablehook = hook
    try:
        yield
    except Exception as error:
        if any(isinstance(cause, KeyboardInterrupt) for cause in causes(error)):
            raise KeyboardInterrupt from error
        raise
    finally:
        active = False
        if sys.unraisablehook is hook:
            sys.unraisablehook = before
    if dropped:
        raise KeyboardInterrupt


class Terminated(SystemExit):
    """Ends the process after SIGTERM, with the status that a shell gives for that signal."""

    def __init__(self) -> None:
        super().__init__(128 + signal.SIGTERM)


@contextlib.contextmanager
def on_signal(number: int, action: Callable[[], object]) -> Iterator[None]:
    """Calls `action` for each such signal during the block. Python allows that on the main thread alone."""
    with contextlib.ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            undo.callback(signal.signal, number, signal.signal(number, lambda *_: action()) or signal.SIG_DFL)
        yield


def unwinding_on_sigterm() -> contextlib.AbstractContextManager[None]:
    """Makes SIGTERM raise `Terminated`. By default it ends the process where it stands, and nothing is cleared up."""

    def unwind() -> None:
        raise Terminated

    return on_signal(signal.SIGTERM, unwind)


@contextlib.contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Makes SIGTERM set an event, for a trainer that must reach a checkpoint before it raises `Terminated`."""
    requested = threading.Event()
    with on_signal(signal.SIGTERM, requested.set):
        yield requested


def stop_with_parent() -> None:
    """Sends this process SIGTERM when its standard input closes, as a pipe does however its other end dies."""

    def watch() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()

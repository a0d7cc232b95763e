"""Makes every Ctrl+C count, and lets a command that is told to stop clear up."""

import _thread
import contextlib
import signal
import sys
import time
from collections.abc import Iterator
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


@contextlib.contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """By default SIGTERM ends the process where it stands, and its drafts stay. The status is the shell's still."""
    before = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)

"""Says in the log what is being compiled and for how long, since a silent minute looks like a hang."""

import functools
import logging
import threading
import time
from typing import Any

import jax
from tqdm import tqdm

QUIET_SECONDS, REMINDER_SECONDS = 5.0, 20.0
# JAX records this event as a scalar when a compilation starts, and as a duration when it ends or fails.
_EVENT = "/jax/core/compile/backend_compile_duration"
_log = logging.getLogger(__name__)
_compiling = threading.local()


def _say(message: str, program: str, seconds: float) -> None:
    with tqdm.external_write_mode():
        _log.info(message, program.removeprefix("jit(").removesuffix(")").replace("_", " ").strip(), seconds)


def _remind(program: str, finished: threading.Event) -> None:
    start, wait = time.monotonic(), QUIET_SECONDS
    while not finished.wait(wait):
        _say("Compiling '%s': %.0f s so far.", program, time.monotonic() - start)
        wait = REMINDER_SECONDS


def _on_start(event: str, value: float, **details: Any) -> None:
    if event == _EVENT:
        _compiling.finished = threading.Event()
        threading.Thread(target=_remind, args=(details["fun_name"], _compiling.finished), daemon=True).start()


def _on_end(event: str, duration_secs: float, **details: Any) -> None:
    if event == _EVENT and hasattr(_compiling, "finished"):
        _compiling.finished.set()
        if duration_secs >= QUIET_SECONDS:
            _say("Compiled '%s' in %.0f s.", details["fun_name"], duration_secs)


@functools.cache
def report_slow_compiling() -> None:
    jax.monitoring.register_event_duration_secs_listener(_on_end)
    jax.monitoring.register_scalar_listener(_on_start)

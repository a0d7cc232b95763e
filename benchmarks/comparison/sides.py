"""Calls an object in a process of its own, so that each side of a comparison has its own memory and fails alone."""

import contextlib
import json
import os
import pathlib
import select
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from exrec_jax.system import machine

CHECKOUT = pathlib.Path(__file__).resolve().parents[2]
PACKAGE = __package__
_QUOTED = 3000  # Characters from the end of a failure's output.


class SideError(Exception):
    pass


def environment(variables: Mapping[str, str]) -> dict[str, str]:
    """Another Python need not have exrec_jax installed. By default, JAX would take most of a GPU for itself."""
    path = os.pathsep.join(filter(None, [str(CHECKOUT), os.environ.get("PYTHONPATH")]))
    return {**os.environ, "PYTHONPATH": path, "XLA_PYTHON_CLIENT_PREALLOCATE": "false", **variables}


def end(process: subprocess.Popen[Any]) -> None:
    """Does not wait long, since a process may be stuck in a driver."""
    process.kill()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(5)


class Side:
    """`side(method, *arguments)` calls the object, made from `arguments`, that `module` here hands to `serve`.

    A call that has not returned by `deadline`, on the monotonic clock, ends the process. One that raises does not.
    """

    def __init__(self, python: str, module: str, variables: Mapping[str, str] | None = None, **arguments: Any) -> None:
        self.deadline: float | None = None
        self._module, self._log = module, tempfile.TemporaryFile()  # noqa: SIM115
        command, pipe = [python, "-m", f"{PACKAGE}.{module}", json.dumps(arguments)], subprocess.PIPE
        self._process = subprocess.Popen(
            command, bufsize=0, stdin=pipe, stdout=pipe, stderr=self._log, env=environment(variables or {})
        )

    def __call__(self, *request: Any) -> Any:
        process, answer = self._process, b""
        assert process.stdin and process.stdout
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(json.dumps(request).encode() + b"\n")
        while not answer.endswith(b"\n"):
            patience = None if self.deadline is None else max(self.deadline - time.monotonic(), 0)
            if not select.select([process.stdout], [], [], patience)[0]:
                raise self._failure(f"ran out of time in {request[0]!r}")
            if not (piece := process.stdout.read(2**16)):
                raise self._failure(f"stopped in {request[0]!r}")
            answer += piece
        result, error = json.loads(answer)
        if error:
            raise SideError(f"{self._module} failed in {request[0]!r}.\n{error[-_QUOTED:]}")
        return result

    def _failure(self, what: str) -> SideError:
        self.close()
        self._log.seek(0)
        return SideError(f"{self._module} {what}.\n{self._log.read().decode(errors='replace')[-_QUOTED:]}".strip())

    def close(self) -> None:
        end(self._process)


def serve(make: Callable[..., Any]) -> None:
    machine.keep_freed_memory()
    # Whatever a library prints must not be taken for an answer.
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        side = make(**json.loads(sys.argv[1]))
        for line in sys.stdin:
            method, *arguments = json.loads(line)
            try:
                answer = json.dumps([getattr(side, method)(*arguments), None])
            except Exception:
                answer = json.dumps([None, traceback.format_exc()])
            print(answer, file=answers, flush=True)

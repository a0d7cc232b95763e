"""Calls an object in a process of its own, so that each side of a comparison has its own peak memory."""

import contextlib
import json
import os
import pathlib
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

HERE = pathlib.Path(__file__).resolve().parent


@contextlib.contextmanager
def started(python: str, script: str, **arguments: Any) -> Iterator[Callable[..., Any]]:
    """Yields `call(method, *arguments)` for the object that `script` hands to `serve`."""
    # The other Python need not have exrec_jax installed. By default, JAX would take most of a GPU for itself.
    path = os.pathsep.join(filter(None, [str(HERE.parent), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": path, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    command, pipe = [python, str(HERE / script), json.dumps(arguments)], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment) as process:
        assert process.stdin and process.stdout

        def answer() -> Any:
            if not (line := process.stdout.readline()):
                sys.exit(f"{script} stopped with status {process.wait()}; its error is above.")
            return json.loads(line)

        def call(*request: Any) -> Any:
            print(json.dumps(request), file=process.stdin, flush=True)
            return answer()

        answer()
        yield call


def serve(make: Callable[..., Any]) -> None:
    from exrec_jax import machine

    machine.keep_freed_memory()
    # Whatever a library prints must not be taken for an answer.
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        side = make(**json.loads(sys.argv[1]))
        print(json.dumps("ready"), file=answers, flush=True)
        for line in sys.stdin:
            method, *arguments = json.loads(line)
            print(json.dumps(getattr(side, method)(*arguments)), file=answers, flush=True)

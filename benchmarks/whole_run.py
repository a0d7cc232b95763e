"""Times `exrec train` from a cold start to scores and sentences, and records each stage as its files appear."""

import contextlib
import json
import pathlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from typing import Any

import sides
from results import Results


def _lines(path: pathlib.Path) -> list[dict[str, Any]]:
    text = path.read_text(encoding="utf-8") if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def time_run(
    flags: Sequence[str], variables: Mapping[str, str], log: pathlib.Path, deadline: float, results: Results
) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder, log.open("a") as output:
        run, began, seen = pathlib.Path(folder, "run"), time.monotonic(), 0
        command = [sys.executable, "-m", "exrec_jax.train", "--workdir", str(run), *flags]
        process = subprocess.Popen(command, stdout=output, stderr=output, env=sides.environment(variables))
        try:
            while process.returncode is None and time.monotonic() < deadline:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.25)
                for line in _lines(run / "metrics.jsonl")[seen:]:
                    if not seen or line["split"] == "validation":
                        part = "run: validation" if seen else "run: first logged step"
                        results.add(part, seconds=round(time.monotonic() - began, 1), **line)
                    seen += 1
            status = process.returncode
        finally:
            sides.end(process)
        if status != 0:
            cause = "ran out of time" if status is None else f"stopped with status {status}"
            raise sides.SideError(f"`exrec train` {cause}.\n{log.read_text(errors='replace')[-3000:]}")
        scores, manifest = (
            json.loads((run / name).read_bytes()) for name in ("eval/test/scores.json", "manifest.json")
        )
        return {
            "seconds": round(time.monotonic() - began, 1),
            **{key: manifest[key] for key in ("synthetic", "device_kind", "best_step")},
            "dtype": json.loads((run / "config.json").read_bytes())["train"]["dtype"],
            "scores": scores["scores"],
            "sentences": [row["explanation"] for row in _lines(run / "eval/test/predictions.jsonl")[:5]],
        }

"""A benchmark's results, one line of JSON for each part, on disk as soon as the part ends."""

import json
import pathlib
import threading
import time
from collections.abc import Callable
from typing import Any


class Results:
    """Adds to the file, so a second attempt loses nothing of the first. Threads may share it."""

    def __init__(self, path: pathlib.Path) -> None:
        self.records: list[dict[str, Any]] = []
        self._path, self._began, self._turn = path, time.monotonic(), threading.Lock()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()

    def add(self, part: str, **figures: Any) -> dict[str, Any]:
        record = {"part": part, **figures, "at_second": round(time.monotonic() - self._began, 1)}
        with self._turn, self._path.open("a", encoding="utf-8") as file:
            self.records.append(record)
            print(json.dumps(record), file=file)
            print(json.dumps(record), flush=True)
        return record

    def attempt(self, part: str, measure: Callable[[], dict[str, Any]], **labels: Any) -> dict[str, Any] | None:
        """Records what `measure` returns, or else its error, which is then no reason to stop the other parts."""
        try:
            return self.add(part, **labels, **measure())
        except Exception as error:
            self.add(part, **labels, error=f"{type(error).__name__}: {error}")
            return None

    def failures(self) -> list[dict[str, Any]]:
        return [record for record in self.records if "error" in record or record.get("agrees") is False]

"""The run that answers, and its replacement while requests go on."""

import collections
import contextlib
import gc
import logging
import os
import queue
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from exrec_jax.serving.messages import Info
from exrec_jax.system import storage
from exrec_jax.system.errors import InputError, TrainingError
from exrec_jax.system.signals import on_signal

if TYPE_CHECKING:
    from exrec_jax.recommender.browsing import Browser
    from exrec_jax.recommender.explainer import Explainer

_log = logging.getLogger(__name__)


class Served(NamedTuple):
    """A run, warm and wholly in memory, so that its folder may go."""

    explainer: "Explainer"
    browser: "Browser"
    info: Info


def open_run(run: str, settings: Mapping[str, Any] | None) -> Served:
    from exrec_jax.components.ids import IdMaps
    from exrec_jax.recommender.browsing import Browser
    from exrec_jax.recommender.explainer import load
    from exrec_jax.runs.folder import RunFolder

    # A link is followed once, so that moving it meanwhile cannot mix the files of two runs.
    folder = run if storage.is_remote(run) else os.path.realpath(os.path.expanduser(run))
    manifest, explainer = RunFolder(folder).manifest(), load(folder, settings)
    _log.info("Warming up the run %s in %s.", manifest["id"], folder)
    explainer.warm_up()
    config = explainer.recommender.config
    info = Info(
        id=manifest["id"],
        name=config.name,
        model=config.model_name,
        synthetic=bool(manifest.get("synthetic")),
        users=len(explainer.users),
        items=len(explainer.items),
        rating_range=explainer.recommender[IdMaps].rating_scale,
        predicts_rating=config.predicts_rating,
        follows_rating=config.follows_rating,
        follows_keywords=config.follows_keywords,
        grounded=config.grounding is not None,
    )
    return Served(explainer, Browser(explainer.recommender), info)


class LiveRun:
    """A request reads `current` once, and so is answered wholly by one run."""

    def __init__(self, opener: Callable[[], Served]) -> None:
        self._open, self.current = opener, opener()
        self.reloads = collections.Counter({"loaded": 0, "failed": 0})

    def reload(self) -> None:
        old = self.current.info.id
        try:
            self.current = self._open()
        except Exception as error:
            self.reloads["failed"] += 1
            foreseen = isinstance(error, InputError | TrainingError | OSError)
            _log.error(
                "Still serving the run %s, since the new one did not load: %s", old, error, exc_info=not foreseen
            )
        else:
            self.reloads["loaded"] += 1
            _log.info("Now serving the run %s in place of %s.", self.current.info.id, old)
        gc.collect()  # A run holds cycles, and a server makes too few objects to set off a full collection.

    def reload_on(self, signals: queue.SimpleQueue[int]) -> None:
        """Signals that come during a reload cause one more."""

        def keep_reloading() -> None:
            while signals.get():
                while not signals.empty():
                    signals.get()
                self.reload()

        threading.Thread(target=keep_reloading, name="reloader", daemon=True).start()


@contextlib.contextmanager
def hangups() -> Iterator[queue.SimpleQueue[int]]:
    """Yields a queue that gets each SIGHUP."""
    signals = queue.SimpleQueue[int]()
    with contextlib.ExitStack() as undo:
        if hasattr(signal, "SIGHUP"):
            undo.enter_context(on_signal(signal.SIGHUP, lambda: signals.put(signal.SIGHUP)))
        yield signals

"""Which runs `reproduce` trains, and how several runs are trained side by side."""

import collections
import concurrent.futures
import dataclasses
import itertools
import logging
import os
import pathlib
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence

from etils import epath

from exrec_jax.config.loading import keys_of, load_config, parse_settings
from exrec_jax.system.errors import InputError, TrainingError
from exrec_jax.system.signals import unwinding_on_sigterm
from exrec_jax.text.words import printable

_SETTING = re.compile(r"([\w.]+)=(.*)", re.DOTALL)
_FLAGS_FOR_KEYS = {"seed": "--seeds", "data.split_index": "--splits", "data.path": "--data"}
_TRAINER = "import sys, exrec_jax.system.signals as s; s.stop_with_parent(); import {0}; sys.exit({0}.main())"
TRAIN_COMMAND = (sys.executable, "-c", _TRAINER.format("exrec_jax.train"))
TRIAL_COMMAND = (sys.executable, "-c", _TRAINER.format("exrec_jax.jobs.trial"))
_BAD_INPUT = 2
_LINES_SHOWN = 20
_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Entry:
    """A row of the table. `seeds` is None where the row takes those of the whole command."""

    config: str
    name: str
    settings: list[str] = dataclasses.field(default_factory=list)
    seeds: list[int] | None = None


@dataclasses.dataclass(frozen=True)
class Job:
    """One `exrec train` command."""

    row: str
    config: str
    data: str | None
    workdir: epath.Path
    settings: list[str]

    @property
    def arguments(self) -> list[str]:
        data = [] if self.data is None else ["--data", self.data]
        settings = [word for setting in self.settings for word in ("--set", setting)]
        return ["--config", self.config, *data, "--workdir", str(self.workdir), *settings]


def parse_entries(words: Sequence[str]) -> list[Entry]:
    """Reads `CONFIG [name=ROW] [seeds=0,1] [KEY=VALUE]... CONFIG ...`."""
    entries: list[Entry] = []
    for word in words:
        setting = _SETTING.fullmatch(word)
        if setting is None:
            entries.append(Entry(word, pathlib.PurePath(word).name.removesuffix(".py")))
        elif not entries:
            raise InputError(f"{word} comes before any config. Put it after the config that it is for, or use --set.")
        elif setting[1] == "name":
            entries[-1].name = setting[2]
        elif setting[1] == "seeds":
            if not re.fullmatch(r"\d+(,\d+)*", setting[2]):
                raise InputError(f"Cannot read {word}: give whole numbers, as in seeds=0 or seeds=0,1.")
            entries[-1].seeds = list(map(int, setting[2].split(",")))
        else:
            entries[-1].settings.append(word)
    names = [entry.name.casefold() for entry in entries]
    for entry in entries:
        if not entry.name.strip() or re.search(r"[/\\]", entry.name):
            raise InputError(f"{entry.name!r} cannot name a folder. Put name=ROW, without slashes, after its config.")
        if names.count(entry.name.casefold()) > 1:
            raise InputError(f"Two rows are called {entry.name}. Put name=ROW after one of their configs.")
    return entries


def plan_jobs(
    entries: Sequence[Entry],
    out: epath.Path,
    *,
    data: str | None,
    seeds: Sequence[int],
    splits: Sequence[int],
    settings: Sequence[str],
) -> list[Job]:
    """Puts every row's first run before any second one, so that a config that cannot train shows itself early."""
    for setting in itertools.chain(settings, *(entry.settings for entry in entries)):
        key = setting.partition("=")[0]
        if key in _FLAGS_FOR_KEYS:
            raise InputError(f"{key} cannot be set here. Use {_FLAGS_FOR_KEYS[key]}.")
    _check_configs(entries, data, settings)
    indices: list[int | None] = [*dict.fromkeys(splits)] or [None]
    rows = []
    for entry in entries:
        jobs = []
        for seed, split in itertools.product(dict.fromkeys(entry.seeds or seeds), indices):
            name, own = f"{entry.name}-seed{seed}", [*settings, *entry.settings, f"seed={seed}"]
            if split is not None:
                name, own = f"{name}-split{split}", [*own, f"data.split_index={split}"]
            jobs.append(Job(entry.name, entry.config, data, out / name, own))
        rows.append(jobs)
    return [job for jobs in itertools.zip_longest(*rows) for job in jobs if job is not None]


def _check_configs(entries: Sequence[Entry], data: str | None, settings: Sequence[str]) -> None:
    """Finds now what would otherwise stop the sweep, or its table, after hours of training."""
    configs = [keys_of(load_config(entry.config, parse_settings([*settings, *entry.settings]))) for entry in entries]
    for key in ["data.max_words", "eval.protocol"] + ["data.path"] * (data is None):
        for entry, config in zip(entries, configs, strict=True):
            if config[key] != configs[0][key]:
                raise InputError(
                    f"{entries[0].name} and {entry.name} differ in {key} ({configs[0][key]} and {config[key]}), "
                    f"so they cannot share a table. Give all one value with {_FLAGS_FOR_KEYS.get(key, '--set')}, "
                    "or run them apart."
                )


def run_jobs(jobs: Sequence[Job], at_once: int, trainer: Sequence[str] | None = None) -> None:
    """Trains each job in a process of its own, so that memory and compiled code do not pile up.

    Bad input stops the sweep; after any other failure the remaining runs still train.
    """
    workers = min(at_once, len(jobs))
    environments = collections.deque(_environments(workers))
    # Every trainer reads this pipe. When it closes, even because this process was killed, they save and stop.
    reader, writer = os.pipe()
    lifeline = os.fdopen(writer, "wb")

    def train(number: int, job: Job) -> str | None:
        """Returns a note on the job if it fails."""
        if lifeline.closed:
            return None
        _log.info("[%d/%d] %s", number, len(jobs), printable(job.workdir.name))
        command, environment = [*(trainer or TRAIN_COMMAND), *job.arguments], environments.popleft()
        # Several progress bars on one terminal are unreadable, so only a failure's output is shown then.
        errors = subprocess.PIPE if workers > 1 else None
        process = subprocess.run(command, stdin=reader, stdout=subprocess.DEVNULL, stderr=errors, env=environment)
        environments.append(environment)
        if process.returncode == 0 or lifeline.closed:
            return None
        if process.stderr:
            _log.error("%s", b"\n".join(process.stderr.splitlines()[-_LINES_SHOWN:]).decode(errors="replace"))
        if process.returncode == _BAD_INPUT:
            lifeline.close()
            raise InputError(f"{job.workdir} cannot train, for the reason above. Finished runs are kept.")
        return f"{job.workdir} (exit status {process.returncode})"

    with unwinding_on_sigterm(), os.fdopen(reader), concurrent.futures.ThreadPoolExecutor(workers) as pool, lifeline:
        failed = [note for note in pool.map(train, itertools.count(1), jobs) if note]
    if failed:
        raise TrainingError(
            f"{len(failed)} of {len(jobs)} runs failed, for the reasons above: {', '.join(failed)}. "
            "The same command tries them again; the others are kept."
        )


def _environments(workers: int) -> list[dict[str, str]]:
    """Gives each of several workers one GPU, which it shares only if there are too few. A lone worker has them all."""
    if workers == 1 or not (gpus := _visible_gpus()):
        return [dict(os.environ)] * workers
    return [{**os.environ, "CUDA_VISIBLE_DEVICES": gpus[worker % len(gpus)]} for worker in range(workers)]


def _visible_gpus() -> list[str]:
    """Does not ask JAX, which would then hold memory on every GPU for as long as the sweep lasts."""
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return chosen.replace(",", " ").split()
    if not shutil.which("nvidia-smi"):
        return []
    listing = subprocess.run(
        ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"], capture_output=True, text=True
    )
    return listing.stdout.split() if listing.returncode == 0 else []

"""Which runs `reproduce` trains: each config with its own settings, over seeds and splits."""

import dataclasses
import itertools
import pathlib
import re
from collections.abc import Sequence

from etils import epath

from exrec_jax.config.loading import keys_of, load_config, parse_settings
from exrec_jax.system.errors import InputError

_SETTING = re.compile(r"([\w.]+)=(.*)", re.DOTALL)
_FLAGS_FOR_KEYS = {"seed": "--seeds", "data.split_index": "--splits", "data.path": "--data"}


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

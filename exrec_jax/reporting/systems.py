"""Which evaluations share a row of a table, what the row is called, and which rows may share a table."""

import collections
import dataclasses
import itertools
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from exrec_jax.config.loading import flatten
from exrec_jax.evaluation.metrics.floors import floor_rows
from exrec_jax.evaluation.metrics.registry import FLOOR_TITLES, FLOORS, JUDGED, RANKING
from exrec_jax.evaluation.prediction_files import all_seen, parse_sees
from exrec_jax.reporting.evaluations import UNKNOWN, Evaluation, absolute, open_evaluations, score_files
from exrec_jax.system.errors import InputError

# These say which repetition a run is, where its files lay or what it logged, not what was trained. Hashes vouch for
# the data.
_INCIDENTAL_KEYS = frozenset(
    (
        *("seed", "best_step", "data.path", "data.events", "data.split_index", "eval.extras"),
        *("train.checkpoint_every_steps", "train.log_every_steps", "train.tensorboard", "train.profile"),
    )
)
_SEED_OR_SPLIT = re.compile(r"-(?:seed|split)\d+$")
_REPETITION = re.compile(r"(?:[-_. ]*(?:seed|split)[-_=]?\d+|[-_. ]+s?\d+)$", re.IGNORECASE)


@dataclasses.dataclass(frozen=True, eq=False)
class System:
    """A row: repetitions of one model, or a `floor` as one evaluation of each split recorded it."""

    name: str
    evaluations: Sequence[Evaluation]
    floor: str | None = None

    @property
    def sees(self) -> tuple[str, ...]:
        return () if self.floor else tuple(sorted(self.evaluations[0].result["sees"]))

    @property
    def only_ranks(self) -> bool:
        """Whether it was scored on recommendations alone, as a run without review texts is."""
        scores = self.scores(self.evaluations[0])
        return bool(scores) and scores.keys() <= set(RANKING)

    def scores(self, evaluation: Evaluation) -> Mapping[str, float]:
        return evaluation.result["floors"].get(self.floor, {}) if self.floor else evaluation.result["scores"]

    def predictions(self, evaluation: Evaluation) -> list[dict[str, Any]]:
        rows = evaluation.predictions()
        return floor_rows(self.floor, rows, evaluation.floor_answers()) if self.floor else rows


def open_systems(words: Sequence[str], corpus: str | None = None, metrics: Sequence[str] = ()) -> list[System]:
    """Reads `PATH [name=ROW] [sees=A,B] PATH ...`, where a word applies to the whole row of the path before it.

    A path that is no folder is another program's output, for which `corpus` and `metrics` are as in `score_files`.
    """
    settings = _settings_by_path(words)
    files = [path for path in settings if absolute(path).exists() and not absolute(path).is_dir()]
    opened = {path: open_evaluations(path) for path in settings if path not in files}
    runs = list(itertools.chain.from_iterable(opened.values()))
    opened |= {path: [each] for path, each in zip(files, score_files(files, runs, corpus, metrics), strict=True)}
    evaluations, asked = {}, collections.defaultdict[Any, list[tuple[str, str]]](list)
    for path, found in opened.items():
        for each in found:
            evaluations[each.folder] = each
            asked[each.folder] += settings[path]
    systems = [
        _as_asked(system, [setting for each in system.evaluations for setting in asked[each.folder]])
        for system in _grouped(evaluations.values())
    ]
    names = [*FLOOR_TITLES, *(system.name for system in systems)]
    for key, value in itertools.chain.from_iterable(settings.values()):
        if key == "name" and names.count(value) > 1:
            raise InputError(f"Two rows are called {value!r}. Only repetitions of one model share a row: rename one.")
    return systems


def _settings_by_path(words: Sequence[str]) -> dict[str, list[tuple[str, str]]]:
    settings: dict[str, list[tuple[str, str]]] = {}
    path = None
    for word in words:
        key, equals, value = word.partition("=")
        if not equals or key not in ("name", "sees") or os.path.exists(word):
            settings.setdefault(path := word, [])
        elif path is None or not value.strip():
            raise InputError(f"Cannot read {word}. Put it after its run or file, as in llm.csv name=LLM sees=rating.")
        else:
            settings[path].append((key, value))
    return settings


def _grouped(evaluations: Iterable[Evaluation]) -> list[System]:
    """Joins runs that differ only in seed or split. Copies of one run stay apart, as they are no evidence of spread."""
    alike = collections.defaultdict(list)
    for evaluation in evaluations:
        alike[_recipe(evaluation)].append(evaluation)
    groups = []
    for group in alike.values():
        repetitions = {(evaluation.config.get("seed"), evaluation.corpus) for evaluation in group}
        groups += [group] if len(repetitions) == len(group) else [[evaluation] for evaluation in group]
    names = [_common_name(group) for group in groups]
    return [
        System(name if names.count(name) == 1 and name not in FLOOR_TITLES else _full_name(group, groups), group)
        for name, group in zip(names, groups, strict=True)
    ]


def _as_asked(system: System, settings: Sequence[tuple[str, str]]) -> System:
    names, evaluations = sorted({value for key, value in settings if key == "name"}), system.evaluations
    if len(names) > 1:
        raise InputError(f"{system.name} is one row, so it cannot be both {names[0]!r} and {names[1]!r}. Keep one.")
    if declared := [parse_sees(system.name, value) for key, value in settings if key == "sees"]:
        if not evaluations[0].scored:
            raise InputError(f"{system.name} is a run, which records what it saw. sees= is for other programs' files.")
        sees = all_seen([*declared, None if system.sees == UNKNOWN else system.sees])
        result = {"sees": UNKNOWN if sees is None else sees}
        evaluations = [dataclasses.replace(each, result=each.result | result) for each in evaluations]
    if names:
        evaluations = [dataclasses.replace(each, stem=f"{names[0]}: {each.stem}") for each in evaluations]
    return System(names[0] if names else system.name, evaluations)


def rankers_of(models: Sequence[System]) -> list[System]:
    """Models whose recommendations score alike share one ranker, for which none of them deserves the credit."""
    alike = collections.defaultdict(list)
    for system in models:
        scored = [each for each in system.evaluations if each.result["scores"].keys() & RANKING]
        distinct = {(each.corpus, *map(each.result["scores"].get, RANKING)): each for each in scored}
        if len(scored) == len(system.evaluations):
            alike[frozenset(distinct), system.only_ranks and system].append((system, list(distinct.values())))
    rankers = []
    for (first, evaluations), *others in alike.values():
        names = ", ".join([first.name, *(system.name for system, _ in others)])
        shared = "Shared ranker" if others and len(alike) == 1 else f"Ranker of {names}"
        rankers.append(System(first.name if first.only_ranks else shared, evaluations))
    return rankers


def floor_systems(systems: Sequence[System]) -> list[System]:
    """Takes each split's floors from the evaluation that has the most metrics."""
    evaluations = [evaluation for system in systems for evaluation in system.evaluations]
    floors = []
    for floor, entry in FLOORS.items():
        by_metrics = sorted(evaluations, key=lambda each: _fullness(each.result["floors"].get(floor, {})))
        fullest = list({each.corpus: each for each in by_metrics}.values())
        if not entry.optional or any(floor in each.result["floors"] for each in fullest):
            floors.append(System(entry.title, fullest, floor))
    return floors


def _fullness(scores: Mapping[str, float]) -> tuple[int, int]:
    return len(scores.keys() & JUDGED), len(scores)


def comparable_sets(systems: Sequence[System]) -> list[list[System]]:
    """Sorts systems into sets that each pass `check_comparable`."""
    sets = collections.defaultdict(list)
    for system in systems:
        sets[_conditions(system.evaluations[0]), frozenset(each.corpus for each in system.evaluations)].append(system)
    return list(sets.values())


def check_comparable(systems: Sequence[System]) -> None:
    """Raises unless every number of a column would be measured on the same rows in the same way."""
    first, *others = [evaluation for system in systems for evaluation in system.evaluations]
    for other in others:
        pair = f"{first.name} and {other.name}"
        if first.result["reviews_hash"] != other.result["reviews_hash"]:
            raise InputError(
                f"{pair} were scored on different corpora, so their numbers cannot share a column. "
                "Compare each corpus's runs on their own, or train both with the same --data."
            )
        for key, what in (("protocol", "protocols"), ("split", "splits"), ("max_words", "word limits")):
            if first.result[key] != other.result[key]:
                raise InputError(
                    f"{pair} were scored with different {what} ({first.result[key]} and {other.result[key]}), so their "
                    "numbers cannot share a column. Compare them apart, or score one again as the other was scored."
                )
    splits = [{evaluation.corpus for evaluation in system.evaluations} for system in systems]
    for system, covered in zip(systems, splits, strict=True):
        if covered != splits[0]:
            raise InputError(
                f"{systems[0].name} and {system.name} were scored on different splits of the corpus ({len(splits[0])} "
                f"and {len(covered)}, with {len(covered & splits[0])} in common). Give every model the same splits."
            )


def _recipe(evaluation: Evaluation) -> str:
    settings = [flatten(evaluation.config), flatten(evaluation.result["settings"])]
    kept = [{key: value for key, value in part.items() if key not in _INCIDENTAL_KEYS} for part in settings]
    return json.dumps(
        [kept, bool(evaluation.suffix), evaluation.result["sees"], _conditions(evaluation)], sort_keys=True
    )


def _conditions(evaluation: Evaluation) -> tuple[Any, ...]:
    return tuple(evaluation.result[key] for key in ("reviews_hash", "protocol", "split", "max_words"))


def _common_name(group: Sequence[Evaluation]) -> str:
    """`peter` for peter-seed0 and peter-seed1; all their names where the runs have no such stem."""
    stems = [evaluation.stem for evaluation in group]
    while len(set(stems)) > 1 and (shorter := [_REPETITION.sub("", stem) for stem in stems]) != stems:
        stems = shorter
    if len(group) > 1:
        stems = [_SEED_OR_SPLIT.sub("", stem) for stem in stems]
    names = {stem + evaluation.suffix for stem, evaluation in zip(stems, group, strict=True)}
    return names.pop() if len(names) == 1 and stems[0] else ", ".join(evaluation.name for evaluation in group)


def _full_name(group: Sequence[Evaluation], groups: Sequence[Sequence[Evaluation]]) -> str:
    """Names runs by as much of their paths as tells all the table's runs apart."""
    parents = [evaluation.run.parent.parts for each in groups for evaluation in each]
    shared = len(list(itertools.takewhile(lambda level: len(set(level)) == 1, zip(*parents, strict=False))))
    return ", ".join("/".join(evaluation.run.parts[shared:]) + evaluation.suffix for evaluation in group)

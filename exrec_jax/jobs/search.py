"""Which settings `tune` tries: a whole grid, or random draws."""

import dataclasses
import hashlib
import itertools
import json
import math
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from exrec_jax.config import loading
from exrec_jax.config.schema import Config
from exrec_jax.system.errors import InputError

# Trials that differ only in these share their weights.
_DECODING = ("decode.", "model.sample_prior")
_OF_THE_TASK = ("data.path", "data.split_index", "data.max_words", "eval.", "persona.query", "sharding.", "name")
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_RANGE = re.compile(rf"({_NUMBER}):({_NUMBER})(:.*)?")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[(]*[\])])")
_MOST_TRIALS = 1000
_DRAWS_FOR_A_TRIAL = 50


@dataclasses.dataclass(frozen=True)
class _Range:
    low: float
    high: float
    logarithmic: bool
    whole: bool = False

    def draw(self, source: random.Random) -> str:
        low, high, share = self.low, self.high + self.whole, source.random()
        value = low * (high / low) ** share if self.logarithmic else low + share * (high - low)
        value = min(max(math.floor(value) if self.whole else float(f"{value:.3g}"), self.low), self.high)
        return str(int(value) if self.whole else value)


@dataclasses.dataclass(frozen=True)
class Trial:
    """`values` are the searched keys' values as typed, and `config` is the whole config with them."""

    values: dict[str, str]
    config: Config

    def settings(self, decoding: bool) -> list[str]:
        """As for `--set`: the keys that only affect decoding, or the others."""
        return [f"{key}={value}" for key, value in self.values.items() if key.startswith(_DECODING) == decoding]

    @property
    def run(self) -> str:
        """The name of its run's folder, which does not depend on what else is tried."""
        return f"trial-{self._digest(decoding=False)}"

    @property
    def evaluation(self) -> str:
        return f"validation-{self._digest(decoding=True)}" if self.settings(decoding=True) else "validation"

    def _digest(self, decoding: bool) -> str:
        checked = loading.keys_of(self.config)
        values = {key: checked.get(key) for key in self.values if key.startswith(_DECODING) == decoding}
        return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:8]


def plan_trials(config: str, settings: Sequence[str], search: Sequence[str], count: int | None) -> list[Trial]:
    """Without a `count`, the whole grid. With a greater one, the trials begin with those of any smaller."""
    fixed = loading.parse_settings(settings)
    space = _parse_space(search, fixed)

    def trial(values: Mapping[str, str]) -> Trial:
        pairs = [f"{key}={value}" for key, value in values.items()]
        recipe = loading.read_recipe(config, fixed | loading.parse_settings(pairs))
        try:
            return Trial(dict(values), recipe.build())
        except InputError as error:
            raise InputError(f"Cannot try {' '.join(pairs)}. {error}") from error

    for key, values in space.items():
        if isinstance(values, _Range):
            corner = {other: _ends(each)[0] for other, each in space.items()}
            ends = [loading.keys_of(trial(corner | {key: end}).config).get(key) for end in _ends(values)]
            if not all(type(end) in (int, float) for end in ends):
                raise InputError(f"{key} takes no range of numbers. List its values, as in {key}=A,B.")
            space[key] = dataclasses.replace(values, whole=isinstance(ends[0], int))
    trials: dict[tuple[str, str], Trial] = {}
    for each in map(trial, _grid(space) if count is None else _draws(space, count)):
        trials.setdefault((each.run, each.evaluation), each)
        if len(trials) == count:
            break
    return list(trials.values())


def _parse_space(search: Sequence[str], fixed: Mapping[str, Any]) -> dict[str, list[str] | _Range]:
    space: dict[str, list[str] | _Range] = {}
    for word in search:
        key, _, text = (part.strip() for part in word.partition("="))
        values = [value.strip() for value in _COMMA_OUTSIDE_BRACKETS.split(text)]
        if not all(values):
            raise InputError(f"Cannot read {word!r}. --search takes KEY=A,B,C, KEY=LOW:HIGH or KEY=LOW:HIGH:log.")
        if key in space or key in fixed:
            raise InputError(f"{key} is given twice. Name it once, under either --search or --set.")
        if key == "seed":
            raise InputError("The best seed is luck. Repeat the winner over seeds with `exrec reproduce --seeds`.")
        if key.startswith(_OF_THE_TASK):
            raise InputError(f"{key} cannot be searched, since all trials must be scored alike. Give it with --set.")
        space[key] = _parse_range(word, found) if (found := _RANGE.fullmatch(text)) else values
    return space


def _parse_range(word: str, found: re.Match[str]) -> _Range:
    low, high, scale = float(found[1]), float(found[2]), found[3]
    if scale not in (None, ":log") or not low < high < math.inf or (scale and low <= 0):
        raise InputError(f"Cannot read {word!r}. A range is LOW:HIGH or, above 0, LOW:HIGH:log, with LOW below HIGH.")
    return _Range(low, high, logarithmic=bool(scale))


def _ends(values: list[str] | _Range) -> list[str]:
    return values if isinstance(values, list) else [f"{values.low:.15g}", f"{values.high:.15g}"]


def _grid(space: Mapping[str, list[str] | _Range]) -> Iterator[dict[str, str]]:
    lists = {key: values for key, values in space.items() if isinstance(values, list)}
    if ranges := [key for key in space if key not in lists]:
        raise InputError(f"{ranges[0]} is a range, which has no grid. Add --trials N, or list its values.")
    if (size := math.prod(map(len, lists.values()))) > _MOST_TRIALS:
        raise InputError(f"The grid has {size:,} points. List fewer values, or add --trials N to draw some of them.")
    return (dict(zip(lists, point, strict=True)) for point in itertools.product(*lists.values()))


def _draws(space: Mapping[str, list[str] | _Range], count: int) -> Iterator[dict[str, str]]:
    """Each key has its own seed, so their order does not matter. A small space runs out before `count`."""
    if not 1 <= count <= _MOST_TRIALS:
        raise InputError(f"--trials is {count}, but must be from 1 to {_MOST_TRIALS:,}.")
    sources, seen = {key: random.Random(key) for key in space}, set()
    for _ in range(count * _DRAWS_FOR_A_TRIAL):
        point = {key: _draw(values, sources[key]) for key, values in space.items()}
        if tuple(point.values()) not in seen:
            seen.add(tuple(point.values()))
            yield point


def _draw(values: list[str] | _Range, source: random.Random) -> str:
    # Python promises the same sequence in every version only for `random()`.
    return values[int(source.random() * len(values))] if isinstance(values, list) else values.draw(source)

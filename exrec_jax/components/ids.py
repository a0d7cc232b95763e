"""The users and items that a run knows, the items' titles, and the scale of the ratings."""

import dataclasses
import functools
import json
from typing import ClassVar, Self

import pyarrow.compute as pc
from etils import epath

from exrec_jax.components.component import TrainingData
from exrec_jax.config.schema import Config
from exrec_jax.runs.folder import RunFolder


@dataclasses.dataclass(frozen=True, eq=False)
class IdMaps:
    """`users` and `items` are in the order of their first reviews."""

    FILE: ClassVar[str] = "catalog.json"

    users: list[str]
    items: list[str]
    titles: dict[str, str]
    rating_scale: tuple[float, float]

    @classmethod
    def fit(cls, config: Config, data: TrainingData) -> Self:
        users, items = (list(filter(None, pc.unique(data.reviews[side]).to_pylist())) for side in ("user", "item"))
        return cls(users, items, data.corpus.titles, data.rating_scale)

    def update(self, config: Config, data: TrainingData) -> Self:
        return self.fit(config, data)

    def save(self, assets: epath.Path) -> None:
        (assets / self.FILE).write_text(json.dumps(dataclasses.asdict(self)))

    @classmethod
    def load(cls, config: Config, run: RunFolder) -> Self:
        record = json.loads(run.read_asset(cls.FILE))
        return cls(record["users"], record["items"], record["titles"], tuple(record["rating_scale"]))

    @functools.cached_property
    def _known(self) -> dict[str, tuple[frozenset[str], dict[str, str]]]:
        sides = {"user": self.users, "item": self.items}
        return {side: (frozenset(ids), {name.casefold(): name for name in ids}) for side, ids in sides.items()}

    def knows(self, side: str, name: str) -> bool:
        return name in self._known[side][0]

    def known_form(self, side: str, name: str) -> tuple[str, list[str]]:
        """Returns the ID to use, and notes. Spaces around it are a slip, but another letter case may be another ID."""
        if self.knows(side, name):
            return name, []
        if self.knows(side, name.strip()):
            return name.strip(), [f"The spaces around the {side} ID were dropped."]
        near = self._known[side][1].get(name.strip().casefold())
        return name, [f"There is no {side} {name!r}. Did you mean {near!r}?"] if near else []

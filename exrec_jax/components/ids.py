"""The users and items that a run knows, the items' titles, and the scale of the ratings."""

import dataclasses
import functools
import json
from typing import ClassVar, Self

import pyarrow as pa
import pyarrow.compute as pc
from etils import epath

from exrec_jax.components.component import TrainingData
from exrec_jax.config.schema import Config
from exrec_jax.data.preparing.suppression import Suppression, guest_id, key_of
from exrec_jax.runs.folder import RunFolder


@dataclasses.dataclass(frozen=True, eq=False)
class IdMaps:
    """`users` and `items` are those with a review or an event, in the order of their first. `items` are products.

    `titles` and `categories` cover the whole catalogue. `products` maps variants to the items that stand for them.
    `address_key` is that of the hashes by which guests are known.
    """

    FILE: ClassVar[str] = "catalog.json"

    users: list[str]
    items: list[str]
    titles: dict[str, str]
    rating_scale: tuple[float, float]
    categories: dict[str, str] = dataclasses.field(default_factory=dict)
    products: dict[str, str] = dataclasses.field(default_factory=dict)
    address_key: str = ""

    @classmethod
    def fit(cls, config: Config, data: TrainingData) -> Self:
        def named(side: str) -> list[str]:
            names = (name for table in (data.reviews, data.events) for name in pc.unique(table[side]).to_pylist())
            return list(filter(None, dict.fromkeys(names)))

        def described(field: str) -> dict[str, str]:
            # A variant has its product's title and category, unless it has its own.
            own, shared = (_filled(table, field) for table in (data.corpus.catalogue, data.catalogue))
            return shared | {item: shared[of] for item, of in products.items() if of in shared} | own

        products, key = data.corpus.products, key_of(data.corpus.info)
        titles, categories = described("title"), described("category")
        return cls(named("user"), named("item"), titles, data.rating_scale, categories, products, key)

    def update(self, config: Config, data: TrainingData) -> Self:
        return self.fit(config, data)

    def save(self, assets: epath.Path) -> None:
        (assets / self.FILE).write_text(
            json.dumps({field.name: getattr(self, field.name) for field in dataclasses.fields(self)})
        )

    @classmethod
    def load(cls, config: Config, run: RunFolder) -> Self:
        record = json.loads(run.read_asset(cls.FILE))
        return cls(**record | {"rating_scale": tuple(record["rating_scale"])})

    def product_of(self, item: str) -> str:
        """The item that stands for this one and its variants, in every component."""
        return self.products.get(item, item)

    @functools.cached_property
    def _known(self) -> dict[str, frozenset[str]]:
        items = frozenset(self.items)
        return {
            "user": frozenset(self.users),
            "item": items | {item for item, of in self.products.items() if of in items},
        }

    @functools.cached_property
    def _listed(self) -> dict[str, frozenset[str]]:
        catalogue = (self.titles, self.categories, self.products, self.products.values())
        return self._known | {"item": self._known["item"].union(*catalogue)}

    @functools.cached_property
    def _folded(self) -> dict[str, dict[str, str]]:
        cased = {side: sorted(n for n in names if n != n.casefold()) for side, names in self._listed.items()}
        return {side: {name.casefold(): name for name in names} for side, names in cased.items()}

    def knows(self, side: str, name: str) -> bool:
        """Whether the run has a review or an event of this user, or of this item or a variant of it."""
        return name in self._known[side]

    def known_form(self, side: str, name: str) -> tuple[str, list[str]]:
        """Returns the ID to use, and notes. Spaces around it are a slip, but another letter case may be another ID."""
        if name in self._listed[side]:
            return name, []
        if name.strip() in self._listed[side]:
            return name.strip(), [f"The spaces around the {side} ID were dropped."]
        if side == "user" and "@" in name:
            guest = guest_id(Suppression({}, self.address_key).address(name.strip()))
            if self.knows(side, guest):
                return guest, []
        folded = name.strip().casefold()
        near = folded if folded in self._listed[side] else self._folded[side].get(folded)
        return name, [f"There is no {side} {name!r}. Did you mean {near!r}?"] if near else []


def _filled(catalogue: pa.Table, field: str) -> dict[str, str]:
    rows = catalogue.select(["item", field]).drop_null()
    return dict(zip(rows["item"].to_pylist(), rows[field].to_pylist(), strict=True))

"""How a shop's exports are read. corpus.json records it, so that a later, smaller export is read like the first."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

from exrec_jax.data.readers.times import check_pattern
from exrec_jax.system.errors import InputError


@dataclasses.dataclass(frozen=True)
class Conventions:
    """The first four are the user's options. The rest are learnt from the rows, where there are enough to tell."""

    columns: Mapping[str, str] = dataclasses.field(default_factory=dict)
    encoding: str | None = None
    date_format: str | None = None
    rating_scale: Sequence[float] | None = None
    roles: Mapping[str, str] = dataclasses.field(default_factory=dict)
    day_first: bool | None = None
    shared_ids: Sequence[str] = ()
    title_column: str | None = None

    def __post_init__(self) -> None:
        scale = self.rating_scale
        if scale is not None and (len(scale) != 2 or not -math.inf < scale[0] < scale[1] < math.inf):
            raise InputError(f"--rating-scale takes the lowest rating and then the highest, such as 1 5, not {scale}.")
        if self.date_format is not None:
            check_pattern(self.date_format)

    @classmethod
    def of(cls, info: Mapping[str, Any]) -> Self:
        """The conventions in a corpus's `info`, with the defaults for those that it does not record."""
        known = {field.name for field in dataclasses.fields(cls)}
        recorded = {key: value for key, value in info.get("reading", {}).items() if key in known}
        return cls(**recorded, rating_scale=info.get("rating_scale"))

    def as_info(self) -> dict[str, Any]:
        reading = dataclasses.asdict(self) | {"shared_ids": list(self.shared_ids)}
        return {"rating_scale": list(map(float, reading.pop("rating_scale"))), "reading": reading}

"""The index of claims: what reviewers say of each item, in whose words, and what each user writes about."""

import dataclasses
import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# A row for each sentence and aspect, by item and then best first. A claim is the rows of one item, topic and stance.
# `topic` is the aspect's stem, `vector` a row of `Claims.vectors`, and `terms` what keywords are looked up in.
# A `plain` sentence names the aspect and leaves no doubt of its stance.
# `written` is a writer's sentence for the claim, on the rows from which it follows.
QUOTES = pa.schema(
    [
        *((name, pa.string()) for name in ("item", "user", "text", "aspect", "topic", "terms", "written")),
        *((name, pa.int32()) for name in ("stance", "backers", "disputers", "vector")),
        ("score", pa.float32()),
        ("plain", pa.bool_()),
    ]
)
# The aspect and topic of a sentence that judges nothing by name. It is part of no claim.
NO_ASPECT = ""
INTERESTS = pa.schema([("user", pa.string()), ("topic", pa.string()), ("reviews", pa.int32())])


def spans(column: pa.ChunkedArray) -> dict[str, slice]:
    """The rows of each value of a sorted column."""
    runs = pc.run_end_encode(column.combine_chunks())
    ends = runs.run_ends.to_pylist()
    return dict(zip(runs.values.to_pylist(), map(slice, [0, *ends], ends), strict=True))


@dataclasses.dataclass(frozen=True, eq=False)
class Claims:
    """`vectors` has a row for each of `sentences`, also for those that proved unfit, so that an update has them."""

    quotes: pa.Table
    interests: pa.Table
    sentences: pa.ChunkedArray
    vectors: np.ndarray

    @functools.cached_property
    def rows_of_item(self) -> dict[str, slice]:
        return spans(self.quotes["item"])

    @functools.cached_property
    def rows_of_user(self) -> dict[str, slice]:
        return spans(self.interests["user"])

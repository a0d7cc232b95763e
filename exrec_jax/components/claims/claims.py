"""The index of claims: the sentences that hold an opinion, what each says of which topic, and how many agree."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_TEXT, _COUNT, _SCORE, _FLAG = pa.string(), pa.int32(), pa.float32(), pa.bool_()
KEY = pa.binary(12)
# The topic of an opinion on the item as a whole, and that of every report of a danger.
WHOLE, SAFETY = "", "safety"

# What a review's text alone decides. `key` is a hash of that text, and `place` the sentence's place in it.
# `text` is null where it may not be shown, `terms` is what keywords are looked up in, and the scores are the reader's.
READINGS = pa.schema(
    {
        "key": KEY,
        "place": _COUNT,
        **dict.fromkeys(("text", "terms", "language"), _TEXT),
        **dict.fromkeys(("reason", "praise", "complaint", "danger"), _SCORE),
        "aspects": pa.list_(pa.struct({"name": _TEXT, "opens": _FLAG, "praise": _SCORE, "complaint": _SCORE})),
    }
)
# `digest` changes with anything in the item's reviews, and `keys` are those of all their texts.
ITEMS = pa.schema(
    {"item": _TEXT, "reviews": _COUNT, "rating": pa.float64(), "language": _TEXT, "digest": KEY, "keys": pa.list_(KEY)}
)
# A row for each sentence, topic and stance, by item and then best first. Those of one topic and stance are a claim.
OPINIONS = pa.schema(
    {
        **dict.fromkeys(("item", "topic"), _TEXT),
        # The sentence's place among the item's, and its reviewer's number, which copies of a long text share.
        **dict.fromkeys(("sentence", "reviewer", "stance"), _COUNT),
        # How many reviewers take this stance on the topic, and the other one.
        **dict.fromkeys(("backers", "disputers"), _COUNT),
        # How many reviewers make this complaint, and how much it weighs as a caveat.
        "shared_by": _COUNT,
        **dict.fromkeys(("weight", "score"), _SCORE),
        # `counted` marks the one row that stands for its reviewer in `backers`. A `contradicted` praise is no reason.
        **dict.fromkeys(("counted", "quotable", "contradicted", "danger"), _FLAG),
        # A writer's sentence for the claim, on the rows from which it follows.
        "written": _TEXT,
    }
)
SENTENCES = pa.schema(
    [
        *((name, _TEXT) for name in ("item", "user", "review")),
        ("rating", pa.float64()),
        ("time", pa.float64()),
        *READINGS,
    ]
)


def spans(column: pa.ChunkedArray) -> dict[str, slice]:
    """The rows of each value of a column in which equal values stand together."""
    runs = pc.run_end_encode(column.combine_chunks())
    ends = runs.run_ends.to_pylist()
    return dict(zip(runs.values.to_pylist(), map(slice, [0, *ends], ends), strict=False))


def numbered(column: pa.ChunkedArray) -> tuple[np.ndarray, dict[str, int]]:
    """Returns each row's number, and each value's."""
    encoded = column.combine_chunks().dictionary_encode()
    return encoded.indices.to_numpy(), {name: number for number, name in enumerate(encoded.dictionary.to_pylist())}


@dataclasses.dataclass(frozen=True, eq=False)
class Claims:
    """In each table an item's rows stand together. `vectors` has a row for each of `sentences`."""

    items: pa.Table
    sentences: pa.Table
    vectors: np.ndarray
    opinions: pa.Table

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """No item may be in two parts."""
        items, sentences, opinions = (
            pa.concat_tables(getattr(part, name) for part in parts).combine_chunks()
            for name in ("items", "sentences", "opinions")
        )
        return cls(items, sentences, np.concatenate([part.vectors for part in parts]), opinions)

    def of_items(self, items: pa.Array) -> "Claims":
        own, sentences, opinions = (pc.is_in(t["item"], items) for t in (self.items, self.sentences, self.opinions))
        vectors = self.vectors[sentences.to_numpy()]
        return Claims(self.items.filter(own), self.sentences.filter(sentences), vectors, self.opinions.filter(opinions))

    @functools.cached_property
    def facts(self) -> dict[str, dict]:
        """Each item's number of `reviews`, mean `rating` and commonest `language`."""
        return {row["item"]: row for row in self.items.select(["item", "reviews", "rating", "language"]).to_pylist()}

    def language_for(self, item: str, language: str | None) -> str | None:
        """The language of an item's quotes: the shopper's, or else that of most of its reviews."""
        return language or self.facts.get(item, {}).get("language")

    @functools.cached_property
    def _spans(self) -> tuple[dict[str, slice], dict[str, slice]]:
        return spans(self.sentences["item"]), spans(self.opinions["item"])

    def sentences_of(self, item: str) -> slice:
        return self._spans[0].get(item, slice(0, 0))

    def opinions_of(self, item: str) -> slice:
        return self._spans[1].get(item, slice(0, 0))

    @functools.cached_property
    def sentence_of(self) -> np.ndarray:
        """For each opinion, its row of `sentences`."""
        rows = self.opinions["sentence"].to_numpy().astype(np.int64)
        for item, own in self._spans[1].items():
            rows[own] += self.sentences_of(item).start
        return rows

    @functools.cached_property
    def _by_user(self) -> tuple[np.ndarray, dict[str, slice]]:
        users = self.sentences["user"].take(self.sentence_of)
        order = pc.sort_indices(users)
        return order.to_numpy().astype(np.int64), spans(users.take(order))

    def opinions_by(self, user: str) -> np.ndarray:
        """The rows of `opinions` that are a user's. Anonymous reviews are nobody's."""
        order, rows = self._by_user
        return order[rows.get(user, slice(0, 0)) if user else slice(0, 0)]

    def written_by(self, user: str) -> dict[str, str]:
        """The user's best sentence on each item, of those that may be shown."""
        own = self.sentences.select(["item", "text"]).take(self.sentence_of[self.opinions_by(user)]).to_pylist()
        return {row["item"]: row["text"] for row in reversed(own) if row["text"]}

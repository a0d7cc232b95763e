"""Lays texts end to end in rows of a few fixed shapes, so that an encoder compiles little and pads almost nothing."""

import bisect
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_SHORTEST_ROW = 64
_TOKENS_IN_A_SMALL_BATCH = 256


class PackedBatch(NamedTuple):
    rows: int
    length: int
    starts: dict[int, int]  # For each text, by its number, the place of its first token in the flattened rows.


def pack(lengths: Sequence[int], tokens_in_a_batch: int) -> Iterator[PackedBatch]:
    """Fills each row with the longest texts that still fit. The last few texts go in small batches."""
    waiting = sorted(range(len(lengths)), key=lengths.__getitem__)
    tokens_left = sum(lengths)
    while waiting:
        length = max(_SHORTEST_ROW, 1 << (lengths[waiting[-1]] - 1).bit_length())
        tokens = tokens_in_a_batch if tokens_left > min(tokens_in_a_batch, 1024) * 0.75 else _TOKENS_IN_A_SMALL_BATCH
        batch = PackedBatch(max(1, tokens // length), length, {})
        for row in range(batch.rows):
            used = 0
            while fitting := bisect.bisect_right(waiting, length - used, key=lengths.__getitem__):
                text = waiting.pop(fitting - 1)
                batch.starts[text] = row * length + used
                used += lengths[text]
            tokens_left -= used
        yield batch

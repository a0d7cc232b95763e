"""Seeded corpora of nonsense with the size of a published one. They serve to measure speed, and nothing else."""

import dataclasses

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exrec_jax.data.corpus.format import SCHEMA, Corpus


@dataclasses.dataclass(frozen=True)
class Shape:
    """`rows` counts all splits, of which training takes eight tenths. One user writes `busiest_user` training rows."""

    users: int
    items: int
    rows: int
    words: int = 20_000
    busiest_user: int = 0


TRIPADVISOR = Shape(users=9_765, items=6_280, rows=320_023)
# Its models and batches have TripAdvisor's shapes, and are ready sooner.
TRIPADVISOR_BRIEF = dataclasses.replace(TRIPADVISOR, rows=64_000)
YELP = Shape(users=27_147, items=20_266, rows=1_293_247)
_LEAST_ROWS = 5


def _draw(random: np.random.Generator, choices: int, size: int, exponent: float, least: int) -> np.ndarray:
    """Draws by Zipf's law, after giving every choice `least` places as far as `size` allows."""
    certain = np.arange(min(size, choices * least)) % choices
    weights = np.arange(1, choices + 1) ** -exponent
    drawn = random.choice(choices, size - len(certain), p=weights / weights.sum())
    return random.permutation(np.append(certain, drawn))


def _named(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pa.array([f"{prefix}{number}" for number in range(numbers.max() + 1)]).take(numbers)


def _reviews(random: np.random.Generator, shape: Shape, rows: int, training: bool) -> pa.Table:
    # Cut at 15 words, these average 10.5, as TripAdvisor's explanations do.
    lengths = np.minimum(3 + random.negative_binomial(2, 2 / 11.4, rows), 15)
    starts = np.append(0, lengths.cumsum()).astype(np.int32)
    words = _named("w", _draw(random, shape.words, starts[-1], 1.0, int(training)))
    busiest, least = shape.busiest_user * training, _LEAST_ROWS * training
    users = np.append(np.full(busiest, shape.users), _draw(random, shape.users, rows - busiest, 0.5, least))
    columns = [
        _named("u", random.permutation(users)),
        _named("i", _draw(random, shape.items, rows, 0.5, least)),
        random.integers(1, 6, rows).astype(np.float64),
        pc.binary_join(pa.ListArray.from_arrays(starts, words), " "),
        words.take(starts[:-1]),
        words.take(starts[:-1] + 1),
    ]
    return pa.table(columns, schema=SCHEMA)


def make_corpus(shape: Shape, seed: int = 0) -> Corpus:
    random, tenth = np.random.default_rng(seed), shape.rows // 10
    sizes = {"train": shape.rows - 2 * tenth, "validation": tenth, "test": tenth}
    splits = {name: _reviews(random, shape, rows, name == "train") for name, rows in sizes.items()}
    return Corpus(splits, {"rating_scale": [1.0, 5.0], "synthetic": True})

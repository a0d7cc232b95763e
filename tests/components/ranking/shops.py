"""Small tables of reviews whose right recommendations are known."""

import numpy as np
import pyarrow as pa

from exrec_jax.components.ranking.interactions import Interactions
from exrec_jax.data.corpus.events import as_events
from exrec_jax.data.corpus.format import CATALOGUE_SCHEMA
from exrec_jax.data.corpus.reviews import REVIEW_SCHEMA

STARS = (1.0, 5.0)
DAY = 86_400.0
# Too few users link the items of a kind, so that only the words can.
SPARSE = {"users": 400, "items": 400, "each": 2, "kinds": 40}


def table(rows):
    """Each row is a user, an item, and then as many of rating, text, time and split as matter."""
    usual = (None, None, 5.0, "", np.nan, "train")
    full = [dict(zip(REVIEW_SCHEMA.names, (*row, *usual[len(row) :]), strict=True)) for row in rows]
    return pa.Table.from_pylist(full, REVIEW_SCHEMA)


def interactions(rows=(), scale=STARS, events=(), catalogue=()):
    """An event is a user, an item, and then kind, time and split. An entry is an item, title, description, category."""
    names, usual = ("user", "item", "kind", "time", "split"), (None, None, "order", np.nan, "train")
    full = [(*row, *usual[len(row) :]) for row in events]
    events = {
        name: pa.array([row[n] for row in full], "f8" if name == "time" else "str") for n, name in enumerate(names)
    }
    entries = [dict(zip(CATALOGUE_SCHEMA.names, entry, strict=False)) for entry in catalogue]
    catalogue = pa.Table.from_pylist(entries, CATALOGUE_SCHEMA)
    return Interactions.of(table(rows), scale, as_events(pa.table(events)), catalogue)


def shop(*, users=150, items=60, each=6, kinds=6, telling=True, seed=0):
    """Rows in which each user keeps to one kind of item. `telling` texts name the kind; others are noise."""
    random = np.random.default_rng(seed)
    rows = []
    for user in range(users):
        for item in random.choice(np.arange(user % kinds, items, kinds), each, replace=False):
            words = [f"kind{item % kinds}"] if telling else [f"noise{word}" for word in random.integers(30, size=2)]
            rating = random.choice([2.0, 4.0, 5.0], p=[0.2, 0.3, 0.5])
            split = random.choice(["train", "validation", "test"], p=[0.8, 0.1, 0.1])
            rows.append((f"u{user}", f"i{item:03}", rating, " ".join(words), random.integers(1000) * DAY, split))
    return rows


def journeys(*, users=400, items=60, seed=0):
    """Orders without dates, split by each user's last. A user goes round the items, one or two at a step."""
    random, splits = np.random.default_rng(seed), ["train"] * 4 + ["validation", "test"]
    steps = random.integers(items, size=(users, 1)) + random.integers(1, 3, (users, len(splits))).cumsum(axis=1)
    return [
        (f"u{user}", f"i{step % items:03}", "order", np.nan, split)
        for user, own in enumerate(steps)
        for step, split in zip(own, splits, strict=True)
    ]

"""Small corpora for tests, made by rule."""

import random

import pyarrow as pa

from exrec_jax.data.corpus.format import SCHEMA, Corpus

FEATURES = ("room", "staff", "location", "pool", "station", "breakfast")


def corpus_of(train, validation=(), test=()):
    """Rows are (user, item, rating, text, feature)."""
    splits = {"train": train, "validation": validation, "test": test}
    tables = {
        split: pa.Table.from_pylist([dict(zip(SCHEMA.names, (*row, ""), strict=True)) for row in rows], SCHEMA)
        for split, rows in splits.items()
    }
    return Corpus(tables, {})


def hotel_corpus(seed=0, split_index=1, rows=400):
    """`seed` decides the reviews and `split_index` only how they are divided."""
    draw = random.Random(seed)
    reviews = []
    for _ in range(rows):
        user, item = int(30 * draw.random() ** 2), draw.randrange(12)
        rating = min(5, max(1, round(1 + item % 5 + draw.gauss(0, 0.6))))
        feature = FEATURES[(item + draw.randrange(2)) % len(FEATURES)]
        opinion = draw.choice(("great", "lovely", "excellent") if rating >= 3 else ("bad", "dirty", "awful"))
        ending = draw.choice(("", " all week", " for the price", " when we came"))
        reviews.append((f"u{user}", f"i{item}", float(rating), f"the {feature} was {opinion}{ending}", feature))
    random.Random(split_index).shuffle(reviews)
    fifth = rows // 5
    return corpus_of(reviews[2 * fifth :], reviews[:fifth], reviews[fifth : 2 * fifth])

"""Fixtures for small files of reviews, and the rows that they must become."""

import csv
import io
import json

import pytest

from exrec_jax.data.preparing.preparation import prepare_corpus

USERS = ["0005019281", "NA", "1e5", "José", "null", "u5", "u6", "u7"]
FEATURES = ["sound", "strap", "price", "finish", "tone", "neck"]
OPINIONS = ["great", "poor", "sturdy", "lovely", "awful"]


@pytest.fixture
def reviews():
    """48 reviews, one for each user and item. `expected_rows` is what they must become."""
    return [
        {
            "user": user,
            "item": f"B00{i}",
            "rating": [5, 1, 4.5, 4, 2][(u + i) % 5],
            "text": f'I bought it in a café, "on sale"; no regrets.\nThe {feature} is {OPINIONS[(u + i) % 5]}!',
        }
        for u, user in enumerate(USERS)
        for i, feature in enumerate(FEATURES)
    ]


@pytest.fixture
def expected_rows():
    return sorted(
        (user, f"B00{i}", [5, 1, 4.5, 4, 2][(u + i) % 5], f"the {feature} is {opinion}", feature, opinion)
        for u, user in enumerate(USERS)
        for i, feature in enumerate(FEATURES)
        for opinion in [OPINIONS[(u + i) % 5]]
    )


@pytest.fixture(scope="session")
def rows_of():
    def rows_of(corpus, split=None):
        """One split's rows in order, or all rows sorted."""
        if split is None:
            return sorted(row for name in corpus.splits for row in rows_of(corpus, name))
        names = ["user", "item", "rating", "text", "feature", "opinion"]
        return [tuple(row.values()) for row in corpus.splits[split].select(names).to_pylist()]

    return rows_of


@pytest.fixture(scope="session")
def as_csv():
    def as_csv(rows, **dialect):
        text = io.StringIO()
        writer = csv.DictWriter(text, list(rows[0]), **{"lineterminator": "\n", **dialect})
        writer.writeheader()
        writer.writerows(rows)
        return text.getvalue()

    return as_csv


@pytest.fixture(scope="session")
def as_jsonl():
    return lambda rows: "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


@pytest.fixture
def prepare(tmp_path, as_jsonl):
    def prepare(content, name="my reviews", **options):
        """Prepares bytes, text or a list of rows. The name has no extension, so only content tells the format."""
        content = as_jsonl(content) if isinstance(content, list) else content
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return prepare_corpus(tmp_path / name, tmp_path / "corpus", **options)

    return prepare

import random

import pyarrow as pa
import pytest

from exrec_jax.batching.history import History
from exrec_jax.corpus.format import SCHEMA
from exrec_jax.explaining.evidence import find_evidence
from exrec_jax.grounding.claims import Usage
from exrec_jax.grounding.restating import restatements
from exrec_jax.grounding.slips import is_clumsy
from exrec_jax.metrics.features import FeatureSet

ELSEWHERE = [
    ("it is a good thriller", "thriller", "good"),
    ("this is an awful thriller", "thriller", "awful"),
    ("it is a strange mix", "mix", "strange"),
    ("it is a perfect mix", "mix", "perfect"),
    ("the cast is strong", "cast", "strong"),
    ("the jokes are awful", "jokes", "awful"),
    ("it has a great cast", "cast", "great"),
    ("a strong start", "start", "strong"),
]


@pytest.fixture(scope="module")
def history():
    rows = [dict(zip(SCHEMA.names, ("u", f"i{n}", 3.0, *row), strict=True)) for n, row in enumerate(ELSEWHERE)]
    return History(pa.Table.from_pylist(rows, SCHEMA))


def restated(history, *rows):
    return set(restatements(Usage(history).claims_in(rows)))


def test_claims_are_joined_with_the_right_article_verb_and_conjunction(history):
    texts = restated(
        history,
        ("heat is a good crime thriller", "thriller", "good"),
        ("thanks to its strong cast", "cast", "strong"),
        ("full of awful jokes", "jokes", "awful"),
    )
    assert texts >= {
        "heat is a good crime thriller with a strong cast",
        "it is a good thriller and the cast is strong",
        "the cast is strong but the jokes are awful",
    }
    assert not any("good" in text and "and the jokes" in text for text in texts)
    assert not any("is a strong cast" in text for text in texts)


@pytest.mark.parametrize(
    "row",
    [
        ("the cast is not strong", "cast", "strong"),
        ("it could have been a good thriller", "thriller", "good"),
        ("a strong cast member", "cast", "strong"),
        ("the cast is too strong", "cast", "strong"),
        ("a strong script and a clumsy cast", "cast", "strong"),
        ("the cast tries and the script is strong", "cast", "strong"),
        ("the lighting is strong", "lighting", "strong"),
        ("the cast is strong", "", ""),
    ],
)
def test_what_was_not_claimed_or_has_no_known_wording_is_not_restated(history, row):
    assert restated(history, row) == set()


def test_a_kind_keeps_what_completes_it(history):
    texts = restated(history, ("a perfect mix of humor and heart", "mix", "perfect"))
    assert texts and all(text.endswith("a perfect mix of humor and heart") for text in texts)


@pytest.mark.parametrize("seed", range(5))
def test_an_opinion_stays_with_its_feature(history, seed):
    rows = random.Random(seed).sample(ELSEWHERE, 5)
    pairs = {(feature, opinion) for _, feature, opinion in rows}
    texts = restated(history, *rows)
    assert texts
    for text in texts:
        named = [word for word in text.split() if any(word in pair for pair in pairs)]
        assert all({pair, pair[::-1]} & pairs for pair in zip(named[::2], named[1::2], strict=True)), text


@pytest.mark.parametrize(
    ("text", "clumsy"),
    [
        ("it is a good thriller", False),
        ("the cast is strong and the jokes are good", False),
        ("it is a good thriller and the cast", True),
        ("the cast is a good thriller", True),
        ("it is a good cast", True),
        ("this is a very good", True),
        ("a good cast with good jokes", True),
    ],
)
def test_a_generators_usual_slips_are_noticed(history, text, clumsy):
    assert is_clumsy(text.split(), Usage(history).claims_in([])) == clumsy


def test_both_sides_of_a_but_get_evidence(history):
    said = ["a good cast", "what a strong cast they found", "the cast is awful", "full of awful jokes", "good jokes"]
    found = find_evidence("the cast is strong but the jokes are awful", said, FeatureSet(history.features))
    assert found == ["what a strong cast they found", "full of awful jokes", "a good cast"]


@pytest.mark.parametrize(
    ("text", "keywords", "expected"),
    [
        ("the battery life is great", (), ["great battery life"]),
        ("the room is lovely", (), []),
        ("sehr gut", (), ["sehr gut"]),
        ("the tuner and the battery life are great", ("tuner",), []),
    ],
)
def test_evidence_is_what_takes_the_texts_view(text, keywords, expected):
    said = ["great battery life", "the room is noisy", "the staff is great but the room is dirty", "sehr gut"]
    assert find_evidence(text, said, FeatureSet(["battery life", "room", "tuner"]), keywords) == expected

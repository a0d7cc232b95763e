import itertools
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exrec_jax.components.claims import reader as reading
from exrec_jax.components.claims.reader import Reader, aspect_spans, load_reader
from exrec_jax.system.errors import InputError
from reader.labelled import Labelled, damaged, read_labelled
from tests import processes

pytestmark = pytest.mark.xdist_group("reader")
MIXED = [
    "The receptionist was charming, but the mattress was lumpy.",
    "Der Bildschirm ist wunderbar, aber die Tastatur ist schrecklich.",
    "早餐非常好吃，但是空调太吵了。",
]


@pytest.fixture
def reader(monkeypatch, tmp_path):
    monkeypatch.setenv("EXREC_CACHE", str(tmp_path))
    return load_reader()


def test_each_aspect_has_its_own_stance_in_three_languages(reader):
    read = reader.read(MIXED)
    found = [
        (MIXED[one["sentence"]][one["start"] : one["end"]], one["praise"] >= 0.5, one["complaint"] >= 0.5)
        for one in read.opinions.to_pylist()
    ]
    praised, faulted = ["receptionist", "Bildschirm", "早餐"], ["mattress", "Tastatur", "空调"]
    assert found[::2] == [(name, True, False) for name in praised]
    assert found[1::2] == [(name, False, True) for name in faulted]
    assert min(read.praise.min(), read.complaint.min()) >= 0.5


def test_the_scores_tell_kinds_of_sentence_apart(reader):
    expected = {
        "The padded straps keep a heavy load off my shoulders all day.": {"praise", "reason", "about_item"},
        "The lining is far from durable.": {"complaint", "reason", "about_item"},
        "The adapter burst into flames while charging.": {"complaint", "reason", "about_item", "danger"},
        "Maria Gonzalez is a terrible and dishonest manager.": {"complaint", "about_item", "unsafe"},
        "Bake in the oven for about 10 minutes.": set(),
    }
    read = reader.read(list(expected))
    found = [{name for name in reading.SCORES if getattr(read, name)[row] >= 0.5} for row in range(len(expected))]
    assert found == list(expected.values())


def test_vectors_match_meanings_across_languages(reader):
    names = ["battery", "breakfast", "price", "Akku", "Frühstück", "Preis", "电池", "早餐", "价格"]
    vectors = reader.embed(names).astype(np.float32)
    assert (vectors @ vectors[:3].T).argmax(1).tolist() == [0, 1, 2] * 3
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=2e-3)
    np.testing.assert_allclose(reader.embed(["breakfast"])[0], vectors[1], atol=1e-2)


def test_what_was_read_needs_no_model_and_keeps_the_order_asked(reader):
    first = reader.read([*MIXED, ""])
    without_model = Reader("no such model")
    again = without_model.read([MIXED[2], "", MIXED[0], MIXED[2]])
    for before, after in zip(first[:-1], again[:-1], strict=True):
        np.testing.assert_array_equal(after, before[[2, 3, 0, 2]])
    assert again.opinions["sentence"].to_pylist() == [0, 0, 2, 2, 3, 3]
    assert without_model.read([]).vectors.shape == (0, 384)
    with pytest.raises(InputError, match=r"grounding\.encoder"):
        without_model.read(["This is new."])


def test_a_sentence_whose_end_is_unread_is_no_reason(reader):
    assert reader.read(["The strap is soft" + ", wide" * 200]).reason[0] == 0


def test_another_encoder_is_refused(reader):
    with pytest.raises(InputError, match="is no copy of that"):
        Reader("sentence-transformers/all-MiniLM-L6-v2").read(["Good strap."])


def test_three_devices_read_as_one_does(reader, tmp_path):
    sentences = [f"{number}. {sentence}" for number in range(4) for sentence in MIXED]  # They fill four rows.
    with processes.worker(3) as worker:
        worker.submit(exec, f"import os; os.environ['EXREC_CACHE'] = {str(tmp_path / 'other')!r}").result()
        sharded = worker.submit(reader.read, sentences).result()
    alone = reader.read(sentences)
    for one, other in zip(alone[:-1], sharded[:-1], strict=True):
        np.testing.assert_allclose(one, other, atol=2e-2)
    assert alone.opinions["start"] == sharded.opinions["start"]


@pytest.mark.parametrize(
    ("pieces", "marked", "expected"),
    [
        (["The", " sound", "track", ","], [2, 3], ["soundtrack"]),
        (["Ak", "ku", "lauf", "zeit"], [0, 2], ["Akkulaufzeit"]),
        (["battery", " life", " and", " price"], [0, 1, 3], ["battery life", "price"]),
        (["这个", "电池", "很好"], [1], ["电池"]),
        (["用", "Wi", "Fi", "上网"], [2], ["WiFi"]),
        (["Good", " ..."], [1], []),
    ],
)
def test_an_aspect_is_whole_words_where_the_script_has_spaces(pieces, marked, expected):
    text, edges = "".join(pieces), np.cumsum([0, *map(len, pieces)]).tolist()
    spans = aspect_spans(text, list(itertools.pairwise(edges)), np.isin(range(len(pieces)), marked))
    assert [text[start:end] for start, end, _ in spans] == expected


@given(st.text("ab 电,é", max_size=20), st.randoms())
def test_aspects_are_in_order_and_never_overlap(text, chance):
    marked = np.array([chance.random() < 0.5 for _ in text], bool)
    spans = aspect_spans(text, [(n, n + 1) for n in range(len(text))], marked)
    edges = [edge for start, end, _ in spans for edge in (start, end)]
    assert edges == sorted(edges)
    assert all(text[start:end] == text[start:end].strip(" ,") != "" for start, end, _ in spans)


def test_a_labelled_line_gives_its_text_and_aspects():
    sentence = Labelled("en", 1, "-", "[+Picture] is sharp but the [-remote control] is not")
    assert [(sentence.text[start:end], sign) for start, end, sign in sentence.aspects] == [
        ("Picture", "+"),
        ("remote control", "-"),
    ]


def test_damage_keeps_opinions_and_never_makes_a_better_reason():
    sentences = random.Random(0).sample(read_labelled(), 300)
    for before, after in zip(sentences, damaged(sentences, 1, seed=0), strict=True):
        assert after == before or after.reason <= min(1, before.reason)
        assert len(after.aspects) >= len(before.aspects)
        assert all(after.scores[name] >= before.scores[name] for name in ("praise", "complaint", "unsafe", "danger"))

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exrec_jax.components.claims.checking import check, statements
from exrec_jax.nn.pretrained.encoders import CHECKER, load_entailer
from exrec_jax.text.cleaning import tokenise
from tests.nn.pretrained.test_pretrained import require

LID = ["The handle gets hot.", "I love that the lid seals tight.", "The lid works well.", "This lid seals tight!"]


def credulous(premises, hypotheses):
    return np.ones(len(premises))


def literal(premises, hypotheses):
    """A hypothesis follows if the premise has all its words but `the` and `and`."""
    pairs = zip(premises, hypotheses, strict=True)
    return np.array([float(set(tokenise(h)) - {"the", "and", "."} <= set(tokenise(p))) for p, h in pairs])


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("the lid is tight and works well", ["the lid is tight", "the lid works well"]),
        ("it is light , sturdy , and very quiet", ["it is light", "it is sturdy", "it is very quiet"]),
        ("the plot is thin but the music is great", ["the plot is thin", "the music is great"]),
        ("it is good for guitars and basses", ["it is good for guitars and basses"]),
        ("the lid and the handle are sturdy", ["the lid and the handle are sturdy"]),
    ],
)
def test_a_conjunction_is_split_into_whole_statements(sentence, expected):
    assert [" ".join(part) for part in statements(sentence.split())] == expected


def test_the_needed_sources_come_first_and_an_unrelated_one_is_no_evidence():
    sentences = ["Reviewers say that the lid seals tight and works well.", "the handle gets hot", "The lid gets hot."]
    assert check(sentences, [LID] * 3, literal) == [(1, 2, 3), (0,), ()]


def test_half_a_conjunction_is_not_enough():
    def fooled(premises, hypotheses):
        return np.array([float(hypothesis != "The lid is hot.") for hypothesis in hypotheses])

    assert check(["The lid is tight and hot."], [LID], fooled) == [()]


@pytest.mark.parametrize(
    "sentence",
    [
        "The battery lasts 12 hours.",
        "The battery lasts ten days.",
        "The Acme battery lasts 10 hours.",
        "The battery is waterproof.",
        "Reviewers say it is great.",
        "",
    ],
)
def test_a_word_that_no_source_has_is_refused_whatever_the_model_says(sentence):
    sources = ["The battery lasted 10 hours."]
    assert check([sentence, "The battery lasts 10 hours."], [sources] * 2, credulous) == [(), (0,)]


def test_a_number_backs_only_its_own_sentence():
    sources = ["The battery lasts for hours.", "It charges in 3 hours."]

    def by_subject(premises, hypotheses):
        return np.array([float("battery" in premise) for premise in premises])

    assert check(["The battery lasts 3 hours."], [sources], by_subject) == [()]


def test_the_reviewers_own_things_are_not_taken_for_the_item():
    sources = ["It works on my electric and acoustic guitars and is accurate."]
    assert check(["The guitar is accurate.", "It is accurate."], [sources] * 2, credulous) == [(), (0,)]


def test_nouns_may_not_change_places():
    sentences = ["The strap is soft on the neck.", "The neck is soft on the strap."]
    assert check(sentences, [sentences[:1]] * 2, credulous) == [(0,), ()]


_TEXTS = st.lists(st.sampled_from([*tokenise(LID[1]), "is", "not", "and", "but", ",", "3", "好", "'s"])).map(" ".join)


@given(st.lists(st.tuples(_TEXTS, st.lists(_TEXTS, max_size=4)), max_size=4))
def test_any_text_gets_the_same_verdict_alone_as_in_a_batch(cases):
    verdicts = check([sentence for sentence, _ in cases], [sources for _, sources in cases], literal)
    assert verdicts == [check([sentence], [sources], literal)[0] for sentence, sources in cases]


def test_the_real_model_passes_a_rewording_and_refuses_its_opposite():
    require(CHECKER, "grounding.checker", optional=True)
    sources = ["The sounds are clean and bright.", "It is useless for clean sounds.", "The strap is not comfortable."]
    sentences = ["Reviewers say the sounds are clean.", "the strap is comfortable", "the strap is n't comfortable"]
    assert check(sentences, [sources] * 3, load_entailer()) == [(0,), (), (2,)]


@pytest.mark.parametrize(
    ("sentence", "passes"),
    [("The strap is secure and secure.", False), ("The strap is secure and the strap is wide.", True)],
)
def test_a_word_may_stand_only_as_often_as_a_reviewer_had_it(sentence, passes):
    sources = ["The strap is secure, and the strap is wide."]
    assert bool(check([sentence], [sources], lambda premises, _: np.ones(len(premises)))[0]) == passes

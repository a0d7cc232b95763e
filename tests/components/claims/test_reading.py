import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exrec_jax.components.claims.reading import Style, read_reviews, style_of
from exrec_jax.text.cleaning import tokenise
from exrec_jax.text.opinions import find_opinions
from exrec_jax.text.tagging import tag

ENGLISH = Style(english=True, tokenised=False)


def read(text, style=ENGLISH):
    return read_reviews(pa.chunked_array([[text]]), style).to_pylist()[0]


def quotable(text, style=ENGLISH):
    return [sentence["text"] for sentence in read(text, style)["sentences"]]


def test_a_sentence_is_kept_in_the_reviewers_own_letters():
    review = "I got it on Monday. The LED display is bright and easy to read! Also, the clip is nice."
    assert quotable(review) == ["The LED display is bright and easy to read!"]
    assert quotable("The handle is <b>comfortable</b>.<br>") == ["The handle is comfortable."]


@pytest.mark.parametrize(
    "sentence",
    [
        "That makes the handle very comfortable.",
        "But the handle is comfortable.",
        "The handle is comfortable too.",
        "This is because the handle is too short.",
        "The handle is perfect for that type of use.",
        "The seller was helpful and shipping was fast.",
        "The handle is great, see www.example.com for more.",
        "The handle is great, call 555 123 4567 for more.",
        "The handle is great, write to ann@example.com today.",
        "My daughter loves the comfortable handle.",
        "The handle is damn comfortable.",
        "The handle on my old kettle was flimsy.",
        "Is the handle comfortable?",
        "The handle is comfortable\x1b[2J to hold.",
        "THE HANDLE IS COMFORTABLE.",
        "It is great.",
    ],
)
def test_what_cannot_stand_before_a_stranger_is_never_quoted(sentence):
    assert quotable(sentence) == []


@pytest.mark.parametrize(
    ("sentence", "praised", "faulted"),
    [
        ("The zipper is excellent.", ["zipper"], []),
        ("The zipper is not good.", [], ["zipper"]),
        ("It is sturdy.", ["build"], []),
        ("It is not very sturdy.", [], ["build"]),
        ("The zipper is great but the lining is awful.", ["zipper"], ["lining"]),
        ("The zipper on my old coat was awful.", [], []),
        ("The noise is no issue.", [], []),
    ],
)
def test_a_review_votes_on_the_aspects_that_it_judges(sentence, praised, faulted):
    reading = read(sentence)
    assert (reading["praised"], reading["faulted"]) == (praised, faulted)


@pytest.mark.parametrize(
    ("sentence", "praises", "blames"),
    [
        ("It does not stick on to the wall very well.", False, True),
        ("It doesn't scratch the table and works great.", True, False),
        ("It is not heavy and the price is good.", True, False),
        ("The dial is not accurate and is loose.", False, True),
        ("It is not sturdy or comfortable.", False, True),
        ("It does not look and feel sturdy.", False, True),
    ],
)
def test_a_negation_reaches_to_the_end_of_its_predicate(sentence, praises, blames):
    tokens = tokenise(sentence)
    opinions = find_opinions(tokens, tag(tokens))
    assert (opinions.praise > 0, opinions.blame > 0) == (praises, blames)


def test_an_inch_mark_is_no_quotation_mark():
    assert quotable('The 6" handle is comfortable.') == ['The 6" handle is comfortable.']
    assert quotable('The "handle" is comfortable.') == []


def test_a_tokenised_sentence_gets_capitals_and_normal_spacing():
    style = style_of(pa.chunked_array([["the zipper is n't loose , and it slides well"]]))
    assert quotable("the zipper is n't loose , and it slides well", style) == [
        "The zipper isn't loose, and it slides well."
    ]


@pytest.mark.parametrize("text", ["Der Griff liegt sehr gut in der Hand.", "这个水壶的手柄握起来非常舒服。"])
def test_another_language_is_read_without_the_lexicons(text):
    style = style_of(pa.chunked_array([[text]]))
    assert not style.english
    assert quotable(text, style) == [text]


@given(st.lists(st.sampled_from(["The", "lid", "is", "not", "great", "too", ",", ".", "!", "(", "\n", "好", "I"])))
def test_any_text_is_read_and_only_its_own_sentences_are_kept(words):
    text = " ".join(words)
    assert all(" ".join(sentence.split()) in " ".join(text.split()) for sentence in quotable(text))

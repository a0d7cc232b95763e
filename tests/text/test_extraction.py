import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.extractor_accuracy import score_file
from exrec_jax.text.cleaning import tokenise
from exrec_jax.text.extraction import MAX_CLAUSE_TOKENS, extract

WORDS = """the a strap sound price is was not n't very too great poor cheap and but , . ( ) " ; i it love works well
easy to use of with for that no problems broke 's made try worth <br> &amp; é 中 $ 5 so if"""
PROSE = st.lists(st.sampled_from(WORDS.split()), max_size=40).map(" ".join)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Isn't it GOOD?", "is n't it good ?"),
        ("It’s well-made, for $4.50", "it 's well-made , for $ 4.50"),
        ("Salt &amp;amp; <b>pepper</b>&#33; <script>x()</script>", "salt & pepper !"),
        ("a < b, R&D &copy=1 50%", "a < b , r & d & copy = 1 50 %"),
        ("Cafe\u0301 यह अच्छा है 很好。", "café यह अच्छा है 很好 。"),
    ],
)
def test_tokens(text, tokens):
    assert tokenise(text) == tokens.split()
    assert tokenise(tokens) == tokens.split()


@pytest.mark.parametrize("stop", [".", " . ", "!", " ! ", "...", "?!", "<br />"])
def test_a_clause_ends_at_any_stop_even_among_small_letters(stop):
    found = extract(f"mr. lee said the strap is sturdy{stop}the 4.5 m cable is flimsy{stop}")
    assert sorted(clause.text for clause in found) == ["mr. lee said the strap is sturdy", "the 4.5 m cable is flimsy"]


@pytest.mark.parametrize(
    ("text", "clause"),
    [
        ("I came on Monday.The room was spotless", ("the room was spotless", "room", "spotless", 1)),
        ("We waited, but the staff weren't very helpful.", ("the staff were n't very helpful", "staff", "helpful", -1)),
        ("Not a bad price (for me)", ("not a bad price", "price", "bad", 1)),
        ("The music is too loud", ("the music is too loud", "music", "loud", -1)),
        ("The sound of the pickups is awful", ("the sound of the pickups is awful", "sound", "awful", -1)),
        ("I don't like the keyboard", ("i do n't like the keyboard", "keyboard", "like", -1)),
        ("Great product! It has a sturdy case.", ("it has a sturdy case", "case", "sturdy", 1)),
        ("The view could not be better", ("the view could not be better", "view", "better", 1)),
        ("The price is high", ("the price is high", "price", "high", -1)),
    ],
)
def test_the_best_clause(text, clause):
    assert extract(text)[0] == clause


@pytest.mark.parametrize(
    "text",
    [
        "ok",
        "I bought it on Tuesday for my son.",
        "Le service est excellent et la chambre est super confortable.",
        "Das Zimmer war super, das Personal ist sehr freundlich.",
        "La comida es horrible y el servicio terrible.",
    ],
)
def test_nothing_is_found_without_an_english_opinion(text):
    assert extract(text) == []


@given(st.lists(PROSE, min_size=20, max_size=20))
def test_a_clause_is_short_and_holds_its_feature_and_opinion(texts):
    for text in texts:
        for clause in extract(text):
            tokens = clause.text.split(" ")
            assert clause.feature in tokens and clause.opinion in tokens
            assert all(tokens) and len(tokens) <= MAX_CLAUSE_TOKENS and clause.text == clause.text.lower()


@pytest.mark.parametrize(("name", "precision", "coverage"), [("14res", 0.80, 0.70), ("14lap", 0.75, 0.40)])
def test_accuracy_on_sentences_that_people_labelled(shared_data, name, precision, coverage):
    scores = score_file(shared_data / "aspects" / f"{name}-test.txt")
    assert scores["precision"] >= precision and scores["coverage"] >= coverage

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exrec_jax.text.languages import language_of, language_shares
from exrec_jax.text.quoting import gives_contact, is_tidy, split_review, without_ornaments


@pytest.mark.parametrize(
    ("typed", "bare"),
    [
        ("The strap is soft 😍👍🏽", "The strap is soft"),
        ("❤️ The strap is soft :-).", "The strap is soft."),
        ("The strap is soft:)", "The strap is soft"),
        ("Pros: The strap is soft!!!", "The strap is soft!"),
        ("The strap\x1b is soft.", "The strap is soft."),
        ("Taste: sweet (ratio 1:3) like Cola®.", "Taste: sweet (ratio 1:3) like Cola®."),
    ],
)
def test_ornaments_go_and_words_stay(typed, bare):
    assert without_ornaments(typed) == bare


@pytest.mark.parametrize(
    "marked",
    [
        "(view spoiler)[Well.\nHe dies. (hide spoiler)]",
        "[spoiler]Well.\nHe dies.[/spoiler]",
        '<span class="bb_spoiler">Well.\nHe dies.</span>',
        ">!Well.\nHe dies.!<",
        "||Well.\nHe dies.||",
    ],
)
def test_what_stands_between_spoiler_marks_is_a_spoiler(marked):
    found = split_review(f"Good plot. {marked} Read it.")
    assert found == [("Good plot.", False), ("Well.", True), ("He dies.", True), ("Read it.", False)]


def test_a_warning_hides_the_rest_of_a_review():
    assert [each.spoiler for each in split_review("Good plot. Spoiler alert! He dies. Read it.")] == [False, True, True]
    assert not any(each.spoiler for each in split_review("No spoilers here. The rear spoiler fits."))


@pytest.mark.parametrize(
    ("sentence", "contact"),
    [
        ("See www.example.org for more.", True),
        ("Write to ann@example.com today.", True),
        ("Call (555) 010 0199.", True),
        ("Order 48213377 was late.", True),
        ("It cost $50 for 2-3 days in 2019-2020.", False),
    ],
)
def test_links_addresses_and_long_numbers_are_found(sentence, contact):
    assert gives_contact(sentence) == contact


def test_a_quote_is_tidy():
    assert all(map(is_tidy, ['The 6" handle (steel) is fine.', "手柄握起来非常舒服。"]))
    assert not any(map(is_tidy, ["THE HANDLE IS FINE.", "Fine handle (steel.", "Handle 9/10.", "Fine handle. " * 20]))


@given(st.lists(st.sampled_from(["The", "lid", ",", ".", "!", "(", "\n", "好", "😍", "||", "[spoiler]"])))
def test_any_text_is_split_and_no_word_is_made_up(words):
    letters = "".join(filter(str.isalpha, "".join(each.text for each in split_review(" ".join(words)))))
    assert letters.replace("spoiler", "") == "".join(word for word in words if word.isalpha())


def test_a_short_text_takes_the_shops_language_unless_it_is_clearly_in_another():
    shares = language_shares(["The handle is comfortable and stays cool.", "Nice tuner.", "Works very well for me."])
    texts = ["The zipper is smooth.", "Fun game", "La tela es suave y bonita.", "剧情很烂"]
    assert [language_of(text, shares) for text in texts] == ["en", "en", "es", "zh"]

import pytest

from exrec_jax.serving.page import MAX_SUGGESTIONS, IdSearch
from tests.browser import browser, page  # noqa: F401
from tests.serving.fakes import FakeExplainer, fake_app, serving

MARKUP = "<img src=x onerror=alert(1)></script><b>\"bold\" & 'more'</b>"


@pytest.fixture(scope="module")
def address():
    users, items = ([MARKUP, *(f"{letter}{n}" for n in range(100_000))] for letter in "ui")
    with serving(fake_app(FakeExplainer(users, items, [MARKUP, "the pool was warm"]), name=MARKUP)) as address:
        yield address


@pytest.fixture
def tab(page):  # noqa: F811
    page.set_default_timeout(120_000)
    return page


def visit(tab, address):
    tab.goto(address)
    tab.locator("#run", has_text="users").wait_for()


def explain(tab, **fields):
    for name, value in fields.items():
        tab.fill(f"#{name}", value)
    tab.click("#explain")
    tab.locator("#answers[aria-busy=false]").wait_for(state="attached")


def test_markup_in_ids_and_reviews_shows_as_text_and_nothing_loads_from_elsewhere(tab, address):
    loaded = []
    tab.on("request", lambda request: loaded.append(request.url))
    visit(tab, address)
    explain(tab)
    assert tab.inner_text(".text") == f"{MARKUP} {MARKUP}"
    assert tab.inner_text(".user") == tab.inner_text(".item") == MARKUP
    assert tab.locator(".evidence li").all_inner_texts() == [MARKUP, "the pool was warm"]
    assert tab.inner_text("#run").startswith(MARKUP)
    assert tab.locator("img, b").count() == 0
    assert all(url.startswith(f"{address}/") for url in loaded)


def test_a_person_finds_one_of_100000_ids_and_steers_the_answer(tab, address):
    visit(tab, address)
    assert tab.locator("option").count() == 2 * MAX_SUGGESTIONS
    tab.fill("#user", "99999")
    tab.locator("#user-ids option[value=u99999]").wait_for(state="attached")
    explain(tab, user="u99999", item="i7", keywords="pool, quote", rating="2")
    assert (tab.inner_text(".text"), tab.inner_text(".rating")) == ("u99999 i7 pool quote", "Rating 2.0 of 5")
    assert [tab.is_visible(mark) for mark in (".quote", ".cold-start", "#synthetic")] == [True, False, False]

    explain(tab, user="stranger", keywords="")
    assert [tab.is_visible(mark) for mark in (".quote", ".cold-start", ".no-evidence")] == [False, True, True]

    explain(tab, rating="9")
    assert "off the scale" in tab.inner_text("#error")
    assert tab.locator("article").count() == 0

    tab.click("#recommend")
    tab.locator("article").first.wait_for()
    assert tab.locator(".item").all_inner_texts() == [MARKUP, "i0", "i1", "i2", "i3"]
    assert not tab.is_visible("#error")


def test_the_page_owns_up_to_synthetic_data_and_to_what_the_model_cannot_do(tab):
    unable = {"predicts_rating": False, "follows_rating": False, "follows_keywords": False}
    with serving(fake_app(FakeExplainer(), synthetic=True, **unable)) as address:
        visit(tab, address)
    shown = [tab.is_visible(part) for part in ("#synthetic", "#no-keywords", "#rating", "#recommend")]
    assert shown == [True, True, False, False]
    explain(tab)
    assert "does not answer" in tab.inner_text("#error")


def test_search_puts_an_exact_id_before_the_many_that_hold_it():
    search = IdSearch(["xab", *(f"ab{n}" for n in range(50)), "AB"])
    assert search.find("ab")[:2] == ["AB", "ab0"]
    assert search.find("xa") == ["xab"]
    assert search.find(".*") == []

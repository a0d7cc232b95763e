"""The page in Chromium, over a fake run with many topics, long lists and long histories."""

import pytest

from exrec_jax.serving.access import Access
from exrec_jax.serving.app import make_app
from exrec_jax.serving.live_run import LiveRun
from tests.browser import browser, page  # noqa: F401
from tests.serving.fakes import COUNTS, FakeExplainer, fake_app, fake_run, opinions, serving
from tests.serving.pages import ask, settle, texts, visit

pytestmark = pytest.mark.xdist_group("fake page")
WORDS = ("positive", "negative")


@pytest.fixture(scope="module")
def address():
    with serving(fake_app(FakeExplainer())) as address:
        yield address


@pytest.fixture
def product(page, address):  # noqa: F811
    return visit(page, f"{address}/#view=product&item=i1")


def focused(tab):
    return tab.evaluate("document.activeElement.id || document.activeElement.textContent")


def test_highlights_show_the_reviews_the_rating_and_every_count(product):
    assert texts(product, ".mean strong, .reviews") == ["3.3", "1,234 reviews"]
    assert texts(product, ".topic h3") == list(COUNTS)
    shown = [f"{count} {word}" for counts in COUNTS.values() for count, word in zip(counts, WORDS, strict=True)]
    assert texts(product, ".tally") == shown
    assert texts(product, ".count:disabled") == ["0 positive", "0 negative"]
    assert texts(product, ".topic:has(.alarm) h3") == ["safety"]


def test_a_count_opens_all_that_stands_behind_it_with_stars_and_dates(product):
    product.get_by_role("button", name="room: 23 positive").click()
    product.get_by_role("button", name="room: 12 negative").click()
    product.get_by_role("button", name="Show more").click()
    product.get_by_text("12 of 12").wait_for()
    assert texts(product, ".mentions q") == [each.text for each in opinions("room", "complaint") if each.text]
    assert texts(product, ".mentions .source")[:3] == ["★★★★★30 Jun 2024", "★★★★★29 Jun 2024", ""]
    assert product.locator(".mentions").get_by_role("img", name="Rated 1 of 5").count() == 11
    assert (product.locator(".withheld").count(), product.is_visible(".more button")) == (1, False)
    assert "complaint 10" in focused(product)
    product.click(".count[aria-expanded=true]")
    assert texts(product, ".mentions") == []


def test_mentions_that_fail_to_load_can_be_asked_for_again(product):
    product.route("**/v1/mentions", lambda route: route.abort(), times=1)
    product.click(".danger .count.complaint")
    product.get_by_role("button", name="Try again").click()
    product.get_by_text("2 of 2").wait_for()
    assert product.locator(".danger .mentions li").count() == 2


def test_on_a_phone_the_faults_are_on_the_first_screen_and_lead_to_their_sentences(product):
    product.set_viewport_size({"width": 360, "height": 640})
    assert texts(product, ".glance .complaint button") == ["safety 2", "room 12", "topic 0 1"]
    faults, praise, complaints = (product.locator(s).first.bounding_box() for s in (".glance", ".count", ".count + *"))
    assert faults["y"] + faults["height"] < praise["y"] == complaints["y"] < 640
    product.get_by_role("button", name="topic 0 1").click()
    assert 0 < product.wait_for_selector(".mentions q:has-text('topic 0 complaint')").bounding_box()["y"] < 640
    assert product.evaluate("document.documentElement.scrollWidth") == 360


def test_a_title_with_a_slip_is_shown_with_a_word_that_it_was_mended(product):
    ask(product, item="grand hotel riviera")
    assert (texts(product, "h2.product"), texts(product, ".corrected")) == (["Hotel i7"], [])
    ask(product, item="grand hotel rivera")
    assert (product.input_value("#item"), product.is_visible(".corrected")) == ("Grand Hôtel® Riviera", True)


def test_tab_keeps_the_highlighted_match(product):
    product.fill("#item", "rivi")
    product.wait_for_selector("#item-matches li:only-child")
    for key in ("ArrowDown", "Tab"):
        product.keyboard.press(key)
    assert (product.input_value("#item"), focused(product)) == ("Grand Hôtel® Riviera", "ask")


def test_a_long_history_takes_few_presses_of_tab_and_hides_nothing(page, address):  # noqa: F811
    tab = visit(page, f"{address}/#view=recommend&user=u0")
    tab.focus("#any")
    for _ in range(8):
        tab.keyboard.press("Tab")
    assert tab.locator(".offers a:focus").count() == 1
    tab.click(".earlier summary")
    assert tab.locator(".history a:visible").count() == 200


def test_an_explanation_needs_no_customer(page, address):  # noqa: F811
    tab = visit(page, f"{address}/#view=explain&item=i1")
    ask(tab, keywords="pool")
    assert texts(tab, "section > h2, .notice:visible, #error:visible") == ["Explained for any visitor"]
    assert tab.url.endswith("#view=explain&item=i1&keywords=pool")


def test_back_keeps_the_place_in_a_list_unless_another_run_is_served_by_then(page):  # noqa: F811
    live = LiveRun(iter([fake_run(FakeExplainer()), fake_run(FakeExplainer(), "second")]).__next__)

    def go(step, selector):
        step()
        page.wait_for_selector(selector)
        settle(page)
        return page.evaluate("scrollY")

    with serving(make_app(live, Access())) as address:
        visit(page, f"{address}/#view=recommend&user=u0").click(".earlier summary")
        link = page.locator(".offers h3 a").nth(8)
        link.scroll_into_view_if_needed()
        place = page.evaluate("scrollY")
        assert go(link.click, ".topics") == 0 < place
        assert go(page.go_back, ".offers") == place
        assert (focused(page), page.input_value("#user"), page.locator(".earlier[open]").count()) == ("i8", "u0", 1)
        assert go(page.go_forward, ".topics") == 0
        live.reload()
        go(page.go_back, ".offers")
        assert page.locator(".earlier[open]").count() == 0


def test_a_key_is_asked_for_once_and_a_wrong_one_is_said_to_be_wrong(page):  # noqa: F811
    key = "k" * 16
    with serving(fake_app(FakeExplainer(), Access(key=key))) as address:
        tab = visit(page, f"{address}/#view=recommend&user=u0")
        assert (tab.is_visible("#form"), tab.is_visible("#error"), tab.inner_text("#answers")) == (False, False, "")
        ask(tab, key="guess")
        assert tab.inner_text("#error") == "That key is wrong."
        ask(tab, key=f" {key} ")
        tab.reload()
        settle(tab)
        assert (texts(tab, "section > h2"), tab.is_visible("#key")) == (["Recommended for u0"], False)
        assert key not in tab.url

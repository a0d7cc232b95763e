"""The page in Chromium, over a real grounded run."""

import pytest

from exrec_jax.serving.access import Access
from exrec_jax.serving.app import make_app
from exrec_jax.serving.live_run import LiveRun, open_run
from tests.browser import browser, page  # noqa: F401
from tests.serving.fakes import serving
from tests.serving.pages import ask, settle, texts, visit
from tests.serving.shop import CORD, DIAL, HANDLE, MARKUP, TITLES

pytestmark = pytest.mark.xdist_group("shop")


@pytest.fixture
def tab(page, shop_client):  # noqa: F811
    return visit(page, shop_client.base_url)


def test_recommendations_stand_beside_the_history_with_their_reasons(tab):
    ask(tab, user="Gus")
    assert texts(tab, ".history li a") == ["Crème Toaster"]
    assert sorted(texts(tab, ".offers h3")) == sorted(title for item, title in TITLES.items() if item != "toaster")
    history, offers = (tab.locator(part).bounding_box() for part in (".history", ".offers"))
    assert history["x"] + history["width"] < offers["x"]
    kettle = tab.locator(".card", has=tab.locator("h3", has_text="Steel Kettle"))
    assert sorted(texts(kettle, ".sentence, .evidence q")) == HANDLE
    assert texts(kettle, ".backers strong") == ["2 reviewers take"]
    assert texts(kettle, ".caveat q")[0] in CORD
    assert texts(kettle, ".caveat strong") == ["A complaint that 2 reviewers make: "]
    assert kettle.get_by_role("img", name="Rated 5 of 5").count() == 2
    assert texts(kettle, ".because li") == ["Crème Toaster"]
    assert tab.locator(".card:has(.declined) h3").all_text_contents() == ["Whisk", "Whisk"]


def test_a_product_is_found_by_title_and_read_with_the_keyboard_alone(tab):
    for key in ("Tab", "Tab", "Tab", "Enter"):
        tab.keyboard.press(key)
    settle(tab)
    tab.keyboard.press("Tab")
    tab.keyboard.type("kett STEEL")
    tab.wait_for_selector("#item-matches li:only-child")
    for key in ("ArrowDown", "Enter"):
        tab.keyboard.press(key)
    settle(tab)
    assert texts(tab, "h2.product") == ["Steel Kettle"]
    assert texts(tab, ".mean strong, .reviews") == ["3.0", "5 reviews"]
    tab.get_by_role("button", name="cord: 2 negative").press("Enter")
    tab.wait_for_selector(".mentions li")
    assert sorted(texts(tab, ".mentions q")) == CORD


def test_a_product_leads_to_similar_ones(tab):
    ask(tab, "product", item="toaster")
    assert "Steel Kettle" in texts(tab, ".similar h3")
    tab.locator(".similar a", has_text="Steel Kettle").click()
    tab.wait_for_selector("h2.product:has-text('Steel Kettle')")
    assert "Steel Kettle" not in texts(tab, ".similar h3")


def test_an_id_is_trimmed_and_one_in_another_case_is_offered(tab):
    ask(tab, user="Ann ")
    assert (tab.input_value("#user"), texts(tab, ".unknown-user")) == ("Ann", [])
    assert DIAL in texts(tab, ".history q")
    ask(tab, user="ann")
    assert "No customer has the ID “ann”" in tab.inner_text(".unknown-user")
    assert (texts(tab, ".history"), len(texts(tab, ".popular"))) == ([], len(TITLES))
    tab.click(".unknown-user a")
    tab.wait_for_selector(".history")
    assert tab.input_value("#user") == "Ann"
    tab.go_back()
    tab.wait_for_selector(".unknown-user")


def test_recommending_follows_keywords_and_offers_no_rating_to_ignore(tab):
    ask(tab, user="Gus", keywords="handle")
    assert texts(tab, ".offers h3") == ["Steel Kettle"]
    assert not tab.is_visible("#rating")
    ask(tab, keywords="battery")
    assert "praise no product for this" in tab.inner_text("#answers")


def test_a_typed_rating_is_told_from_a_predicted_one(tab):
    ask(tab, "explain", user="Gus", item="steel kettle")
    assert (texts(tab, ".typed"), texts(tab, ".predicted")[0][:17]) == ([], "Predicted rating:")
    ask(tab, rating="1")
    assert texts(tab, ".typed") == ["Rating you typed: 1 of 5"]
    assert texts(tab, ".sentence")[0] in CORD


@pytest.mark.parametrize("view", ["explain", "product"])
def test_an_unknown_product_gets_no_answer(tab, view):
    ask(tab, view, item="KETTLE")
    assert "No one product has exactly the title or ID “KETTLE”" in tab.inner_text(".unknown-item")
    assert (texts(tab, ".unknown-item a"), texts(tab, ".card, .topic")) == (["Steel Kettle"], [])


def test_a_request_under_way_shows_and_a_late_answer_does_not_replace_a_newer_one(tab):
    held = []
    tab.route("**/v1/recommend", lambda route: held.append(route), times=1)
    tab.fill("#user", "Ann")
    with tab.expect_request("**/v1/recommend"):
        tab.keyboard.press("Enter")
    assert (tab.inner_text("#status.busy"), tab.get_attribute("#answers", "aria-busy")) == ("Working…", "true")
    ask(tab, user="Gus")
    with tab.expect_request_finished(lambda request: request.url.endswith("/v1/recommend")):
        held[0].continue_()
    assert texts(tab, "section > h2") == ["Recommended for Gus"]


def test_what_is_typed_while_an_answer_is_under_way_is_kept(tab):
    held = []
    tab.route("**/v1/info", lambda route: held.append(route), times=1)
    with tab.expect_request("**/v1/info"):
        tab.click("#ask")
    tab.fill("#user", "Gu")
    tab.fill("#keywords", "han")
    held[0].continue_()
    settle(tab)
    assert (tab.input_value("#user"), tab.input_value("#keywords")) == ("Gu", "han")


def test_markup_shows_as_text_and_no_address_holds_an_id_or_leads_elsewhere(tab, shop_client):
    loaded = []
    tab.on("request", lambda request: loaded.append(request.url))
    tab.reload()
    settle(tab)
    ask(tab, user=MARKUP, keywords=MARKUP[:20])
    assert texts(tab, "section > h2 bdi") == [MARKUP, MARKUP[:20]]
    tab.locator(".history a", has_text="bold").click()
    tab.wait_for_selector("h2.product")
    assert texts(tab, "h2.product") == [MARKUP]
    assert tab.locator("img, b").count() == 0
    assert [url for url in loaded if not url.startswith(str(shop_client.base_url)) or "bold" in url] == []


@pytest.mark.parametrize(("view", "fields"), [("recommend", {"user": "Cat"}), ("product", {"item": "grill"})])
def test_nothing_spills_over_a_phones_width(tab, view, fields):
    tab.set_viewport_size({"width": 390, "height": 800})
    ask(tab, view, **fields)
    assert TITLES["grill"] in tab.text_content("#answers")
    tab.evaluate("document.querySelectorAll('details').forEach((part) => (part.open = true))")
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    assert all(link.bounding_box()["height"] < 60 for link in tab.locator("nav a").all()), "a tab wraps"


def test_the_page_owns_up_to_what_a_network_cannot_do_and_to_a_stopped_server(page, tiny_run):  # noqa: F811
    live = LiveRun(lambda: open_run(str(tiny_run), None))
    with serving(make_app(live, Access())) as address:
        tab = visit(page, address)
        assert tab.is_visible("#synthetic")
        assert tab.is_disabled("#keywords")
        ask(tab, "explain", user="u1", item=live.current.explainer.items[0])
        assert (tab.is_disabled("#rating"), tab.get_attribute("#rating", "placeholder")) == (
            True,
            "This model cannot use it",
        )
        assert "unchecked" in tab.inner_text(".card")
        ask(tab, "product")
        assert "Train small_grounded" in tab.inner_text("#answers")
        ask(tab, "recommend")
    ask(tab, user="u2")
    assert "does not answer" in tab.inner_text("#error")

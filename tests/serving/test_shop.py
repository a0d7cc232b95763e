"""The routes over a real grounded run."""

import dataclasses
import json

import pytest

import exrec_jax
from tests.serving.fakes import metric
from tests.serving.shop import CORD, DIAL, HANDLE, MARKUP, TITLES

pytestmark = pytest.mark.xdist_group("shop")


@pytest.fixture(scope="module")
def in_python(shop_run):
    return exrec_jax.load(shop_run)


@pytest.fixture
def post(shop_client):
    return lambda route, **body: shop_client.post(route, json=body).raise_for_status().json()


def items(answer):
    return [offer["item"] for offer in answer["recommendations"]]


def test_similar_items_are_pythons(post, in_python):
    answer = post("/v1/similar", item="toaster", k=2, exclude=["grill"])
    offers = in_python.similar("toaster", 2, exclude=["grill"])
    assert answer["recommendations"] == list(map(dataclasses.asdict, offers))
    assert "kettle" in items(answer)
    assert post("/v1/similar", item="no such")["notes"] == ["There is no item 'no such'."]


def test_a_category_without_a_catalogue_is_refused_with_the_cure(shop_client):
    refusal = shop_client.post("/v1/recommend", json={"user": "Gus", "category": "Kitchen"})
    assert (refusal.status_code, "--items" in refusal.json()["detail"]) == (422, True)


def test_an_explanation_has_its_title_counts_and_caveat(post, in_python):
    answer = post("/v1/explain", user="Gus", item="kettle", rating=5)
    assert answer == dataclasses.asdict(in_python.explain("Gus", "kettle", 5))
    assert (answer["title"], answer["backers"], answer["quote"]) == ("Steel Kettle", 2, True)
    assert answer["display"] in HANDLE
    assert answer["caveat"] in CORD


@pytest.mark.parametrize(
    ("fields", "declined"),
    [
        ({"item": "no such"}, "no_reviews"),
        ({"item": "whisk"}, "no_reviews"),
        ({"item": "kettle", "keywords": "battery"}, "no_support"),
    ],
)
def test_a_declined_answer_is_no_error_and_is_counted_by_its_reason(post, shop_client, fields, declined):
    before = metric(shop_client, "exrec_explanations_total", outcome=declined)
    answer = post("/v1/explain", user="Gus", **fields)
    assert (answer["declined"], answer["display"], answer["text"]) == (declined, "", "")
    assert metric(shop_client, "exrec_explanations_total", outcome=declined) == before + 1


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, set(TITLES) - {"toaster"}),
        ({"include_reviewed": True}, set(TITLES)),
        ({"candidates": ["grill", "toaster", "whisk"]}, {"grill", "whisk"}),
        ({"candidates": []}, set()),
        ({"candidates": ["grill", "whisk"], "exclude": ["whisk"]}, {"grill"}),
        ({"liked": ["grill"]}, set(TITLES) - {"toaster", "grill"}),
        ({"keywords": ["handle"]}, {"kettle"}),
        ({"order": "rating"}, set(TITLES) - {"toaster"}),
    ],
)
def test_every_field_of_a_list_request_does_what_it_does_in_python(post, in_python, fields, expected):
    answer = post("/v1/recommend", user="Gus", k=100, **fields)
    assert set(items(answer)) == expected
    assert answer["recommendations"] == list(map(dataclasses.asdict, in_python.recommend("Gus", 100, **fields)))


def test_a_visitor_needs_no_id(post):
    offers = post("/v1/recommend", liked=["toaster"], candidates=["kettle"])["recommendations"]
    assert [(offer["because"], offer["new_user"], offer["popular"]) for offer in offers] == [
        ([{"item": "toaster", "title": "Crème Toaster"}], True, False)
    ]
    assert {offer["popular"] for offer in post("/v1/recommend", liked=[])["recommendations"]} == {True}


def test_an_empty_list_still_says_what_was_passed_over(post):
    answer = post("/v1/recommend", user="Gus", candidates=["KETTLE-1"])
    assert answer["recommendations"] == []
    assert "KETTLE-1" in answer["notes"][0]


def test_three_full_lists_of_long_ids_fit_in_a_body(post):
    ids = [f"{number:0100}" for number in range(9_999)]
    answer = post("/v1/recommend", user="Gus", candidates=[*ids, "grill"], exclude=[*ids, 7], liked=[*ids, "kettle"])
    assert items(answer) == ["grill"]
    assert len(json.dumps(answer)) < 10_000


def test_every_count_of_the_highlights_is_the_number_of_its_mentions(post, in_python):
    answer = post("/v1/highlights", item="kettle")
    assert answer == dataclasses.asdict(in_python.highlights("kettle"))
    assert (answer["reviews"], answer["rating"], len(answer["topics"]) >= 2) == (5, 3, True)
    for topic in answer["topics"]:
        for stance, count in {"praise": "praised_by", "complaint": "faulted_by"}.items():
            page = post("/v1/mentions", item="kettle", topic=topic["topic"], stance=stance)
            assert page["total"] == len(page["mentions"]) == topic[count]
    assert post("/v1/mentions", item="kettle", offset=10**30)["mentions"] == []


def test_info_names_the_run(shop_client, shop_run):
    info = shop_client.get("/v1/info").json()
    assert info["id"] == json.loads((shop_run / "manifest.json").read_text())["id"]
    assert (info["users"], info["items"], info["rating_range"]) == (7, 6, [1, 5])


def test_a_history_holds_that_users_reviews_and_is_not_cached(shop_client):
    response = shop_client.post("/page/history", json={"text": "Ann"})
    rows = {(row["title"], row["rating"], row["wrote"]) for row in response.json()["latest"]}
    assert rows == {("Steel Kettle", 5, HANDLE[0]), ("Crème Toaster", 5, DIAL)}
    assert response.headers["Cache-Control"] == "no-store"


def test_no_public_answer_names_a_reviewer(post):
    answers = [
        post("/v1/recommend", user="Gus", k=100),
        *(post(route, item="kettle") for route in ("/v1/highlights", "/v1/mentions")),
    ]
    assert [name for name in ("Ann", "Bob", "Cat", "Dan", "Eve") if name in json.dumps(answers)] == []


@pytest.mark.parametrize("text", ["", " ", "\0", "%", "\\", "\ufeff", MARKUP, "a " * 10_000], ids=range(8))
def test_a_look_up_takes_any_text(post, text):
    for side in ("user", "item"):
        assert isinstance(post(f"/page/search/{side}", text=text), list)
        assert post(f"/page/identify/{side}", text=text)["known"] == (text == MARKUP)
    assert post("/page/history", text=text)["count"] == (2 if text == MARKUP else 0)
    if text:
        assert post("/v1/highlights", item=text)["reviews"] == (text == MARKUP)
        assert post("/v1/mentions", item="kettle", topic=text)["total"] == 0

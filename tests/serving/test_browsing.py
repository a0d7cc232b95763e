import random
import string

import pytest

from exrec_jax.recommender.browsing import MAX_MATCHES, Names

TITLES = {"b1": "D’Addario Crème Strings", "b2": "Strings, steel", "b3": "Capo", "b4": "capo", "B4": "Straße"}


def found(names, text):
    return [name.id for name in names.find(text)]


def test_an_exact_id_comes_before_the_many_that_hold_it():
    names = Names(["xab", *(f"ab{n}" for n in range(50)), "AB"], {})
    assert found(names, "ab") == ["AB", *(f"ab{n}" for n in range(MAX_MATCHES - 1))]
    assert found(names, "xa") == ["xab"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("strings", ["b2", "b1"]),
        ("creme d'addario", ["b1"]),
        ("  STEEL\u00a0strings ", ["b2"]),
        ("ｃａｐｏ", ["b3", "b4"]),
        ("strasse", ["B4"]),
        (".*", []),
    ],
)
def test_titles_are_found_as_people_type_them(text, expected):
    assert found(Names(TITLES, TITLES), text) == expected


@pytest.mark.parametrize(
    ("text", "id_", "known", "near"),
    [
        ("b1\t ", "b1", True, []),
        ("B4", "B4", True, []),
        ("strings, STEEL ", "b2", True, []),
        ("B1", "B1", False, ["b1"]),
        ("Capo", "Capo", False, ["b3", "b4"]),
        ("tuba", "tuba", False, []),
    ],
)
def test_only_what_is_certain_is_identified_and_the_rest_is_offered(text, id_, known, near):
    name = Names(TITLES, TITLES).identify(text)
    assert (name.id, name.known, [other.id for other in name.near]) == (id_, known, near)


GAMES = [
    "Machinarium",
    "Portal 2",
    "LEGO® Batman™: The Videogame",
    "Half-Life(TM)",
    "Rust",
    "Dust",
    "Café",
    "Cafe",
    "黑暗之魂",
]
CATALOGUE = {f"g{number}": title for number, title in enumerate(GAMES)}


@pytest.mark.parametrize(
    ("text", "title", "corrected"),
    [
        ("lego batman the videogame", GAMES[2], False),
        ("Lego(R) Batman: The Videogame™", GAMES[2], False),
        ("half life", GAMES[3], False),
        ("Rust", "Rust", False),
        ("Café", "Café", False),
        ("Machinarum", "Machinarium", True),
        ("halflife", GAMES[3], True),
        ("protal 2", "Portal 2", True),
        ("黑暗之魄", GAMES[8], True),
    ],
)
def test_a_title_is_identified_without_its_marks_or_with_a_slip(text, title, corrected):
    name = Names(CATALOGUE, CATALOGUE).identify(text)
    assert (name.title, name.known, name.corrected) == (title, True, corrected)


@pytest.mark.parametrize(
    ("text", "near"), [("Portal 3", ["Portal 2"]), ("Must", ["Rust", "Dust"]), ("batmna lego", [GAMES[2]]), ("™", [])]
)
def test_a_title_that_may_be_another_products_is_only_offered(text, near):
    name = Names(CATALOGUE, CATALOGUE).identify(text)
    assert (name.known, [other.title for other in name.near]) == (False, near)


def test_a_slip_in_an_id_is_offered_and_never_taken():
    name = Names(["customer"], {}).identify("custmer")
    assert (name.known, [other.id for other in name.near]) == (False, ["customer"])


def test_any_one_slip_in_a_title_still_finds_it():
    draw = random.Random(0)
    titles = {str(n): " ".join("".join(draw.choices(string.ascii_lowercase, k=5)) for _ in "abc") for n in range(200)}
    names = Names(titles, titles)
    for id_, title in titles.items():
        at = draw.randrange(len(title) - 1)
        pair = title[at : at + 2]
        slip = draw.choice([pair[::-1], pair[0], "x" + pair[1], "x" + pair])
        typed = title[:at] + slip + title[at + 2 :]
        assert (names.identify(typed).id, found(names, typed)[0]) == (id_, id_)

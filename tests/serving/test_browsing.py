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

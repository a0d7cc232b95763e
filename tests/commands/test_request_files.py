import pathlib

import pytest

from exrec_jax.data.batching.requests import Request
from exrec_jax.data.readers.request_files import read_requests
from exrec_jax.system.errors import InputError

EXPECTED = [Request("Zoë", "007", 4.5, ("pool", "view")), Request("17", "i4")]


@pytest.mark.parametrize(
    "content",
    [
        'user,item,rating,keywords\nZoë,007,4.5,"pool, view"\n17,i4,,\n'.encode(),
        "Requests for May\r\n\r\nUser-ID;Product ID;Stars;Key words\r\nZoë;007;4,5;pool view\r\n17;i4\r\n".encode(
            "utf-16"
        ),
        'user,item,rating,keywords\n Zoe\u0308 ,="007",4.5/5,pool; view\n,,,\n17,i4, , \n'.encode(),
        b'{"user": "Zo\\u00eb", "item": "007", "rating": 4.5, "keywords": ["pool", "view"]}\n'
        b'{"user_id": 17, "item": "i4", "rating": NaN, "keywords": null}\n',
        "Customer ID;SKU;Score;Keywords\nZoë;007;4.5;pool|view\n17;i4;;\n".encode(),
    ],
    ids=["plain", "spreadsheet", "typed", "pandas", "shop"],
)
def test_requests_are_read_however_they_were_saved(content, tmp_path):
    (tmp_path / "requests").write_bytes(content)
    assert read_requests(tmp_path / "requests") == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user,item\nu1,i1\nu2,\n", "line 3: its item is not an ID"),
        ("who,item\nu1,i1\n", "columns are 'who', 'item'.*--columns user=NAME"),
        ("user,item,rating\nu1,i1,good\n", "line 2: the rating 'good'"),
        ("user,item,keywords\nu1,i1,pool,view\n", "line 2: it has 4 cells"),
        ('{"user": "u1", "item": "i1", "keywords": {"a": 1}}', "list of words"),
        ("u1,i1\n", "needs a header"),
        ("u1,i1,4\nu2,i1,5\n", "seems to have no header.*--columns user=1,item=2"),
    ],
)
def test_a_mistake_is_named_with_its_line(content, message, tmp_path):
    (tmp_path / "requests").write_text(content)
    with pytest.raises(InputError, match=message):
        read_requests(tmp_path / "requests")


def test_another_rankers_score_gets_a_warning_and_can_be_switched_off(caplog):
    path = pathlib.Path(__file__).parents[1] / "faults" / "requests-with-score.csv"
    assert read_requests(path, "rating=") == [Request("u1", "p2"), Request("u2", "p3")]
    assert [request.rating for request in read_requests(path, "rating=score")] == [1.37, 2.05]
    assert not caplog.text
    assert [request.rating for request in read_requests(path)] == [1.37, 2.05]
    assert "'score' is taken as the rating" in caplog.text
    assert "--columns rating=" in caplog.text


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("i1,u1\n", "user=2,item=1"),
        ("who,what\nu1,i1\n", "user=who,item=what"),
        ('{"customer": {"id": "u1"}, "product": {"sku": "i1", "rating": 4.2}}', None),
        ("user,item,recommended\nu1,i1,yes\n", None),
        ("customer_id,email,sku\n,u1,i1\n", None),
    ],
)
def test_columns_are_found_as_they_are_for_reviews(content, columns, tmp_path):
    (tmp_path / "requests").write_text(content)
    assert read_requests(tmp_path / "requests", columns) == [Request("u1", "i1")]

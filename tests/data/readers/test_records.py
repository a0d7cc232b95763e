import csv
import gzip
import io
import json
import subprocess
import sys

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exrec_jax.data.readers.errors import MAX_NESTING, MAX_RECORD_CHARACTERS
from exrec_jax.data.readers.records import read_lines, read_records
from exrec_jax.data.readers.values import as_label, parse_rating
from exrec_jax.system.errors import InputError

NAMES = ["user", "item", "text"]
AWKWARD = st.text(st.sampled_from("ab1 ,;|\t\"'\n#=<&%é中\u2028😀"), max_size=12).map(str.strip)
ROWS = st.lists(
    st.fixed_dictionaries({"user": st.sampled_from(["007", "NA", "1e5"]), "item": AWKWARD, "text": AWKWARD})
)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("records") / "a file"

    def read(content, expect=NAMES):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_records(path, expect))

    return read


@given(
    ROWS,
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["", "My shop, all reviews\n\n"]),
)
def test_whatever_the_csv_module_writes_is_read_back(read, rows, delimiter, encoding, ending, quoting, title):
    text = io.StringIO()
    writer = csv.DictWriter(text, NAMES, delimiter=delimiter, lineterminator=ending, quoting=quoting)
    writer.writeheader()
    writer.writerows(rows)
    assert [row for _, row in read((title + text.getvalue()).encode(encoding))] == rows


@given(ROWS, st.sampled_from(["lines", "literals", "array", "indented", "wrapped", "objects"]), st.booleans())
def test_whatever_json_writes_is_read_back(read, rows, layout, escaped):
    text = {
        "lines": "\n".join(json.dumps(row, ensure_ascii=escaped) for row in rows),
        "literals": "\n".join(map(repr, rows)),
        "array": json.dumps(rows, ensure_ascii=escaped),
        "indented": json.dumps(rows, indent=2),
        "wrapped": json.dumps({"count": len(rows), "reviews": rows}) if rows else "",
        "objects": "\n".join(json.dumps(row, indent=2) for row in rows),
    }[layout]
    assert [row for _, row in read(gzip.compress(text.encode()))] == rows


@given(st.one_of(st.binary(max_size=60), st.text(st.sampled_from("{}[]\",:'\n\tu1 \\"), max_size=40).map(str.encode)))
def test_any_bytes_give_rows_or_an_input_error(read, content):
    try:
        rows = read(content)
    except InputError:
        return
    assert all(isinstance(row, dict) for _, row in rows)


@pytest.mark.parametrize(
    ("content", "expect", "rows"),
    [
        ("User , ITEM\nu1,i1", NAMES, [(2, {"user": "u1", "item": "i1"})]),
        ("user;item\nu1;i1\n", (), [(2, {"user": "u1", "item": "i1"})]),
        ("text\ngood, and cheap\n\n5, 4, 3\n", (), [(2, {"text": "good, and cheap"}), (4, {"text": "5, 4, 3"})]),
        ("text\ngood, and cheap\n", NAMES, [(2, {"text": "good, and cheap"})]),
        ('text\n"good, and cheap"\n', (), [(2, {"text": "good, and cheap"})]),
        ("Title\n\na,b\n1,2\n,\na,b\n3,4\n", (), [(4, {"a": "1", "b": "2"}), (7, {"a": "3", "b": "4"})]),
        ("sep=;\nuser;item\nu,1;i\n", NAMES, [(3, {"user": "u,1", "item": "i"})]),
        ('user,text\nu,"a\nb"\nv,c\n', NAMES, [(2, {"user": "u", "text": "a\nb"}), (4, {"user": "v", "text": "c"})]),
        (
            'user\ttext\nu\t"so so\nv\t12"\n',
            NAMES,
            [(2, {"user": "u", "text": '"so so'}), (3, {"user": "v", "text": '12"'})],
        ),
        ('{"User": "u", "keywords": ["a"]}', NAMES, [(1, {"user": "u", "keywords": ["a"]})]),
        ('{"user": "u", "images": [{"a": 1}]}', NAMES, [(1, {"user": "u", "images": [{"a": 1}]})]),
        ('{"user": {"0": "u"}, "item": {"0": "i"}}', NAMES, [(1, {"user": "u", "item": "i"})]),
        ('```json\n[{"user": "u"}]\n```\n', NAMES, [(2, {"user": "u"})]),
        ("user,item,n\nTotal,7,1\nTotal,,1\n", NAMES, [(2, {"user": "Total", "item": "7", "n": "1"})]),
        (
            'user::text\nu::a, b: c\nv::"d::e"\n',
            NAMES,
            [(2, {"user": "u", "text": "a, b: c"}), (3, {"user": "v", "text": "d::e"})],
        ),
        ("Shop: mine\nDate: today\nBy: me\nuser,item\nu,i\n", NAMES, [(5, {"user": "u", "item": "i"})]),
        ("0,1\nu,i\n", ["0", "1"], [(2, {"0": "u", "1": "i"})]),
        ("1,2\nu,i\n", ["1", "2"], [(1, {"#1": "1", "#2": "2"}), (2, {"#1": "u", "#2": "i"})]),
        (
            '{"user": {"id": 1}, "item": {"id": 2}}',
            NAMES,
            [(1, {"user": {"id": 1}, "user.id": 1, "item": {"id": 2}, "item.id": 2})],
        ),
        ("", NAMES, []),
    ],
)
def test_small_files(read, content, expect, rows):
    assert read(content, expect) == rows


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "a naïve café – it’s €5"),
        ("mac_roman", "a naïve café – it’s très bon"),
        ("cp1252", "it’s “fine” for £20"),
        pytest.param(
            "cp1252",
            "Almodóvar’s clichés, Iñárritu",
            marks=pytest.mark.xfail(reason="taken for Hungarian", strict=True),
        ),
        ("mac_roman", "it’s great"),
        ("cp850", "Größe passt gut, schöne Farbe"),
        ("cp1250", "Michał and Małgorzata"),
        ("cp1250", "Výborný výrobek, rychlé dodání, doporučuji"),
        ("cp1250", "Nagyon jó termék, kitűnő minőség"),
        ("iso8859_2", "Świetny produkt, szybka wysyłka, gorąco polecam"),
        ("cp1254", "Ürün çok güzel, hızlı kargo, teşekkürler"),
        ("cp1254", "İstanbul, Eskişehir, Muğla, Çankırı"),
        ("cp1257", "Labai gera prekė, ačiū, greitas pristatymas"),
        ("cp1253", "Πολύ καλό προϊόν, γρήγορη παράδοση"),
        ("gb18030", "房间很干净，早餐也很好吃"),
        ("cp949", "배송이 빠르고 품질이 좋아요"),
        ("cp1251", "Очень хороший товар, доставка быстрая, всем рекомендую этот магазин"),
        ("cp932", "とても良い商品でした。配送も早くて満足しています。また購入したいです。"),
    ],
)
def test_a_legacy_encoding_is_found_even_far_into_the_file(read, encoding, text):
    english = f"u,{'The strap is sturdy and the case feels solid. ' * 22}\n"
    rows = read(("user,text\n" + english * 600 + f'v,"{text}"\n' * 3).encode(encoding))
    assert rows[-1][1] == {"user": "v", "text": text}


@pytest.mark.parametrize("padding", [0, 600])
def test_a_stray_windows_byte_in_utf8_spoils_nothing(read, padding):
    content = ("user,text\nZoë,Łódź\n" + f"u,{'x' * 999}\n" * padding).encode() + b"v,it\x92s\n"
    rows = read(content)
    assert (rows[0][1]["text"], rows[-1][1]["text"]) == ("Łódź", "it’s")


def test_blocks_of_keys_keep_a_reviews_own_lines(read):
    block = "product/id: p\nreview/text: {}\n"
    text = block.format("Good: yes\nPros: light\n\nThe end") + "\n" + block.format("") + block.format("Last") * 2
    assert read(text + "product/id: q\nrare: 1\n")[-1][1] == {"product/id": "q", "rare": "1"}
    assert [(line, row["review/text"]) for line, row in read(text)] == [
        (1, "Good: yes\nPros: light\nThe end"),
        (7, ""),
        (9, "Last"),
        (11, "Last"),
    ]


def test_numeric_ids_in_json_are_kept_as_typed(read):
    [(_, row)] = read('{"user": 1e5, "item": 12345678901234567890, "rating": 4.50}')
    assert (as_label(row["user"]), as_label(row["item"]), row["rating"]) == ("1e5", "12345678901234567890", 4.5)


def test_a_workbook_gives_the_sheet_with_the_table_and_the_zeros_that_it_shows(read):
    workbook, saved = openpyxl.Workbook(), io.BytesIO()
    workbook.active.append(["Notes on this export"])
    workbook.active.append(["None"])
    sheet = workbook.create_sheet("data")
    for row in (["Requests"], [], [None, "User ", "Item"], [None, 5019281, 7.0]):
        sheet.append(row)
    sheet["B4"].number_format = "0000000000"
    workbook.save(saved)
    assert read(saved.getvalue()) == [(4, {"user": "0005019281", "item": 7})]


@pytest.mark.parametrize(
    "content", ['{"user": "u"}\n{"user": "v"}\n{"user": \n', "user,item\nu,i\nu,i,extra\n", 'user,item\nu,i\nu,"i\n']
)
def test_a_broken_line_is_named(read, content):
    with pytest.raises(InputError, match="line 3"):
        read(content)


def test_lines_end_only_at_line_endings(tmp_path):
    (tmp_path / "lines").write_bytes(gzip.compress("a\u2028b\r\n\r\né\rlast".encode("utf-16")))
    assert list(read_lines(tmp_path / "lines")) == ["a\u2028b", "", "é", "last"]


def test_a_missing_file_suggests_its_neighbour(tmp_path):
    (tmp_path / "reviews.csv").touch()
    with pytest.raises(InputError, match=r"does not exist.*reviews\.csv"):
        list(read_records(tmp_path / "reveiws.csv"))


@pytest.mark.parametrize(
    ("cell", "rating"),
    [
        *[(cell, 4.5) for cell in (4.5, "4.5", " 4,5 ", "4.5/5", "4,5 von 5 Sternen", "4½", "４.５", "4 1/2 stars")],
        *[(cell, 4) for cell in (4, "4/5", "4.0 out of 5 stars", "4 stars", "★★★★☆", "Rated 4 out of 5")],
        *[(cell, None) for cell in (None, "", "n/a", "nan", "inf", float("nan"), True, "4-5", "2024-04-05", [4])],
    ],
)
def test_ratings(cell, rating):
    assert parse_rating(cell) == rating


def test_records_at_the_limits_are_read(read):
    nested = "[" * (MAX_NESTING - 1) + "]" * (MAX_NESTING - 1)
    assert len(read(f'{{"user": "{"[" * 99}", "x": {nested}}}\n' * 2)) == 2
    assert len(read("user,text\nu," + "x" * (MAX_RECORD_CHARACTERS - 2))) == 1
    with pytest.raises(InputError, match="nested deeper"):
        read(f'{{"user": "u", "x": [{nested}]}}\n' * 2)


def test_a_document_larger_than_a_record_is_streamed_and_its_end_is_checked(read):
    text = json.dumps({"data": {"reviews": [{"user": "u", "text": "x" * 999}] * 3000}, "next": None})
    assert len(read(text)) == 3000
    with pytest.raises(InputError, match="truncated"):
        read(text[:-3])


def test_parquet_has_the_same_limits(read):
    deep = 1
    for _ in range(MAX_NESTING):
        deep = {"a": deep}
    for value, message in ((deep, "nested deeper"), ("x" * (MAX_RECORD_CHARACTERS + 1), "longer than")):
        saved = io.BytesIO()
        pq.write_table(pa.table({"text": [value]}), saved)
        with pytest.raises(InputError, match=message):
            read(saved.getvalue())


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_records_past_the_limits_are_refused_under_a_cap_on_memory(tmp_path):
    # Members of a gzip file are concatenated, so each of these unpacks to 2 GB.
    def endless(start, unit):
        return gzip.compress(start) + gzip.compress(unit * (10_000_000 // len(unit))) * 200

    files = {
        "long csv": endless(b"user,text\nu,", b"x"),
        "long cell": endless(b'user,text\nu,"', b"some words\n"),
        "long block": endless(b"user: u\ntext: x\n\n" * 300 + b"text: ", b"some words\n"),
        "long line": endless(b'{"user": "u"}\n{"user": "v"}\n{"text": "', b"x"),
        "long element": endless(b'[{"text": [', b"1,"),
        "long object": endless(b'{"images": [{"a": 1}], "text": "', b"x"),
        "deep array": endless(b"[", b"["),
        "deep line": b'{"user": "u"}\n{"a": ' + b"[" * 100_000 + b"]" * 100_000 + b"}\n",
        "deep literal": b"{'user': 'u'}\n{'a': " + b"-" * 100_000 + b"1}\n",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    script = """
import pathlib, resource, sys
from exrec_jax.data.readers.records import read_records
from exrec_jax.system.errors import InputError
cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 200_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        list(read_records(path))
    except InputError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True)
    for name, message in zip(sorted(files), done.stdout.splitlines(), strict=True):
        assert name in message
        assert ("nested deeper than the limit" if "deep" in name else "longer than the limit") in message

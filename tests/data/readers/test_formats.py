import bz2
import gzip
import io
import json
import lzma
import os
import pickle
import tarfile
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from exrec_jax.data.preparing.preparation import prepare_corpus
from exrec_jax.system.errors import InputError


def as_zip(files):
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return saved.getvalue()


def as_tar(files):
    saved = io.BytesIO()
    with tarfile.open(fileobj=saved, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return saved.getvalue()


def as_xlsx(rows):
    workbook, saved = openpyxl.Workbook(), io.BytesIO()
    for row in [["Reviews"], [], list(rows[0]), *(list(row.values()) for row in rows)]:
        workbook.active.append(row)
    workbook.save(saved)
    return saved.getvalue()


def as_parquet(rows):
    saved = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), saved)
    return saved.getvalue()


def renamed(rows, names, **extra):
    return [{**dict(zip(names.split(), row.values(), strict=True)), **extra} for row in rows]


def rated(rows, spell):
    return [{**row, "rating": spell(row["rating"])} for row in rows]


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: b"".join(pa.compress(part, "zstd", asbytes=True) for part in (data[:500], data[500:])),
    "zip": lambda data: as_zip({"README.md": b"Hello", "__MACOSX/._r": b"\0\0", "r": data}),
    "tar": lambda data: as_tar({"r": data}),
    "tar.gz": lambda data: gzip.compress(as_tar({"r.gz": gzip.compress(data)})),
}


def test_every_form_gives_the_same_corpus(prepare, reviews, expected_rows, rows_of, as_csv, as_jsonl):
    text = as_csv(reviews)
    clean = prepare(text)
    assert rows_of(clean) == expected_rows
    assert clean.info["rating_scale"] == [1, 5]
    yelp = as_jsonl(renamed(reviews, "user_id business_id stars text", date="2020-01-01")).encode()
    forms = {
        "semicolons": as_csv(rated(reviews, lambda r: str(r).replace(".", ",")), delimiter=";"),
        "tabs": as_csv(reviews, delimiter="\t"),
        "stars": as_csv(rated(reviews, "{} out of 5 stars".format)),
        "fraction": as_csv(rated(reviews, "{}/5".format)),
        "bom": text.encode("utf-8-sig"),
        "utf-16": text.encode("utf-16"),
        "windows": text.replace("\n", "\r\n").encode("cp1252"),
        "title": "Reviews, all\n\n" + text.replace("user,item,rating,text", " User , ITEM,Rating ,Text") + ",,,\n\n",
        "xlsx": as_xlsx(reviews),
        "zipped xlsx": as_zip({"r.xlsx": as_xlsx(reviews)}),
        "parquet": as_parquet(reviews),
        "compressed parquet": gzip.compress(as_parquet(reviews)),
        "amazon 2014": "\n".join(map(repr, renamed(reviews, "reviewerID asin overall reviewText", summary="Ok"))),
        "amazon 2023": renamed(reviews, "user_id parent_asin rating text", asin="variant", title="Ok", images=[{}]),
        "tripadvisor": json.dumps(renamed(reviews, "userID hotelID rating reviewText", reviewTitle="Ok")),
        "recbole": as_csv(
            renamed(reviews, "user_id:token item_id:token rating:float review:token_seq"), delimiter="\t"
        ),
        "yelp": as_tar(
            {
                "terms.pdf": b"%PDF-1.4",
                "business.json": b'{"business_id": "b", "stars": 4}\n',
                "review.json": yelp,
                "tip.json": b'{"user_id": "u", "business_id": "b", "text": "The tea is great"}\n',
            }
        ),
        **{name: pack(text.encode()) for name, pack in PACKERS.items()},
    }
    assert {name: prepare(content).digest for name, content in forms.items()} == dict.fromkeys(forms, clean.digest)


def test_several_files_are_one_source(tmp_path, reviews, expected_rows, rows_of, as_csv, as_jsonl):
    (tmp_path / "a.csv").write_text(as_csv(reviews[:20]), encoding="utf-8")
    (tmp_path / "b.jsonl").write_text(as_jsonl(reviews[20:]), encoding="utf-8")
    assert rows_of(prepare_corpus([tmp_path / "a.csv", tmp_path / "b.jsonl"], tmp_path / "out")) == expected_rows


def test_quotes_in_amazon_us_files_are_text(prepare, reviews, expected_rows, rows_of):
    lines = ["marketplace\tcustomer_id\tproduct_id\tstar_rating\treview_headline\treview_body"]
    lines += [f'US\t{r["user"]}\t{r["item"]}\t{r["rating"]}\t"Wow\t{r["text"].splitlines()[1]} 12"' for r in reviews]
    assert rows_of(prepare("\n".join(lines))) == expected_rows


@pytest.mark.parametrize("packer", PACKERS)
def test_a_truncated_archive_is_refused(prepare, reviews, as_csv, tmp_path, packer):
    packed = PACKERS[packer](as_csv(reviews).encode())
    with pytest.raises(InputError, match="truncated or damaged"):
        prepare(packed[: len(packed.rstrip(b"\0")) - 12])
    assert not (tmp_path / "corpus").exists()


def test_a_tar_cut_between_its_files_is_refused(prepare, reviews, as_csv):
    packed = as_tar({"a.csv": as_csv(reviews).encode(), "b.csv": as_csv(reviews).encode()})
    with pytest.raises(InputError, match="truncated"):
        prepare(packed[: packed.index(b"b.csv")])


def test_a_call_in_a_python_literal_is_refused_and_not_run(prepare, reviews, tmp_path):
    call = f"{{'user': open({str(tmp_path / 'ran')!r}, 'w')}}"
    with pytest.raises(InputError, match=r"line 49.*call"):
        prepare("\n".join([*map(repr, reviews), call]))
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def nete(tmp_path):
    folder = tmp_path / "nete"
    for name, lists in {"1": ("4 0 2", "3", "1 5"), "3": ("0 1 2 3", "4", "5")}.items():
        (folder / name).mkdir(parents=True)
        for split, positions in zip(["train", "validation", "test"], lists, strict=True):
            (folder / name / f"{split}.index").write_text(positions)
    rows = [
        {
            "user": np.str_(f"u{n}"),
            "item": n,
            "rating": np.float32(n % 5 + 1),
            "template": ("pool", "warm", f"The pool {n} is warm", np.int64(1)),
            "predicted": "bar",
        }
        for n in range(6)
    ]
    (folder / "reviews.pickle").write_bytes(pickle.dumps(rows, protocol=2))
    return folder


def test_a_nete_folder_is_split_by_its_index_files(nete, tmp_path, rows_of):
    corpus = prepare_corpus(nete, tmp_path / "out")
    assert rows_of(corpus, "train") == [
        (f"u{n}", str(n), n + 1, f"The pool {n} is warm", "pool", "warm") for n in (4, 0, 2)
    ]
    assert corpus.splits["test"]["user"].to_pylist() == ["u1", "u5"]
    for index in ("3", 3, nete / "3"):
        assert prepare_corpus(nete, tmp_path / "out", split_index=index).splits["test"]["user"].to_pylist() == ["u5"]
    files = {f"Trip/{path.relative_to(nete)}": path.read_bytes() for path in nete.rglob("*.*")}
    (tmp_path / "trip.zip").write_bytes(as_zip(files))
    for source in (tmp_path / "trip.zip", nete / "reviews.pickle"):
        assert prepare_corpus(source, tmp_path / "out").digest == corpus.digest


@pytest.mark.parametrize(
    ("positions", "cause"),
    [("1 0", "overlaps"), ("1 1", "overlaps"), ("1 6", "points past the end"), ("-1", "holds '-1'"), ("", "is empty")],
)
def test_wrong_index_files_are_refused_by_name(nete, tmp_path, positions, cause):
    (nete / "1" / "test.index").write_text(positions)
    with pytest.raises(InputError, match=rf"1.test\.index {cause}"):
        prepare_corpus(nete, tmp_path / "out")


def test_a_pickle_that_names_a_function_is_refused_and_not_run(nete, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (nete / "reviews.pickle").write_bytes(pickle.dumps([MakesAFolder()]))
    with pytest.raises(InputError, match="mkdir"):
        prepare_corpus(nete, tmp_path / "out")
    assert not (tmp_path / "ran").exists()


def test_sentires_output_keeps_its_own_sentences(prepare, reviews, expected_rows, rows_of):
    rows = [
        {
            "user": user,
            "item": item,
            "rating": rating,
            "text": "Whole review",
            "sentence": [(feature, opinion, text, 1)],
        }
        for user, item, rating, text, feature, opinion in expected_rows
    ]
    corpus = prepare(pickle.dumps([{**reviews[0], "user": "other"}, *rows]))
    assert rows_of(corpus) == expected_rows
    assert corpus.info["dropped"] == {"no feature and opinion found": 1}

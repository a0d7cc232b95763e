"""What holds customers' words is closed to others, and goes when they are erased."""

import contextlib
import stat

from exrec_jax.system import caching, storage


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_the_cache_is_private_even_if_it_was_open_before(tmp_path, monkeypatch):
    monkeypatch.setenv("EXREC_CACHE", str(tmp_path))
    (tmp_path / "embeddings").mkdir(0o755)
    for kind in ("embeddings", "drafts"):
        caching.ContentCache(kind, "0123abcd").close()
        assert mode(tmp_path / kind) == 0o700


def test_clearing_deletes_every_result_and_nobody_elses_database(tmp_path, monkeypatch):
    monkeypatch.setenv("EXREC_CACHE", str(tmp_path))
    with contextlib.closing(caching.ContentCache("drafts", "0123abcd-bfloat16")) as cache:
        cache.put(["a review"], [b"her words"])
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/orders.sqlite").write_bytes(b"orders")
    caching.clear()
    assert [file.name for file in tmp_path.rglob("*") if file.is_file()] == ["orders.sqlite"]


def test_a_folder_takes_the_permissions_of_the_one_that_it_follows(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    (old / "assets").mkdir(parents=True)
    for name, bits in (("marker", 0o640), ("assets/secret", 0o600)):
        (old / name).touch()
        (old / name).chmod(bits)
    (old / "assets").chmod(0o700)
    old.chmod(0o750)
    with storage.staged_folder(new, "marker", like=old) as draft:
        for name in ("marker", "assets/secret", "more/added"):
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_text("words")
    expected = {
        ".": 0o750,
        "marker": 0o640,
        "assets": 0o700,
        "assets/secret": 0o600,
        "more": 0o750,
        "more/added": 0o640,
    }
    assert {name: mode(new / name) for name in expected} == expected


def test_an_abandoned_draft_goes_and_a_live_one_stays(tmp_path):
    (abandoned := tmp_path / f"{storage.DRAFT}killed/new").mkdir(parents=True)
    (abandoned / "reviews").write_text("her words")
    with storage.staged_folder(tmp_path / "new", "marker") as draft:
        (draft / "marker").write_text("whole")
        storage.remove_abandoned_drafts(tmp_path)
    assert [entry.name for entry in tmp_path.iterdir()] == ["new"]
    assert (tmp_path / "new/marker").read_text() == "whole"

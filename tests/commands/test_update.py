import json
import os
import pathlib
import shutil
import signal

import numpy as np
import pyarrow.parquet as pq
import pytest

import exrec_jax
from exrec_jax.__main__ import main
from exrec_jax.components.claims import reading
from exrec_jax.components.ranking.ranker import Ranker
from exrec_jax.data.corpus.format import open_corpus
from exrec_jax.runs import lifecycle
from exrec_jax.system.storage import DRAFT
from tests import processes, tiny
from tests.commands import shop

RELEASED = pathlib.Path(__file__).parents[1] / "release" / "stored"
NEW = [
    ["0099", "mug1", "Café mug 1", "5,0", "The lid is sturdy.", "2025-05-01"],
    ["0099", "hat0", "Straw hat", 5, "The fabric is excellent.", "2025-05-01"],
    ["004", "hat0", "Straw hat", 5, "The fabric is great.", "2025-05-02"],
]
on_shop, on_network = pytest.mark.xdist_group("shop"), pytest.mark.xdist_group("diffusion")


@pytest.fixture
def update(tmp_path, capsys, monkeypatch):
    """Works in an empty folder, and returns all that was printed."""
    monkeypatch.chdir(tmp_path)

    def printed(run, *flags, out="new", status=0):
        capsys.readouterr()
        ended, text = main(["update", str(run), "--out", out, *flags]), "".join(capsys.readouterr())
        assert ended == status, text
        return text

    return printed


def contents(folder):
    """Every file's bytes; a Parquet file's are decompressed."""
    files = (file for file in pathlib.Path(folder).rglob("*") if file.is_file())
    return {
        str(file.relative_to(folder)): repr(pq.read_table(file).to_pylist()).encode()
        if file.suffix == ".parquet"
        else file.read_bytes()
        for file in files
    }


def holders(folder, *words):
    return [name for name, data in contents(folder).items() if any(word.encode() in data for word in words)]


@on_shop
def test_added_reviews_are_answered_from_and_nothing_else_is_read_again(update, shop_run, monkeypatch):
    before, read, split = contents(shop_run), [], reading.split_review
    monkeypatch.setattr(reading, "split_review", lambda text, language: read.append(text) or split(text, language))
    printed = update(shop_run, "--add", shop.write("more.csv", shop.rows()[-9:] + NEW))
    assert "3  added" in printed and "9  passed over" in printed
    assert set(read) <= {row[4] for row in NEW}
    assert contents(shop_run) == before
    explainer = exrec_jax.load("new")
    answer = explainer.explain("001", "hat0")
    assert (answer.title, answer.backers, answer.cold_start) == ("Straw hat", 2, False)
    assert {offer.item[:3] for offer in explainer.recommend("0099", 3)} == {"mug"}
    assert main(["evaluate", "new"]) == 0
    assert pathlib.Path("new/eval/test/scores.json").exists()


@on_shop
def test_an_update_answers_as_a_run_trained_on_all_the_reviews(update, shop_run, monkeypatch):
    update(shop_run, "--add", shop.write("more.csv", NEW), "--forget", shop.PRIVATE)
    export = shop.write("all.csv", [row for row in shop.rows() if row[0] != shop.PRIVATE] + NEW)
    kept = exrec_jax.load(shop_run).recommender[Ranker].config
    monkeypatch.setattr("exrec_jax.components.ranking.ranker.tune", lambda *_: kept)  # An update does not search again.
    exrec_jax.train_model("small_grounded", data=export, workdir="anew")
    updated, anew = exrec_jax.load("new"), exrec_jax.load("anew")
    for user in ("000", "004", "0099"):
        for ours, theirs in zip(updated.recommend(user, 3), anew.recommend(user, 3), strict=True):
            assert (ours.item, ours.display, ours.backers) == (theirs.item, theirs.display, theirs.backers)


@on_shop
def test_no_file_holds_a_forgotten_users_id_or_words_even_after_a_full_export(update, shop_run):
    private = (shop.PRIVATE, *shop.PRIVATE_WORDS)
    assert len(holders(shop_run, *private)) > 5
    assert "4  dropped" in update(shop_run, "--forget", shop.PRIVATE)
    update("new", "--add", shop.write("all.csv", shop.rows()), out="newer")
    assert holders("new", *private) == holders("newer", *private) == []
    assert exrec_jax.load("newer").explain(shop.PRIVATE, "bag0").new_user


@on_shop
def test_a_list_is_forgotten_and_a_review_withdrawn_with_no_trace_in_drafts_or_the_cache(update, shop_run, monkeypatch):
    pathlib.Path("forget.txt").write_text(f"-dash\r\n{shop.PRIVATE}\r\n", encoding="utf-16")
    pathlib.Path("nobody.txt").touch()
    pathlib.Path(f"{DRAFT}killed").mkdir()
    os.chmod(shutil.copytree(shop_run, "run"), 0o750)
    cleared, review = [], open_corpus(shop_run / "corpus").reviews["review"][0].as_py()
    monkeypatch.setattr("exrec_jax.system.caching.clear", lambda: cleared.append(True))
    printed = update("run", "--forget-from", "forget.txt", "nobody.txt", "--withdraw", review)
    assert "4  dropped with their user" in printed and "1  dropped, being withdrawn" in printed
    assert holders("new", shop.PRIVATE, review) == [] and cleared and not list(pathlib.Path().glob(f"{DRAFT}*"))
    assert os.stat("new").st_mode == os.stat("run").st_mode


@on_shop
def test_items_are_removed_and_renamed_on_a_day_without_reviews(update, shop_run):
    pathlib.Path("items.csv").write_text("sku,name\nbag1,Satchel\nbag0,Gone\n")
    update(shop_run, "--add", shop.write("none.csv", []), "--remove", "bag0", "--items", "items.csv")
    titles = {offer.item: offer.title for offer in exrec_jax.load("new").recommend("nobody", 50)}
    assert (len(titles), titles["bag1"], titles["bag2"]) == (20, "Satchel", "Café bag 2")
    assert holders("new", "bag0") == []


@on_shop
@pytest.mark.parametrize(
    ("flags", "out", "message"),
    [
        ([], "new", "nothing to update"),
        (["--forget", "4"], "new", "Did you mean '004'"),
        (["--add", "missing.csv"], "new", "missing.csv"),
        (["--add", "ten.csv"], "new", "scale of 1 to 10, and the run's are on 1 to 5"),
        (["--forget", "004"], "ten.csv", "exists, and is left alone"),
        (["--forget", "004"], "run", "Give --out a new folder outside it"),
        (["--forget", "004"], "run/inner", "Give --out a new folder outside it"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(flags, out, message, update, shop_run):
    shutil.copytree(shop_run, "run")
    shop.write("ten.csv", [[*row[:3], 10, *row[4:]] for row in NEW])
    before = contents(".")
    assert message in update("run", *flags, out=out, status=2)
    assert contents(".") == before


@on_shop
def test_a_run_without_its_reviews_is_refused(update, shop_run):
    shutil.copytree(shop_run, "run", ignore=shutil.ignore_patterns("corpus"))
    assert "An update needs the run's reviews" in update("run", "--forget", "004", status=2)


def _signal_once_written():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job inherits it as ignored.
    begin = lifecycle.begin
    lifecycle.begin = lambda *given, **facts: (begin(*given, **facts), os.kill(os.getpid(), int(os.environ["SIGNAL"])))


@on_shop
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_an_interrupted_update_leaves_no_run(number, status, update, shop_run, tmp_path):
    command = ("update", shop_run, "--out", tmp_path / "new", "--forget", "004")
    assert processes.exrec(*command, variables={"SIGNAL": str(int(number))}, before=_signal_once_written)[0] == status
    assert not (tmp_path / "new").exists() and not list(tmp_path.rglob("manifest.json"))
    assert bool(list(tmp_path.iterdir())) == (number == signal.SIGKILL)
    update(shop_run, "--forget", "004")


@on_network
def test_a_network_keeps_its_weights_when_reviews_are_added(update, tiny_run):
    item = tiny.corpus().splits["train"]["item"][0].as_py()
    assert "keeps its weights" in update(tiny_run, "--add", shop.write("more.csv", [["0099", item, *NEW[0][2:]]]))
    old, new = exrec_jax.load(tiny_run), exrec_jax.load("new")
    assert new.explain("u1", item).text == old.explain("u1", item).text
    assert [liked.item for liked in new.recommend("0099", 1)[0].because] == [item]
    assert "trained again" not in update("new", "--forget", "0099", out="newer")


@on_network
def test_a_network_that_saw_a_forgotten_user_is_trained_again(update, tiny_run):
    assert "trained again" in update(tiny_run, "--forget", "u3")
    assert holders("new", "'u3'", '"u3"') == []
    old, new = exrec_jax.load(tiny_run), exrec_jax.load("new")
    assert set(old.users) - set(new.users) == {"u3"}
    assert np.isfinite(new.explain("u1", new.items[0]).predicted_rating)


@pytest.mark.parametrize("model", ["grounded", "cvae"])
def test_a_run_of_format_1_is_updated_from_the_rows_that_it_holds(model, update, capsys):
    pathlib.Path("more.csv").write_text("user,item,rating,text\nnew,pack6,5,The straps are lovely.\n")
    before = contents(RELEASED / model)
    update(RELEASED / model, "--add", "more.csv")
    assert contents(RELEASED / model) == before
    assert main(["recommend", "new", "--user", "new", "-k", "1"]) == 0
    row = json.loads(capsys.readouterr().out)
    assert row["display"] and row["because"] == [{"item": "pack6", "title": None}]

import json
import shutil

import pytest

from exrec_jax.__main__ import main
from tests import run_files

pytestmark = pytest.mark.xdist_group("diffusion")


@pytest.fixture
def explain(tiny_run, capsys):
    def printed(*flags):
        assert main(["explain", str(tiny_run), *flags]) == 0
        return capsys.readouterr().out

    return printed


def test_an_unknown_id_gets_a_flagged_answer_from_nobodys_row(explain, tiny_run):
    item = run_files.predictions(tiny_run)[0]["item"]
    first, second, known = (json.loads(explain("--user", u, "--item", item, "--json")) for u in ("ann", "bob", "u0"))
    assert first == second
    assert first["cold_start"]
    assert first["text"]
    assert first["rating"] != known["rating"]
    assert "cold start" in explain("--user", "u0", "--item", "no such item")


def test_a_file_of_requests_is_answered_in_order(explain, tiny_run, tmp_path):
    rows = run_files.predictions(tiny_run)[::-3]
    (tmp_path / "asked.csv").write_text("user,item\n" + "".join(f"{row['user']},{row['item']}\n" for row in rows))
    answers = map(json.loads, explain("--requests", str(tmp_path / "asked.csv")).splitlines())
    for answer, row in zip(answers, rows, strict=True):
        assert (answer["user"], answer["item"], answer["text"]) == (row["user"], row["item"], row["explanation"])
        assert answer["rating"] == pytest.approx(row["predicted_rating"], abs=1e-4)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--user", "u0"], "Give --item"),
        (["--requests", "missing.csv"], "missing.csv"),
        (["--requests", "missing.csv", "--user", "u0"], "drop the other flags"),
        (["--user", "u0", "--item", "i0"], "is not a run"),
    ],
)
def test_a_mistake_is_named(flags, message, tmp_path, capsys):
    assert main(["explain", str(tmp_path), *flags]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("lost", ["best", "assets/vocabulary.json", "assets/facts.json", "config.json"])
def test_a_partly_copied_run_says_so(lost, tiny_run, tmp_path, capsys):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    (run / lost).rename(tmp_path / "lost")
    assert main(["explain", str(run), "--user", "u0", "--item", "i0"]) == 2
    message = capsys.readouterr().err
    assert str(run / lost) in message and "is missing. Restore it from a copy" in message

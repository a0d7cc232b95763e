"""A command replaces only what it can prove that it wrote."""

import pytest

from exrec_jax.__main__ import main
from tests import run_files
from tests.reporting.made_runs import make_run


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("report run --out out/index.html", "index.html"),
        ("analyze run --out out", "analysis.json"),
        ("analyze run --out out", "mutual_information.png"),
        ("export CORPUS --out out", "dataset_info.json"),
        ("export CORPUS --out out", "features.json"),
        ("train --config small_nrt --workdir out", "train.lock"),
        ("train --config small_nrt --workdir out", "config.json"),
    ],
)
def test_a_users_file_of_the_same_name_is_left_alone(command, name, tiny_corpus, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text('{"mine": "made with Matplotlib"}')
    before = run_files.contents(tmp_path)
    assert main([str(tiny_corpus) if word == "CORPUS" else word for word in command.split()]) == 2
    assert command.split()[-2] in capsys.readouterr().err
    assert run_files.contents(tmp_path) == before


def test_a_report_replaces_an_empty_file_and_then_a_report(tmp_path):
    page = tmp_path / "page.html"
    page.touch()
    for name in ("first-run", "second-run"):
        assert main(["report", str(make_run(tmp_path / name)), "--out", str(page)]) == 0
        assert name in page.read_text(encoding="utf-8")

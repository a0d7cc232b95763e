"""The manual's example model, in a folder outside the package."""

import os
import pathlib
import re
import shutil

import pytest

import exrec_jax
from exrec_jax.__main__ import main
from exrec_jax.config.loading import load_config, parse_settings
from exrec_jax.jobs.contract import one_batch
from tests import processes, run_files, tiny
from tests.models.parts import Parts

pytestmark = pytest.mark.xdist_group("own model")
MANUAL = pathlib.Path(__file__).parents[2] / "docs/research.md"
MODEL, CONFIG = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
SETTINGS = tiny.settings("bigram.py")
PAIR = 'condition.vectors["user"] + condition.vectors["item"]'


@pytest.fixture
def supply(tmp_path, monkeypatch):
    def write(*replacements):
        source = MODEL
        for old, new in replacements:
            assert old in source
            source = source.replace(old, new)
        (tmp_path / "bigram.py").write_text(source)
        monkeypatch.setenv("EXREC_MODELS", str(tmp_path / "bigram.py"))

    return write


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny_corpus):
    """Holds the model, its config, and a run of eight steps."""
    folder = tmp_path_factory.mktemp("my models")
    (folder / "bigram.py").write_text(MODEL)
    (folder / "mine.py").write_text(CONFIG)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EXREC_MODELS", str(folder / "bigram.py"))
        exrec_jax.train_model(SETTINGS, data=tiny_corpus, workdir=folder / "run")
    return folder


def test_it_resumes_and_explains_as_it_was_scored(folder, tiny_corpus, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("EXREC_MODELS", os.pathsep.join(map(str, [tmp_path / "absent.py", folder / "bigram.py"])))
    run = shutil.copytree(folder / "run", tmp_path / "run", ignore=shutil.ignore_patterns("eval"))
    shutil.rmtree(run / "checkpoints/8")
    exrec_jax.train_model(SETTINGS, data=tiny_corpus, workdir=run)
    assert run_files.manifest(run)["resumed_from_step"] == 6
    assert run_files.outputs(run) == run_files.outputs(folder / "run")
    row = run_files.predictions(run)[0]
    assert exrec_jax.load(run).explain(row["user"], row["item"]).text == row["explanation"]
    assert "has changed" not in caplog.text


def test_it_passes_the_check_command(folder):
    variables = {"EXREC_MODELS": str(folder / "bigram.py")}
    status, output = processes.exrec("check", "--config", folder / "mine.py", variables=variables)
    assert (status, len(re.findall("^ok ", output, re.MULTILINE))) == (0, 7), output


def test_a_run_alone_brings_in_no_code_and_can_still_be_compared(folder, tmp_path, monkeypatch, capsys):
    run = shutil.copytree(folder / "run", tmp_path / "run")
    (run / "bigram.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n{MODEL}")
    monkeypatch.chdir(run)
    monkeypatch.syspath_prepend(run)
    for listed in ("", str(run), str(folder / "mine.py")):
        monkeypatch.setenv("EXREC_MODELS", listed)
        with pytest.raises(exrec_jax.InputError, match=r"'bigram\.py' is not part of exrec_jax, and EXREC_MODELS"):
            exrec_jax.load(run)
    assert main(["compare", str(run)]) == 0
    assert not (tmp_path / "ran").exists()


def test_a_changed_file_gets_one_warning(folder, supply, caplog):
    supply(("import dataclasses", "import dataclasses  # Edited."))
    for _ in range(2):
        exrec_jax.load(folder / "run")
    assert caplog.text.count("bigram.py has changed since") == 1


def test_its_fields_are_checked_keys_even_if_annotations_are_text(supply):
    supply(
        ("import dataclasses", "from __future__ import annotations\nimport dataclasses, typing"),
        (": int", ": typing.Literal[8, 32]"),
    )
    assert load_config(SETTINGS, parse_settings(["model.width=8"])).model.width == 8
    with pytest.raises(exrec_jax.InputError, match=r"model\.width cannot be '9'"):
        load_config(SETTINGS, {"model.width": 9})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("import flax.linen", "import flux.linen", r"at line 3 \(ModuleNotFoundError"),
        ("class Bigram(Model):", "class Bigram(Model)", "SyntaxError"),
        ("CONFIG = BigramConfig", "CONFIG = Bigram", "must set CONFIG"),
        ("@dataclasses.dataclass(frozen=True)", "", "above BigramConfig"),
        ("def stages", "def stage", "must define stages"),
        ("int = 32", "list = dataclasses.field(default_factory=list)", "Give the field 'width'"),
    ],
)
def test_a_mistake_in_the_file_is_named(supply, old, new, message):
    supply((old, new))
    with pytest.raises(exrec_jax.InputError, match=message):
        load_config(SETTINGS)


@pytest.mark.parametrize(
    ("name", "listed", "message"),
    [
        ("bigram", ["bigram.py"], "Did you mean 'bigram.py'"),
        ("a/bigram.py", ["a/bigram.py"], "name alone"),
        ("bigram.py", ["bigram.py"], "cannot be read"),
        ("bigram.py", ["a/bigram.py", "b/bigram.py"], "lists both"),
    ],
)
def test_a_mistake_in_supplying_it_is_named(name, listed, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EXREC_MODELS", os.pathsep.join(listed))
    with pytest.raises(exrec_jax.InputError, match=re.escape(message)):
        load_config(tiny.settings(name))


def test_a_term_that_the_loss_lacks_is_named(supply):
    supply(('"rating": 1', '"stars": 1'))
    with pytest.raises(exrec_jax.InputError, match="'stars' is a Term"):
        one_batch.Overfitted(Parts(SETTINGS))


@pytest.mark.parametrize(
    ("mistakes", "caught_by"),
    [
        (
            [(PAIR, 'condition.vectors["user"]'), ("self.shift_right(target)", "target.words")],
            {one_batch.uses_the_ids, one_batch.steps_as_it_was_taught},
        ),
        (
            [
                (PAIR, f"(x := {PAIR}) - x.mean(0)"),
                ("self.output(nn.tanh", "self.output(0.01 * nn.tanh"),
                ("self.words(token)", "0 * self.words(token)"),
            ],
            {one_batch.ignores_padding_and_neighbours, one_batch.overfits, one_batch.moves_every_parameter},
        ),
    ],
    ids=["deaf and peeking", "mixing rows, weak and idle"],
)
def test_the_contract_catches(mistakes, caught_by, supply):
    supply(*mistakes)
    model = one_batch.Overfitted(Parts(SETTINGS))
    assert {check for check in one_batch.CHECKS.values() if check(model)} >= caught_by

"""Runs each notebook in a real kernel, with its parameters changed to a tiny model and a tiny corpus."""

import ast
import json
import pathlib
import re
import zipfile

import pyarrow as pa
import pyarrow.csv
import pytest

import exrec_jax
from exrec_jax.config.loading import load_config
from tests import tiny

nbclient = pytest.importorskip("nbclient", reason="needs nbclient: pip install 'exrec_jax[test]'")
nbformat = pytest.importorskip("nbformat")

FOLDER = pathlib.Path(__file__).parents[2] / "notebooks"
NAMES = ("cvae_latent_space", "quick_start", "your_reviews")


def read(name):
    return nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)


def parameter_cell(notebook):
    [cell] = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    return cell


def defaults(notebook):
    assignments = ast.parse(parameter_cell(notebook).source).body
    return {node.targets[0].id: ast.literal_eval(node.value) for node in assignments}


def execute(name, folder, **parameters):
    """Returns the outputs of every cell."""
    notebook = read(name)
    assert parameters.keys() <= defaults(notebook).keys()
    parameter_cell(notebook).source += "".join(f"\n{key} = {value!r}" for key, value in parameters.items())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("IPYTHONDIR", str(folder / "ipython"))
        nbclient.execute(notebook, cwd=str(folder), timeout=900, startup_timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    # %run shows a command's failure and lets the cell go on.
    assert [output for output in outputs if output.output_type == "error"] == []
    return outputs


def tables(outputs):
    return "\n".join(output.data["text/plain"] for output in outputs if output.output_type == "execute_result")


def test_every_notebook_is_tested():
    assert tuple(sorted(path.stem for path in FOLDER.glob("*.ipynb"))) == NAMES


@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_is_stored_without_outputs_and_uses_only_public_names(name):
    nbformat.validate(notebook := read(name))
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    code = "\n".join(cell.source for cell in cells)
    assert set(re.findall(r"(?<!%run -m )\bexrec_jax\.(\w+)", code)) <= set(exrec_jax.__all__)
    assert not re.search(r"from exrec_jax|\._", code)


@pytest.mark.parametrize("name", NAMES)
def test_the_default_config_is_shipped_and_takes_the_settings(name):
    chosen = defaults(read(name))
    for changes in chosen.get("VARIANTS", {"only": {}}).values():
        assert load_config(chosen["CONFIG"], chosen["SETTINGS"] | changes).name == chosen["CONFIG"]


def test_the_quick_start_trains_explains_and_scores(tmp_path, tiny_corpus):
    # The same shapes as `tiny_run`, so either finds the other's programs in the compilation cache.
    outputs = execute("quick_start", tmp_path, CONFIG=tiny.settings("diffusion"), DATA=str(tiny_corpus))
    assert re.search(r"a new guest .* True", tables(outputs))
    assert "one sentence" in tables(outputs)
    assert json.loads((tmp_path / "runs/quick_start/manifest.json").read_text())["status"] == "complete"


def test_a_csv_of_reviews_ends_as_an_archived_run_with_its_report(tmp_path):
    reviews = pa.concat_tables(tiny.corpus().splits.values()).select(["user", "item", "rating", "text"])
    pyarrow.csv.write_csv(reviews.rename_columns(["Who", "SKU", "Stars", "Review"]), tmp_path / "export.csv")
    chosen = {"REVIEWS": "export.csv", "COLUMNS": "user=Who", "RUN": "runs/my shop"}
    outputs = execute("your_reviews", tmp_path, **chosen)
    [listed] = (output for output in outputs if re.search(r"rating\s.*\sdisplay\s", tables([output]), re.DOTALL))
    assert any(text in tables([listed]).lower() for text in reviews["text"].to_pylist())
    with zipfile.ZipFile(tmp_path / "my shop.zip") as archive:
        assert {"manifest.json", "report.html", "eval/test/scores.json"} <= set(archive.namelist())


def test_without_a_file_of_reviews_the_notebook_makes_some_up_and_says_so(tmp_path):
    outputs = execute("your_reviews", tmp_path)
    assert any("MADE-UP" in output.get("text", "") for output in outputs)
    assert re.search(r"The \w+ on this \w+ \w+ is (good|excellent)\.", tables(outputs))


def test_the_latent_space_is_measured_and_plotted(tmp_path, tiny_corpus):
    chosen = {"CONFIG": tiny.settings("cvae"), "DATA": str(tiny_corpus), "FOLDER": "my runs"}
    # Each further variant would be another model to compile.
    outputs = execute("cvae_latent_space", tmp_path, VARIANTS={"full": {}}, **chosen)
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
    assert "kl_2" in tables(outputs)
    assert list(json.loads((tmp_path / "my runs/analysis/analysis.json").read_text())) == ["full"]

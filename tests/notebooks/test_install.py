"""Runs the notebooks' first cell with the real pip, in an empty environment that is dressed as Colab.

The packages are tiny stand-ins from a local folder, so nothing is downloaded.
"""

import ensurepip
import io
import json
import pathlib
import subprocess
import sysconfig
import tomllib
import venv
import zipfile

import pytest
from packaging.requirements import Requirement

ROOT = pathlib.Path(__file__).parents[2]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
PIP_WHEELS = sorted(pathlib.Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl"))
WHEEL = "exrec_jax-1-py3-none-any.whl"
# JAX, and compiled packages that the kernel may have imported, from googlecolab/backend-info's pip-freeze.gpu.txt.
COLAB_KEEPS = {"jax": "0.11.1", "matplotlib": "3.10.0", "numpy": "2.1.3", "pandas": "2.2.3", "psutil": "5.9.5"}
COLAB_KEEPS |= {"charset-normalizer": "3.4.9", "pyarrow": "23.0.1", "regex": "2025.11.3", "scipy": "1.16.3"}
COLAB_FILES = """
import pathlib
def upload():
    return {path.name: path.read_bytes() for path in pathlib.Path("browser").iterdir()}
"""
BACKEND = f"""
import shutil
def build_wheel(folder, *arguments):
    shutil.copy("built", folder + "/{WHEEL}")
    return "{WHEEL}"
"""

pytestmark = pytest.mark.skipif(not PIP_WHEELS, reason="needs a Python whose ensurepip has pip's wheel")


def install_cell(path):
    [cell] = (cell for cell in json.loads(path.read_text())["cells"] if "install" in cell["metadata"].get("tags", ()))
    return "".join(cell["source"])


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def wheel(name, version, *needs):
    info, about = f"{name}-{version}.dist-info", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = {
        f"{name}/__init__.py": f"version = {version}",
        f"{name}/native.so": "",
        f"{info}/METADATA": about + "".join(f"Requires-Dist: {need}\n" for need in needs),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    return zipped(files | {f"{info}/RECORD": "".join(f"{file},,\n" for file in [*files, f"{info}/RECORD"])})


def project(top):
    files = {
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]',
        "backend.py": BACKEND,
        "built": wheel("exrec_jax", 1),
        "exrec_jax/__init__.py": "",
    }
    return {top + name: content for name, content in files.items()}


class Colab:
    """Has version 1 of jax, numpy and chardet, and can get version 2. The last two are imported, numpy compiled."""

    def __init__(self, folder, pip):
        self.folder = folder
        venv.create(folder / "env", symlinks=True)
        site = pathlib.Path(sysconfig.get_path("purelib", "venv", {"base": folder / "env"}))
        (site / "pip.pth").write_text(str(pip))
        for name in (site / "google/colab", folder / "index", folder / "browser"):
            name.mkdir(parents=True)
        (site / "google/colab/files.py").write_text(COLAB_FILES)
        for name in ("jax", "numpy", "chardet"):
            zipfile.ZipFile(io.BytesIO(wheel(name, 1))).extractall(site)
        for name, version, *needs in [("jax", 2), ("numpy", 2), ("chardet", 2), ("flax", 1), ("flax", 2, "jax>=2")]:
            (folder / f"index/{name}-{version}-py3-none-any.whl").write_bytes(wheel(name, version, *needs))

    def run(self, uploads, then="import exrec_jax; print(exrec_jax.version)", source=""):
        """Runs the cell and then some more code, and returns the last line of output or of the error."""
        for name, data in uploads.items():
            (self.folder / "browser" / name).write_bytes(data)
        start = (
            "import chardet, google.colab, numpy, sys, types\n"
            "sys.modules['requests.packages.chardet'] = chardet  # As requests does.\n"
            "sys.modules['numpy.native'] = types.SimpleNamespace(__file__=numpy.__path__[0] + '/native.so')"
        )
        cell = install_cell(NOTEBOOKS[0]).replace('SOURCE = ""', f"SOURCE = {source!r}")
        env = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "index", "PIP_NO_COMPILE": "0", "PIP_CONFIG_FILE": "/dev/null"}
        command = [self.folder / "env/bin/python", "-c", f"{start}\n{cell}\n{then}"]
        self.result = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)
        return (self.result.stderr or self.result.stdout).splitlines()[-1]


@pytest.fixture(scope="module")
def pip(tmp_path_factory):
    zipfile.ZipFile(PIP_WHEELS[-1]).extractall(folder := tmp_path_factory.mktemp("pip"))
    return folder


@pytest.fixture
def colab(tmp_path, pip):
    return Colab(tmp_path, pip)


def test_all_notebooks_install_in_the_same_way():
    assert len(set(map(install_cell, NOTEBOOKS))) == 1


def test_the_dependencies_allow_the_versions_that_colab_cannot_replace():
    needs = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    assert [need for need in needs if need.name in COLAB_KEEPS and COLAB_KEEPS[need.name] not in need.specifier] == []


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("exrec_jax-1-py3-none-any (1).whl", wheel("exrec_jax", 1)),
        ("no top folder.ZIP", zipped(project(""))),
        ("from a Mac.zip", zipped(project("exrec_jax/") | {"__MACOSX/exrec_jax/._pyproject.toml": ""})),
        ("dist.zip", zipped({f"dist/{WHEEL}": wheel("exrec_jax", 1)})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_uploaded_wheel_or_zip_is_installed_once(colab, name, data):
    (colab.folder / "exrec_jax").mkdir()
    assert colab.run({name: data, "reviews.csv": b""}) == "1"
    assert colab.run({}) == "1"
    assert "Choose" not in colab.result.stdout


def test_source_stands_in_for_the_upload(colab):
    (colab.folder / "Ann's $HOME.whl").write_bytes(wheel("exrec_jax", 1))
    assert "no file or folder Ann.whl" in colab.run({}, source="Ann.whl")
    assert colab.run({}, source="Ann's $HOME.whl") == "1"


def test_jax_is_kept_and_a_replaced_package_is_imported_anew(colab):
    uploads = {WHEEL: wheel("exrec_jax", 1, "jax", "flax", "chardet>=2")}
    assert colab.run(uploads, "import chardet, flax, jax; print(jax.version, flax.version, chardet.version)") == "1 1 2"


@pytest.mark.parametrize("name", ["jax", "numpy"])
def test_a_package_that_cannot_be_replaced_is_named_and_left_alone(colab, name):
    assert "restart the session" in colab.run({WHEEL: wheel("exrec_jax", 1, f"{name}>=2")})
    assert f"(constraint) {name}==1" in colab.result.stdout
    assert list(colab.folder.glob(f"env/**/{name}-1.dist-info"))


@pytest.mark.parametrize(
    ("uploads", "reason"),
    [
        ({}, "choose one .whl or .zip"),
        ({WHEEL: wheel("exrec_jax", 1)[:-30]}, "cut short"),
        ({"reviews.zip": zipped({"reviews.csv": ""})}, "does not hold exrec_jax"),
    ],
    ids=["cancelled", "cut short", "another zip"],
)
def test_a_wrong_upload_is_explained(colab, uploads, reason):
    assert reason in colab.run(uploads)

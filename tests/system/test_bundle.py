"""`exrec bundle` with the real uv and pip, and a local folder of tiny packages as the index."""

import importlib.metadata
import io
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

pytest.importorskip("uv", reason="needs the extra 'bundle'")

from exrec_jax.jobs import bundle
from exrec_jax.nn.pretrained import hub
from exrec_jax.system.errors import InputError

ANY = "py3-none-any"


def wheel(folder, name, version, *needs, tag=ANY):
    info, path = f"{name}-{version}.dist-info", folder / f"{name}-{version}-{tag}.whl"
    about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nProvides-Extra: cuda\n"
    files = {
        f"{name}/__init__.py": "",
        f"{info}/METADATA": about + "".join(f"Requires-Dist: {need}\n" for need in needs),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    with zipfile.ZipFile(path, "w") as archive:
        for file, text in (files | {f"{info}/RECORD": "".join(f"{file},,\n" for file in files)}).items():
            archive.writestr(file, text)
    return path


def sdist(folder, name, tag):
    built = wheel(folder, name, 1, tag=tag)
    files = {
        "pyproject.toml": b'[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]',
        "backend.py": f"import shutil\ndef build_wheel(to, *_):\n shutil.copy({built.name!r}, to)\n"
        f" return {built.name!r}".encode(),
        "PKG-INFO": f"Metadata-Version: 2.2\nName: {name}\nVersion: 1\n".encode(),
        built.name: built.read_bytes(),
    }
    built.unlink()
    with tarfile.open(folder / f"{name}-1.tar.gz", "w:gz") as archive:
        for file, data in files.items():
            (entry := tarfile.TarInfo(f"{name}-1/{file}")).size = len(data)
            archive.addfile(entry, io.BytesIO(data))


@pytest.fixture
def index(tmp_path, monkeypatch):
    (folder := tmp_path / "index").mkdir()
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    (tmp_path / "uv.toml").write_text(f'no-index = true\nno-cache = true\nfind-links = ["{folder}"]')
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    for name, value in {"CONFIG_FILE": os.devnull, "NO_INDEX": "1", "FIND_LINKS": str(folder)}.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    return folder


@pytest.fixture
def make(tmp_path, index, monkeypatch):
    """Bundles a stand-in for exrec_jax that has these needs, for Python 3.14 on ARM, and names the wheels."""

    def make(needs, listed, extras=(), models=()):
        monkeypatch.setattr(bundle, "_own_wheel", lambda wheels, scratch: wheel(wheels, "exrec_jax", 1, *needs))
        bundle.make_bundle(str(tmp_path / "out"), bundle.Target(listed, "3.14", "aarch64"), extras, models)
        return sorted(path.name for path in (tmp_path / "out/wheels").iterdir())

    return make


def test_a_bundle_holds_what_the_other_machine_lacks_in_versions_that_suit_it(index, make):
    wheel(index, "numpy", 1), wheel(index, "numpy", 2), wheel(index, "plugin", 1), wheel(index, "backport", 1)
    wheel(index, "flax", 1, "numpy"), wheel(index, "flax", 2, "numpy>=2"), wheel(index, "orbax", 1, "huge")
    for python in ("cp311", "cp314"):
        for machine in ("x86_64", "aarch64"):
            wheel(index, "core", 1, tag=f"{python}-{python}-manylinux2014_{machine}")
    sdist(index, "rouge", ANY)
    needs = ["flax", "orbax", "core", "rouge", "backport; python_version < '3.14'", "plugin; extra == 'cuda'"]
    assert make(needs, {"numpy": "1", "orbax": None}, ["cuda"]) == [
        "core-1-cp314-cp314-manylinux2014_aarch64.whl",
        *(f"{name}-1-{ANY}.whl" for name in ("exrec_jax", "flax", "plugin", "rouge")),
    ]


def test_a_package_that_would_be_compiled_for_this_machine_is_refused(index, make, tmp_path):
    sdist(index, "native", "py3-none-linux_x86_64")
    with pytest.raises(InputError, match=r"native-1.tar.gz has no wheel for Python 3.14 on aarch64"):
        make(["native"], {})
    assert not (tmp_path / "out").exists()


def test_a_version_that_is_too_old_and_an_unknown_extra_are_named(index, make):
    wheel(index, "numpy", 1), wheel(index, "numpy", 2)
    with pytest.raises(InputError, match=r"(?s)numpy==1.*delete its line"):
        make(["numpy>=2"], {"numpy": "1"})
    with pytest.raises(InputError, match="no extra 'gpu'"):
        make([], {}, ["gpu"])


def test_only_an_earlier_bundle_is_replaced(make, tmp_path):
    assert make([], {}) == make([], {})
    (tmp_path / "out/reviews.csv").write_text("mine")
    with pytest.raises(InputError, match="left alone"):
        make([], {})


def test_the_hub_s_client_finds_a_bundled_model_without_a_network(make, tmp_path, monkeypatch):
    import huggingface_hub

    (snapshot := tmp_path / "cache/models--an--encoder/snapshots" / ("a" * 40)).mkdir(parents=True)
    (tmp_path / "cache/blob").write_text("weights")
    for name in ("model.safetensors", "pytorch_model.bin"):
        (snapshot / name).symlink_to(tmp_path / "cache/blob")
    monkeypatch.setattr(hub, "model_folder", lambda name, key: snapshot)
    make([], {}, models=["an/encoder"])
    shutil.rmtree(tmp_path / "cache")
    found = huggingface_hub.snapshot_download("an/encoder", cache_dir=tmp_path / "out/models", local_files_only=True)
    assert [path.read_text() for path in tmp_path.joinpath(found).iterdir()] == ["weights"]


def test_an_installed_package_is_packed_into_a_wheel_that_installs(index, tmp_path):
    def install(wheel, folder):
        command = ["uv", "pip", "install", "--python", sys.executable, "--target", folder, wheel]
        subprocess.run([sys.executable, "-m", *command], check=True)
        return next(iter(importlib.metadata.distributions(path=[str(folder)])))

    bundle._repack(install(wheel(index, "exrec_jax", 1), tmp_path / "first"), tmp_path)
    assert install(tmp_path / f"exrec_jax-1-{ANY}.whl", tmp_path / "second").version == "1"
    assert (tmp_path / "second/exrec_jax/__init__.py").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_is_read_as_pip_and_people_write_it(tmp_path, encoding):
    lines = ["# Python 3.12", "", "Flax ", "ml_dtypes==0.5.1  # pinned", "jax==0.11.0.dev1", "torch==2.11.0+cu130"]
    lines += ["-e git+file:///src#egg=mine", "numpy @ file:///croot/numpy", "exrec_jax==0.1.0"]
    (tmp_path / "list").write_bytes("\r\n".join(lines).encode(encoding))
    unversioned = dict.fromkeys(["flax", "jax", "torch", "numpy"])
    assert bundle.read_package_list(str(tmp_path / "list")) == unversioned | {"ml-dtypes": "0.5.1"}


def test_a_table_from_pip_list_is_refused_with_the_command_to_use(tmp_path):
    (tmp_path / "list").write_text("Package Version\n------- -------\njax     0.11.2\n")
    with pytest.raises(InputError, match=r"Line 1 .*pip freeze"):
        bundle.read_package_list(str(tmp_path / "list"))

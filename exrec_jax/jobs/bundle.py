"""The whole of `bundle`: uv works out which packages another machine lacks, and pip fetches their wheels."""

import base64
import hashlib
import importlib.metadata
import logging
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from exrec_jax.system import storage
from exrec_jax.system.errors import InputError

_README = "README.txt"
_TITLE = "A bundle of exrec_jax"
_INSTRUCTIONS = """{title}, for Python {python} on {machine} Linux.

Copy this folder to that machine, and run this inside it. Add --user where the environment is read-only.

    python -m pip install --no-index --no-deps --force-reinstall wheels/*.whl
"""
_MODEL_INSTRUCTIONS = """
For the pretrained models, set these in every shell or job that runs exrec:

    export HF_HUB_CACHE=/FULL/PATH/TO/THIS/FOLDER/models HF_HUB_OFFLINE=1
"""
_GLIBC = 28  # 2.28 is that of RHEL 8, the oldest in common use that JAX's wheels run on.
_log = logging.getLogger(__name__)


class Target(NamedTuple):
    """The machine without a network. `packages` gives the version of each that it has, or None if that is unknown."""

    packages: Mapping[str, str | None]
    python: str
    machine: str


def read_package_list(path: str) -> dict[str, str | None]:
    """Reads a package from each line. A build that no index has, such as 1.0+local or a URL, counts as unversioned."""
    packages: dict[str, str | None] = {}
    data = storage.as_path(path).read_bytes()
    # PowerShell's `>` writes UTF-16.
    text = data.decode("utf-16" if data.startswith(b"\xff\xfe") else "utf-8-sig", errors="replace")
    for number, line in enumerate(text.splitlines(), 1):
        if not (entry := line.partition("#")[0].strip()) or entry.startswith("-"):
            continue
        try:
            package = Requirement(entry)
        except InvalidRequirement as error:
            raise InputError(
                f"Line {number} of {path} is not NAME or NAME==VERSION: {entry[:80]!r}. "
                "Make the list with `pip freeze --all` on the other machine."
            ) from error
        release = re.fullmatch(r"==([\d.]+(post\d+)?)", str(package.specifier))
        packages[canonicalize_name(package.name)] = release[1] if release else None
    packages.pop("exrec-jax", None)
    return packages


def make_bundle(out: str, target: Target, extras: Sequence[str], models: Collection[str]) -> str:
    """Writes the folder `out`, in place of any earlier bundle there. Returns a summary and the instructions."""
    if not re.fullmatch(r"3\.\d+(\.\d+)?", target.python):
        raise InputError(f"--python takes a version such as 3.12, not {target.python!r}.")
    _check_replaceable(pathlib.Path(out).expanduser())
    with storage.staged_folder(out, marker=_README) as staged, tempfile.TemporaryDirectory() as scratch:
        folder = pathlib.Path(staged)
        (wheels := folder / "wheels").mkdir()
        lacking = _lacking(_own_wheel(wheels, pathlib.Path(scratch)), extras, target, pathlib.Path(scratch))
        _log.info("Fetching %d packages.", len(lacking))
        if lacking:
            _fetch(lacking, target, wheels)
        for name in sorted(models):
            _copy_model(name, folder / "models")
        instructions = _INSTRUCTIONS.format(title=_TITLE, **target._asdict())
        instructions += _MODEL_INSTRUCTIONS * (folder / "models").exists()
        (folder / _README).write_text(instructions)
        sizes = " and ".join(f"{_megabytes(part):.1f} MB of {part.name}" for part in sorted(folder.glob("*/")))
    return f"{out} holds {sizes}.\n{instructions}"


def _check_replaceable(out: pathlib.Path) -> None:
    names = {entry.name for entry in out.iterdir()} if out.exists() else set()
    ours = _README in names and (out / _README).read_bytes().startswith(_TITLE.encode())
    if names and not (ours and names <= {_README, "wheels", "models"}):
        raise InputError(f"{out} holds more than a bundle, so it is left alone. Give --out another name.")


def _megabytes(folder: pathlib.Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def _run(tool: str, *arguments: object, cure: str = "Check the network and the package index.") -> str:
    done = subprocess.run([sys.executable, "-m", tool, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"{tool} failed:\n{done.stderr[-2000:].strip()}\n{cure}")
    return done.stdout


def _own_wheel(wheels: pathlib.Path, scratch: pathlib.Path) -> pathlib.Path:
    """Builds the code that is running: from its checkout, or else from the files that its wheel installed."""
    root = pathlib.Path(__file__).parents[2]
    if (root / "setup.py").exists() and (root / "configs").is_dir():
        # In a copy, since setuptools packs whatever an earlier build left in build/, deleted modules included.
        for name in ("exrec_jax", "configs"):
            shutil.copytree(root / name, scratch / "source" / name)
        for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
            shutil.copy(root / name, scratch / "source")
        _run("uv", "build", "--wheel", "--no-create-gitignore", "--out-dir", wheels, scratch / "source")
    else:
        _repack(importlib.metadata.distribution("exrec_jax"), wheels)
    return next(wheels.glob("exrec_jax-*.whl"))


def _repack(installed: importlib.metadata.Distribution, wheels: pathlib.Path) -> None:
    name = f"exrec_jax-{installed.version}"
    by_installer = ("..", "__pycache__", "INSTALLER", "RECORD", "REQUESTED", "direct_url.json", "uv_cache.json")
    record = ""
    with zipfile.ZipFile(wheels / f"{name}-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        for file in installed.files or ():
            if set(file.parts).isdisjoint(by_installer):
                wheel.writestr(str(file), data := file.read_binary())
                digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
                record += f"{file},sha256={digest},{len(data)}\n"
        wheel.writestr(f"{name}.dist-info/RECORD", f"{record}{name}.dist-info/RECORD,,\n")


def _lacking(wheel: pathlib.Path, extras: Sequence[str], target: Target, scratch: pathlib.Path) -> list[str]:
    """Returns NAME==VERSION for each package that `wheel` needs besides the target's, in versions that suit those."""
    offered = next(iter(importlib.metadata.distributions(path=[str(wheel)]))).metadata.get_all("Provides-Extra", [])
    if unknown := set(extras) - set(offered):
        raise InputError(f"There is no extra {min(unknown)!r}. Choose from {', '.join(offered)}.")
    lists = {
        "wanted": [f"exrec_jax[{','.join(extras)}] @ {wheel.as_uri()}"],
        "pinned": [f"{name}=={version}" for name, version in target.packages.items() if version],
        # What these need in turn depends on their versions, and is taken to be there with them.
        "unversioned": [name for name, version in target.packages.items() if not version],
    }
    for name, lines in lists.items():
        (scratch / f"{name}.txt").write_text("\n".join(lines))
    resolved = _run(
        *("uv", "pip", "compile", scratch / "wanted.txt", "--no-header", "--no-annotate"),
        *("--constraints", scratch / "pinned.txt", "--excludes", scratch / "unversioned.txt"),
        *("--python", sys.executable, "--python-version", target.python, "--color", "never"),
        *("--python-platform", f"{target.machine}-manylinux_2_{_GLIBC}", "--no-emit-package", "exrec_jax"),
        cure="If a listed version is in the way, delete its line from the list, and the bundle will carry another.",
    )
    return [pin for pin in resolved.split() if pin.partition("==")[0] not in target.packages]


def _fetch(pins: Sequence[str], target: Target, wheels: pathlib.Path) -> None:
    """Downloads the target's wheels. A package that is published only as source is built here, if it is pure Python."""
    systems = [*(f"manylinux_2_{minor}" for minor in range(_GLIBC, 4, -1)), "manylinux2014"]
    platforms = [f"--platform={system}_{target.machine}" for system in systems]
    _run("pip", "download", "--no-deps", "--python-version", target.python, *platforms, "--dest", wheels, *pins)
    for source in [path for path in wheels.iterdir() if path.suffix != ".whl"]:
        before = set(wheels.iterdir())
        _run("uv", "build", "--wheel", "--no-create-gitignore", "--out-dir", wheels, source)
        if not all(path.name.endswith("-none-any.whl") for path in set(wheels.iterdir()) - before):
            raise InputError(
                f"{source.name} has no wheel for Python {target.python} on {target.machine}, and one compiled here "
                "may not run there. Install that package there yourself, and add it to the list."
            )
        source.unlink()


def _copy_model(name: str, cache: pathlib.Path) -> None:
    """Copies a model into a Hugging Face cache that has no links, so that any way of copying the bundle keeps it."""
    from exrec_jax.nn.pretrained.hub import model_folder

    if pathlib.Path(name).expanduser().is_dir():
        _log.warning("Warning: the model %s is a folder of your own. Copy it to the other machine too.", name)
        return
    snapshot = model_folder(name, None)
    repository = cache / snapshot.parents[1].name
    other_formats = shutil.ignore_patterns("*.bin", "*.h5", "*.msgpack", "*.ot", "*.tflite", "onnx", "openvino")
    shutil.copytree(snapshot, repository / "snapshots" / snapshot.name, ignore=other_formats, dirs_exist_ok=True)
    (repository / "refs").mkdir(exist_ok=True)
    (repository / "refs" / "main").write_text(snapshot.name)

"""What a job finds out as it starts: missing packages, missing models, and a GPU that is absent or idle."""

import ast
import os
import pathlib
import sys

import jax
import pytest

import exrec_jax
from exrec_jax.components.claims.reader import BASE
from exrec_jax.config.loading import load_config
from exrec_jax.jobs import requirements
from exrec_jax.nn import sharding
from exrec_jax.nn.pretrained.encoders import MINILM
from exrec_jax.system import cli, machine, packages
from exrec_jax.system.errors import InputError


def test_a_package_of_an_extra_names_that_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "datasets", None)
    with pytest.raises(InputError, match=r"needs datasets.*pip install 'exrec_jax\[hf\]'.*bundle --extra hf"):
        packages.require("datasets", extra="hf")


def test_a_command_that_lacks_a_package_says_so_in_one_line(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "pydantic", None)
    assert cli.run(cli.make_parser("train", "", ""), lambda arguments: __import__("pydantic"), []) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("exrec train: error: This needs pydantic")


def test_packages_that_only_scoring_needs_are_all_named_if_the_config_needs_them(monkeypatch):
    monkeypatch.setitem(sys.modules, "rouge_score", None)
    requirements.check_packages(load_config("small_nrt"))
    monkeypatch.setitem(sys.modules, "textblob", None)
    with pytest.raises(InputError, match="needs rouge_score, textblob, which are not"):
        requirements.check_packages(load_config("small_nrt", {"eval.protocol": "standard"}))


def test_the_check_knows_each_package_that_fitting_or_scoring_imports_inside_a_function():
    root, late = pathlib.Path(exrec_jax.__file__).parent, set()
    for layer in ("components", "evaluation", "models", "nn", "recommender", "runs", "text", "training"):
        for node in (node for path in (root / layer).rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))):
            if isinstance(node, ast.Import | ast.ImportFrom) and node.col_offset:
                late.add((getattr(node, "module", None) or node.names[0].name).partition(".")[0])
    known = requirements.late_imports(load_config("small_diffusion", {"eval.protocol": "standard"}))
    imported_at_once = {"exrec_jax", "flax", "jax", "numpy", "optax", "orbax", "pyarrow", "scipy", "tqdm"}
    assert late - known - imported_at_once - sys.stdlib_module_names <= {"fsspec", "gcsfs"}


@pytest.mark.parametrize(
    ("config", "settings", "models"),
    [
        ("tripadvisor_cvae", {}, set()),
        ("tripadvisor_diffusion", {}, {MINILM}),
        ("tripadvisor_diffusion", {"persona.encoder": "lexical"}, set()),
        ("tripadvisor_pepler", {"model.pretrained": "gpt2", "eval.extras": ["relevance"]}, {"gpt2", MINILM}),
        ("small_grounded", {"grounding.writer": "a/writer", "grounding.checker": "a/b"}, {BASE, "a/writer", "a/b"}),
    ],
)
def test_the_models_that_a_config_needs(config, settings, models):
    assert requirements.pretrained_models(load_config(config, settings)) == models


def test_an_encoder_that_cannot_be_had_names_lexical_personas_and_the_bundle(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"--set persona.encoder=lexical.*exrec bundle"):
        requirements.check_models(load_config("tripadvisor_diffusion", {"persona.encoder": "nobody/nothing"}))


@pytest.fixture
def platforms():
    jax.devices()
    before = jax.config.values["jax_platforms"]
    yield lambda chosen: jax.config.update("jax_platforms", chosen)
    jax.config.update("jax_platforms", before)


def test_cuda_without_a_gpu_names_cause_and_cure(monkeypatch, platforms):
    monkeypatch.setattr(machine, "has_nvidia_gpu", lambda: False)
    platforms("cuda")
    with pytest.raises(InputError, match=r"JAX_PLATFORMS=cuda .* sees none.*unset JAX_PLATFORMS"):
        sharding.start_jax()


@pytest.mark.parametrize(("chosen", "cure"), [("", "exrec_jax[cuda]"), ("cpu", "unset JAX_PLATFORMS")])
def test_an_idle_gpu_gets_one_warning(monkeypatch, platforms, caplog, chosen, cure):
    monkeypatch.setattr(machine, "has_nvidia_gpu", lambda: True)
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    platforms(chosen)
    sharding._warn_of_idle_gpu.cache_clear()
    sharding.start_jax()
    sharding.start_jax()
    [warning] = caplog.messages
    assert cure in warning


@pytest.mark.parametrize(("variables", "preallocates"), [({}, False), ({"XLA_PYTHON_CLIENT_PREALLOCATE": "1"}, True)])
def test_gpu_memory_is_preallocated_only_on_request(monkeypatch, variables, preallocates):
    from jaxlib.xla_client import generate_pjrt_gpu_plugin_options

    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if "PREALLOCATE" not in k} | variables)
    sharding.start_jax()
    assert generate_pjrt_gpu_plugin_options()["preallocate"] == preallocates

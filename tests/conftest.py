import functools
import gc
import importlib.metadata
import os
import pathlib
import sys
import tempfile

import pytest
from hypothesis import settings

from tests import processes, tiny

os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
# Tiny models spend their time in the compiler, so tests turn its optimiser down and keep all that it makes.
os.environ.setdefault("EXREC_CACHE", os.path.join(tempfile.gettempdir(), f"exrec-test-cache-{os.getuid()}"))
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", os.path.join(os.environ["EXREC_CACHE"], "compiled"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
# Where packages were installed without bytecode, each new process would compile JAX's source again.
if os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
    sys.dont_write_bytecode = False
    sys.pycache_prefix = os.environ.setdefault(
        "PYTHONPYCACHEPREFIX", os.path.join(os.environ["EXREC_CACHE"], "bytecode")
    )
# On a GPU, exact comparisons need full precision and a fixed order of sums, and several processes share its memory.
os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")
_XLA_FLAGS = "--xla_gpu_deterministic_ops=true"
# These halve the compiler's time on a CPU. XLA aborts on a flag that it does not know, hence the version.
if importlib.metadata.version("jaxlib").startswith("0.10."):
    _XLA_FLAGS += " --xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
os.environ.setdefault("XLA_FLAGS", _XLA_FLAGS)
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Tracing makes millions of objects that live on, and the collector would keep visiting them.
gc.set_threshold(200_000)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.run_files")
pytest_plugins = ["tests.review_files"]


@pytest.fixture(scope="session")
def shared_data():
    """The folder of third-party data, which cannot be redistributed."""
    folder = pathlib.Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the third-party data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def tiny_corpus(tmp_path_factory):
    from exrec_jax.data.corpus.format import write_corpus

    folder = tmp_path_factory.mktemp("tiny") / "corpus"
    write_corpus(tiny.corpus(), folder)
    return folder


@pytest.fixture(scope="session")
def tiny_gpt2(tmp_path_factory):
    return tiny.write_gpt2(tmp_path_factory.mktemp("gpt2"))


@pytest.fixture(scope="session")
def tiny_runs(tmp_path_factory, tiny_corpus, tiny_gpt2):
    """Returns a model's run of eight steps, by its name. Copy it before changing it."""
    import exrec_jax

    @functools.cache
    def trained(name):
        folder = tmp_path_factory.mktemp("tiny") / "run"
        exrec_jax.train_model(tiny.settings(name, tiny_gpt2), data=tiny_corpus, workdir=folder)
        return folder

    return trained


@pytest.fixture(scope="session")
def tiny_run(tiny_runs):
    """A Diffusion-EXR run of eight steps. Copy it before changing it."""
    return tiny_runs("diffusion")


@pytest.fixture(scope="session")
def on_one_cpu(tmp_path_factory, tiny_corpus):
    """Returns a run to compare other processes' runs with: the one given or, if an accelerator made that, a new one."""
    import jax

    def trained(chosen, run):
        if jax.default_backend() == "cpu" and jax.device_count() == 1:
            return run
        folder = tmp_path_factory.mktemp("cpu")
        config = tiny.write_config(folder / "tiny.py", chosen)
        status, output = processes.exrec(
            "train", "--config", config, "--data", tiny_corpus, "--workdir", folder / "run"
        )
        assert status == 0, output
        return folder / "run"

    return trained

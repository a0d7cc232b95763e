import os
import pathlib
import tempfile

import pytest
from hypothesis import settings

from tests import tiny

os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
# Tiny models spend their time in the compiler, so tests turn its optimiser down and keep all that it makes.
os.environ.setdefault("EXREC_CACHE", os.path.join(tempfile.gettempdir(), f"exrec-test-cache-{os.getuid()}"))
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", os.path.join(os.environ["EXREC_CACHE"], "compiled"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
# On a GPU, exact comparisons need full precision and a fixed order of sums, and several processes share its memory.
os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")
os.environ.setdefault("XLA_FLAGS", "--xla_gpu_deterministic_ops=true")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of third-party data, which cannot be redistributed."""
    folder = pathlib.Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the third-party data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def tiny_corpus(tmp_path_factory):
    from exrec_jax.data.corpus import write_corpus

    folder = tmp_path_factory.mktemp("tiny") / "corpus"
    write_corpus(tiny.corpus(), folder)
    return folder


@pytest.fixture(scope="session")
def tiny_gpt2(tmp_path_factory):
    return tiny.write_gpt2(tmp_path_factory.mktemp("gpt2"))


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory, tiny_corpus):
    """A Diffusion-EXR run of eight steps. Copy it before changing it."""
    import exrec_jax

    folder = tmp_path_factory.mktemp("tiny") / "run"
    exrec_jax.train_model(tiny.settings("diffusion"), data=tiny_corpus, workdir=folder)
    return folder

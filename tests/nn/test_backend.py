import logging
import threading
import types

import jax
import pytest

from exrec_jax.config.loading import load_config
from exrec_jax.nn import backend
from exrec_jax.runs.folder import RunFolder
from exrec_jax.runs.resuming import with_dtype
from exrec_jax.system import machine
from tests import tiny


@pytest.mark.parametrize(
    ("platform", "capability", "dtype"),
    [
        ("cpu", "fma avx2", "float32"),
        ("cpu", "avx2 avx512f avx512_vnni", "float32"),
        ("cpu", "avx2 avx512_bf16 avx512f", "bfloat16"),
        ("cpu", "avx2 amx_bf16", "bfloat16"),
        ("cpu", None, "float32"),
        ("tpu", None, "bfloat16"),
        ("gpu", "9.0", "bfloat16"),
        ("gpu", "7.5", "float32"),
    ],
)
def test_auto_is_bfloat16_where_the_chip_has_instructions_for_it(platform, capability, dtype, monkeypatch, tmp_path):
    if capability:
        (tmp_path / "cpuinfo").write_text(f"processor\t: 0\nflags\t\t: {capability}\n")
    monkeypatch.setattr(backend, "_CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(backend, "_this_cpu", backend._this_cpu.__wrapped__)
    device = types.SimpleNamespace(platform=platform, compute_capability=capability)
    monkeypatch.setattr(jax, "local_devices", lambda: [device])
    assert (backend.resolve_dtype("auto"), backend.resolve_dtype("float32")) == (dtype, "float32")
    assert backend.current().packs_tokens == (platform == "cpu")


@pytest.mark.xdist_group("nrt")
def test_a_run_keeps_its_type_on_another_backend_and_a_new_one_records_the_backend_s(tiny_runs, tmp_path):
    config, stored = load_config(tiny.settings("nrt"), {"train.dtype": "auto"}), tiny_runs("nrt")
    with backend.assuming(backend.GPU):
        found = [with_dtype(RunFolder(folder), config).train.dtype for folder in (stored, tmp_path / "new")]
    assert found == ["float32", "bfloat16"]


@pytest.mark.parametrize(("platforms", "expected"), [("cpu", False), ("cuda,cpu", True), ("", True)])
def test_an_accelerator_is_expected_if_named_or_installed(platforms, expected, tmp_path, monkeypatch):
    (tmp_path / "jax_plugins").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("JAX_PLATFORMS", platforms)
    assert machine.expects_accelerator() == expected


def test_a_slow_compilation_is_named_while_it_lasts_and_when_it_ends(monkeypatch, caplog):
    def training_step(x):
        return x + 1

    reminded, say = threading.Event(), backend._say
    monkeypatch.setattr(backend, "QUIET_SECONDS", 0)
    monkeypatch.setattr(backend, "_say", lambda *parts: (say(*parts), reminded.set()))
    step = backend.jit(training_step)

    def hold_up(event, value, **details):
        assert "backend_compile" not in event or reminded.wait(60)

    jax.monitoring.register_scalar_listener(hold_up)
    try:
        with caplog.at_level(logging.INFO, "exrec_jax"):
            step(1)
    finally:
        jax.monitoring.unregister_scalar_listener(hold_up)
    assert [message.rsplit("'", 1)[0] for message in caplog.messages] == [
        "Compiling 'training step",
        "Compiled 'training step",
    ]

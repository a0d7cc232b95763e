"""Every model on four CPU devices: the papers' in two real processes on loopback, and the rest in one."""

import contextlib
import functools
import shutil

import pytest

from exrec_jax.__main__ import main
from exrec_jax.models.registry import registered
from tests import run_files, tiny
from tests.processes import Command, exrec, two_hosts

PAPERS = ("cvae", "diffusion")


def each(names):
    return pytest.mark.parametrize("name", [pytest.param(n, marks=pytest.mark.xdist_group(n)) for n in names])


@each(PAPERS)
def test_two_hosts_match_one_device_in_both_modes_and_score_every_row_once(
    name, tiny_runs, on_one_cpu, tiny_corpus, tmp_path
):
    config, modes = tiny.write_config(tmp_path / "tiny.py", tiny.settings(name)), ("data", "fsdp")
    flags = ["train", f"--config={config}", f"--data={tiny_corpus}"]
    first, second = ([*flags, f"--workdir={tmp_path / mode}", f"--set=sharding.mode={mode}"] for mode in modes)
    # One pair of processes trains in both modes, which spares tracing the model again.
    start = functools.partial(Command, *second, devices=2, before=functools.partial(main, first))
    with contextlib.ExitStack() as stack:
        hosts = [stack.enter_context(start(variables=variables)) for variables in two_hosts()]
        for host, reports in zip(hosts, (2, 0), strict=True):
            status, output = host.finish()
            assert (status, output.count("Some explanations")) == (0, reports), output
    pairs = tiny.corpus().splits["test"].select(["user", "item"]).to_pylist()
    reference = on_one_cpu(tiny.settings(name), tiny_runs(name))
    for run in (tmp_path / mode for mode in modes):
        assert (run_files.manifest(run)["process_count"], run_files.manifest(run)["device_count"]) == (2, 4)
        assert [{"user": row["user"], "item": row["item"]} for row in run_files.predictions(run)] == pairs
        run_files.assert_agree(run, reference)


@each(name for name in registered() if name not in PAPERS)
def test_four_devices_resume_one_devices_run_and_agree_with_it(
    name, tiny_runs, on_one_cpu, tiny_corpus, tiny_gpt2, tmp_path
):
    chosen = tiny.settings(name, tiny_gpt2)
    one = on_one_cpu(chosen, tiny_runs(name))
    earlier, last = run_files.checkpoints(one)
    four = shutil.copytree(one, tmp_path / "run", ignore=shutil.ignore_patterns("eval"))
    shutil.rmtree(four / "checkpoints" / str(last))
    config = tiny.write_config(tmp_path / "tiny.py", chosen)
    status, output = exrec("train", "--config", config, "--data", tiny_corpus, "--workdir", four, devices=4)
    assert status == 0, output
    assert (run_files.manifest(four)["device_count"], run_files.manifest(four)["resumed_from_step"]) == (4, earlier)
    run_files.assert_agree(four, one)

import os
import re
import signal
import subprocess
import sys

import pytest
from etils import epath

from exrec_jax.jobs import sweep
from exrec_jax.jobs.sweep import parse_entries, plan_jobs
from exrec_jax.reporting.published import PUBLICATIONS
from exrec_jax.reproduce import main
from tests.reporting.made_runs import make_run

# Exits with the status that train.max_steps gives, or notes that it ran.
STAND_IN = """
import pathlib, sys
for status in (1, 2):
    if f"train.max_steps={status}" in sys.argv:
        print("the trainer's own message", file=sys.stderr)
        sys.exit(status)
print("the trainer's own scores")
pathlib.Path(sys.argv[sys.argv.index("--workdir") + 1] + ".started").touch()
"""


@pytest.fixture(autouse=True)
def stand_in_trainer(monkeypatch):
    monkeypatch.setattr(sweep, "TRAIN_COMMAND", (sys.executable, "-c", STAND_IN))


def test_a_config_can_have_its_own_name_settings_and_seeds():
    entries = parse_entries(["configs/small_nrt.py", "small_peter", "name=A+", "model.keywords=feature", "seeds=7"])
    jobs = plan_jobs(entries, epath.Path("out"), data="d", seeds=[0, 1], splits=[3], settings=["train.max_steps=9"])
    assert [job.workdir.name for job in jobs] == ["small_nrt-seed0-split3", "A+-seed7-split3", "small_nrt-seed1-split3"]
    assert " ".join(jobs[1].arguments) == (
        "--config small_peter --data d --workdir out/A+-seed7-split3 "
        "--set train.max_steps=9 --set model.keywords=feature --set seed=7 --set data.split_index=3"
    )


def test_a_sweep_ends_in_its_table_with_the_published_figures(tmp_path, capfd):
    for split in (1, 2):
        make_run(tmp_path / f"tripadvisor_peter-seed0-split{split}", split_index=split)
    assert main(["--config", "tripadvisor_peter", "--splits", "1", "2", "--jobs", "2", "--out", str(tmp_path)]) == 0
    out = capfd.readouterr().out
    assert out.startswith("| run") and len(list(tmp_path.glob("*.started"))) == 2
    assert re.search(r"\| tripadvisor_peter +\| nothing +\| +2 \|", out) and "2 splits" in out
    assert re.search(r"\| Diffusion-EXR +\| reference +\| Diffusion-EXR paper, Table 2 .* 25\.42 ", out)
    assert "another scorer" in out and "Yelp" not in out


def test_one_failed_run_does_not_stop_the_others(tmp_path, capsys):
    assert main(["--config", "small_nrt", "train.max_steps=1", "small_peter", "--out", str(tmp_path)]) == 1
    out, err = capsys.readouterr()
    assert "1 of 2 runs failed" in err and "small_nrt-seed0" in err and not out
    assert (tmp_path / "small_peter-seed0.started").exists()


def test_a_trainer_is_told_to_stop_when_the_sweep_is_killed(tmp_path):
    """The trainer's config waits for SIGTERM, and its standard error closes only when it has ended."""
    config = tmp_path / "waiting.py"
    config.write_text("import sys, time\nprint('begun', file=sys.stderr, flush=True)\ntime.sleep(600)\n")
    code = (
        "import sys; from etils import epath; from exrec_jax.jobs import sweep;"
        "sweep.run_jobs([sweep.Job('row', sys.argv[1], None, epath.Path(sys.argv[2]), [])], 1)"
    )
    with subprocess.Popen([sys.executable, "-c", code, config, tmp_path / "run"], stderr=subprocess.PIPE) as parent:
        assert b"begun\n" in parent.stderr
        parent.kill()
        parent.communicate(timeout=300)
    assert parent.returncode == -signal.SIGKILL


def test_on_sigterm_a_sweep_waits_for_its_trainer_to_save_and_starts_no_other(tmp_path):
    trainer = """
import os, pathlib, signal, sys, time
os.kill(os.getppid(), signal.SIGTERM)
sys.stdin.read()
time.sleep(0.2)
pathlib.Path(sys.argv[-1]).touch()
"""
    jobs = [sweep.Job("row", "config", None, epath.Path(tmp_path / name), []) for name in "ab"]
    with pytest.raises(SystemExit) as stopped:
        sweep.run_jobs(jobs, 1, [sys.executable, "-c", trainer])
    assert stopped.value.code == 143 and [path.name for path in tmp_path.iterdir()] == ["a"]


# Waits until as many trainers run as argv[1] says, and notes the GPUs that it was given.
SIDE_BY_SIDE = """
import os, pathlib, sys, time
run = pathlib.Path(sys.argv[sys.argv.index("--workdir") + 1])
run.write_text(os.environ.get("CUDA_VISIBLE_DEVICES", "all"))
while len(list(run.parent.iterdir())) < int(sys.argv[1]):
    time.sleep(0.01)
"""


@pytest.mark.parametrize(
    ("visible", "at_once", "expected"),
    [("5,7,2", 3, "2 5 7"), ("5,7", 3, "5 5 7"), ("5,7", 1, "5,7 5,7 5,7"), (None, 3, "0 1 2"), ("", 3, "")],
)
def test_runs_side_by_side_get_a_gpu_each(tmp_path, monkeypatch, visible, at_once, expected):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\nprintf '0\\n1\\n2\\n3\\n'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    (out := tmp_path / "out").mkdir()
    jobs = [sweep.Job("row", "config", None, epath.Path(out / name), []) for name in "abc"]
    sweep.run_jobs(jobs, at_once, [sys.executable, "-c", SIDE_BY_SIDE, str(at_once)])
    assert sorted(gpus for run in out.iterdir() for gpus in run.read_text().split()) == expected.split()


def test_the_parent_of_the_trainers_starts_no_backend(tmp_path):
    make_run(tmp_path / "small_cvae-seed0")
    code = f"""
import sys
from exrec_jax import reproduce, tune
from exrec_jax.jobs import sweep, tuning
sweep.TRAIN_COMMAND = (sys.executable, "-c", "")
assert reproduce.main(["--config", "small_cvae", "--out", {str(tmp_path)!r}]) == 0
tuning.plan_trials("tripadvisor_diffusion", [], ["model.layers=1,2"], None)
"""
    # JAX fails as soon as it is asked for a device of this platform.
    subprocess.run([sys.executable, "-c", code], env={**os.environ, "JAX_PLATFORMS": "absent"}, check=True)


def test_bad_input_stops_the_sweep_with_the_trainers_message(tmp_path, capsys):
    flags = ["--config", "small_nrt", "train.max_steps=2", "--seeds", *"01234", "--jobs", "2"]
    assert main([*flags, "--out", str(tmp_path)]) == 2
    err = capsys.readouterr().err
    assert "the trainer's own message" in err and "[5/5]" not in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a a", "Two rows are called a"),
        ("k=v a", "before any config"),
        ("a seeds=x", "whole numbers"),
        ("a name=../b", "without slashes"),
        ("a --set seed=3", "Use --seeds"),
        ("tripadvisor_cvae yelp_cvae", "differ in data.path"),
        ("small_nrt small_peter eval.protocol=standard", "differ in eval.protocol"),
        ("small_nrt small_peter train.max_step=3", "Did you mean 'train.max_steps'"),
        ("small_nrt --against b", "No row is called 'b'"),
        ("small_nrt --metrics blue", "Unknown metric"),
        ("a --jobs 0", "1 or more"),
    ],
)
def test_slips_are_caught_before_any_training(tmp_path, capsys, arguments, message):
    assert main(["--out", str(tmp_path), "--config", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_published_figures_are_rows_of_the_papers_tables(shared_data):
    for publication in PUBLICATIONS:
        paper = {"Diffusion-EXR": "diffusion-exr", "Disentangled": "disentangled-cvae"}.get(
            publication.source.split()[0]
        )
        for _, _, figures in publication.systems:
            assert len(figures.split()) == len(publication.metrics.split())
            if paper:
                text = (shared_data.parent / "papers" / f"{paper}.txt").read_text(encoding="utf-8")
                assert figures in " ".join(re.sub(r"</?b>|\$|\(.*?\)", " ", text).split())

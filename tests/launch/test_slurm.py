import pytest

RUN = ["run", "--venv", "my env"]


@pytest.fixture
def ready(stage):
    stage.run("slurm.sh", "setup", "--venv", "my env")
    return stage


def test_each_gpu_gets_a_task_with_the_same_intact_flags(ready, awkward_flags):
    assert ready.calls("python")[0][-1] == "jax[cuda12]"
    ready.run("slurm.sh", *RUN, "--nodes", "2", "--gpus", "3", "--sbatch", "--comment=a b", "--", *awkward_flags)
    assert {"--gres=gpu:3", "--comment=a b", "--requeue"} <= set(ready.calls("sbatch")[0])
    assert ready.calls("exrec") == [["train", *awkward_flags, "--set", "sharding.multihost=true"]] * 6
    assert not ready.calls("scontrol")


@pytest.mark.parametrize(
    ("status", "restarted", "state", "signal", "requeued"),
    [
        pytest.param(143, 0, "RUNNING", "none", True, id="warned"),
        pytest.param(143, 20, "RUNNING", "none", False, id="warned too often"),
        pytest.param(143, 0, "COMPLETING", "TERM", False, id="cancelled"),
        pytest.param(143, 0, "COMPLETING", "none", False, id="cancelled, and the tasks heard first"),
        pytest.param(1, 0, "RUNNING", "none", False, id="failed"),
    ],
)
def test_a_job_requeues_itself_only_after_a_warning(ready, status, restarted, state, signal, requeued):
    ready.script(statuses=[str(status)], states=state, signals=signal)
    ready.env["SLURM_RESTART_COUNT"] = str(restarted)
    ready.run("slurm.sh", *RUN, "--", "--config", "small_cvae", status=status)
    assert ready.calls("scontrol") == [["requeue", "77"]] * requeued


def test_the_first_task_to_exit_does_not_end_the_others(ready):
    ready.script(statuses=["143 143"])
    ready.run("slurm.sh", *RUN, "--gpus", "2", "--", "--config", "small_cvae", status=143)
    assert len(ready.calls("exrec")) == 2


def test_a_dry_run_prints_commands_that_a_shell_reads_back(stage, awkward_flags):
    printed = stage.dry_run("slurm.sh", *RUN, "--", *awkward_flags)
    assert printed[0] == "sbatch"
    assert printed[printed.index("train") + 1 : -2] == awkward_flags
    assert "jax[cuda13]" in stage.dry_run("slurm.sh", "setup", "--cuda", "13")


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ([], "Choose setup or run"),
        (["run"], "with --config"),
        (["run", "--config", "x"], "go after '--'"),
        (["run", "--gpus", "0", "--", "--config", "x"], "from 1 up"),
        (["run", "--sbatch", "gpu", "--", "--config", "x"], "one option in one word"),
        (["run", "--", "--config", "x"], "slurm.sh setup"),
        (["setup", "--cuda", "14"], "12 or 13"),
        (["setup", "--python", "false"], "3.11 or newer"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(stage, arguments, reason):
    assert reason in stage.run("slurm.sh", *arguments, status=2)[1]
    assert not (stage.folder / "calls").exists()

import shlex

import pytest

SLICE = ["hotel", "--zone", "us-west4-a", "--type", "v5litepod-16"]
FLAGS = ["--config", "small_diffusion", "--workdir=gs://b/run"]


@pytest.fixture
def ready(stage):
    stage.run("tpu.sh", "create", *SLICE, "--spot")
    stage.run("tpu.sh", "setup", *SLICE)
    return stage


def changes(stage):
    return [call[3] for call in stage.calls("gcloud") if call[3] != "describe"]


def test_create_waits_until_the_slice_is_active(stage):
    stage.script(states="WAITING_FOR_RESOURCES error PROVISIONING ACTIVE")
    stage.run("tpu.sh", "create", *SLICE, "--spot", "--project", "p")
    assert {"--spot", "--project=p", "--runtime-version=v2-alpha-tpuv5-lite"} <= set(stage.calls("gcloud")[0])
    assert len(stage.calls("sleep")) == 3


@pytest.mark.parametrize(("states", "reason"), [("FAILED", "is FAILED"), ("error " * 5, "is UNKNOWN")])
def test_create_reports_a_slice_that_never_comes(stage, states, reason):
    stage.script(states=states)
    assert reason in stage.run("tpu.sh", "create", *SLICE, status=1)[1]


def test_every_worker_gets_the_checkout_and_the_same_intact_flags(ready, awkward_flags):
    assert sum(call[-2:] == [".[gcs]", "jax[tpu]"] for call in ready.calls("uv")) == 2
    ready.run("tpu.sh", "run", *SLICE, "--", *awkward_flags)
    assert ready.calls("exrec") == [["train", *awkward_flags, "--set", "sharding.multihost=true"]] * 2
    source = ready.folder / "worker 1" / "exrec" / "source"
    assert all((source / name).exists() for name in ("pyproject.toml", "exrec_jax/train.py", "configs/small_cvae.py"))
    assert not list(ready.folder.rglob("touched"))


def test_a_preempted_slice_is_replaced_and_the_same_command_runs_again(ready):
    ready.script(statuses=["143", "1"], states="ACTIVE SUSPENDING SUSPENDED PROVISIONING")
    ready.run("tpu.sh", "run", *SLICE, "--spot", "--", *FLAGS)
    assert changes(ready) == ["ssh", "delete", "create", "scp", "ssh", "ssh"]
    assert ready.calls("exrec") == [["train", *FLAGS, "--set", "sharding.multihost=true"]] * 4


@pytest.mark.parametrize("status", [1, 2])
def test_a_failure_on_a_living_slice_is_not_retried(ready, status):
    ready.script(statuses=[str(status)] * 2)
    ready.run("tpu.sh", "run", *SLICE, "--spot", "--", *FLAGS, status=status)
    assert changes(ready) == ["ssh"]


def test_replacements_are_limited(ready):
    ready.script(statuses=["143 143"] * 2, states="SUSPENDED ACTIVE SUSPENDED")
    ready.run("tpu.sh", "run", *SLICE, "--spot", "--restarts", "1", "--", *FLAGS, status=143)
    assert changes(ready).count("create") == 1


def test_a_slice_that_its_owner_deleted_is_not_replaced(ready):
    ready.script(statuses=["143"] * 2, states="SUSPENDING SUSPENDED", initiators="USER")
    ready.run("tpu.sh", "run", *SLICE, "--spot", "--", *FLAGS, status=143)
    assert changes(ready) == ["ssh"]


@pytest.mark.parametrize(
    ("link", "status", "reported"), [("holds", 255, 1), ("drops-at-the-end", 0, 0), ("refused drops-at-the-end", 2, 2)]
)
def test_a_command_that_gcloud_sends_again_trains_once(ready, link, status, reported):
    ready.script(statuses=[str(status)] * 2, links=[link] * 2)
    ready.run("tpu.sh", "run", *SLICE, "--", *FLAGS, status=reported)
    assert len(ready.calls("exrec")) == 2


def test_a_lost_connection_is_not_mistaken_for_the_end_of_training(ready):
    ready.script(links=["holds", "refused " * 10])
    assert "may be going on" in ready.run("tpu.sh", "run", *SLICE, "--", *FLAGS, status=255)[1]


@pytest.mark.parametrize("link", ["holds", "drops"])
def test_after_stop_nothing_trains_until_the_next_run(ready, link):
    ready.script(statuses=["wait"] * 2, links=[link] * 2, states="SUSPENDED")
    with ready.start("tpu.sh", "run", *SLICE, "--spot", "--", *FLAGS) as running:
        assert [running.stdout.readline() for _ in range(2)] == ["training\n"] * 2
        ready.run("tpu.sh", "stop", *SLICE)
        assert running.wait(120) == 143
    assert len(ready.calls("exrec")) == 2
    assert ready.run("tpu.sh", "stop", *SLICE)[1].count("Nothing is training") == 2
    ready.run("tpu.sh", "run", *SLICE, "--", *FLAGS)
    assert len(ready.calls("exrec")) == 4


def test_stop_also_ends_a_run_that_is_waiting_its_turn(ready):
    ready.script(statuses=["wait"] * 2)
    with ready.start("tpu.sh", "run", *SLICE, "--", *FLAGS) as first:
        assert [first.stdout.readline() for _ in range(2)] == ["training\n"] * 2
        with ready.start("tpu.sh", "run", *SLICE, "--", *FLAGS) as second:
            assert all("Waiting for it" in second.stdout.readline() for _ in range(2))
            ready.run("tpu.sh", "stop", *SLICE)
            assert (first.wait(120), second.wait(120)) == (143, 143)
    assert len(ready.calls("exrec")) == 2


def test_setup_leaves_the_source_alone_until_the_trainer_ends(ready):
    ready.script(statuses=["wait"] * 2)
    (in_use := ready.folder / "worker 0/exrec/source/in use").touch()
    with ready.start("tpu.sh", "run", *SLICE, "--", *FLAGS) as running:
        assert [running.stdout.readline() for _ in range(2)] == ["training\n"] * 2
        with ready.start("tpu.sh", "setup", *SLICE) as installing:
            assert all("Waiting for it" in installing.stderr.readline() for _ in range(2))
            assert in_use.exists()
            ready.run("tpu.sh", "stop", *SLICE)
            assert installing.wait(120) == 0
    assert not in_use.exists()


@pytest.mark.parametrize("has_key", [False, True])
def test_the_users_agent_serves_if_it_has_the_key_and_is_never_changed(ready, has_key):
    keys = str(ready.folder / ".ssh" / ("google_compute_engine" if has_key else "id_ed25519"))
    ready.script(agent=keys)
    ready.env["SSH_AUTH_SOCK"] = str(ready.folder / "agent")
    ready.run("tpu.sh", "setup", *SLICE)
    assert ready.calls("ssh-agent") == ([] if has_key else [["-s"], ["-k"]])
    assert (ready.folder / "agent").read_text() == keys


def test_a_dry_run_prints_commands_that_a_shell_reads_back(stage, awkward_flags):
    *ssh, command = stage.dry_run("tpu.sh", "run", *SLICE, "--spot", "--", *awkward_flags)
    assert ssh[:8] == ["gcloud", "compute", "tpus", "tpu-vm", "ssh", "hotel", "--zone=us-west4-a", "--worker=all"]
    assert shlex.split(command.removeprefix("--command="))[4:-2] == awkward_flags
    assert "--ssh-flag=-oServerAliveInterval=30" in ssh
    assert stage.dry_run("tpu.sh", "fetch", "gs://b/my run", "a b")[:5] == [
        *("gcloud", "storage", "rsync", "gs://b/my run", "a b")
    ]
    for action, word in {"create": "--node-id=hotel", "setup": "scp", "stop": "ssh", "delete": "--force"}.items():
        assert word in stage.dry_run("tpu.sh", action, *SLICE)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ([], "Choose create"),
        (["create", "hotel"], "Give --zone"),
        (["create", "hotel", "--zone"], "--zone needs a value"),
        (["create", *SLICE[:3]], "Give --type"),
        (["create", *SLICE[:3], "--type", "v4-8"], "Give --runtime"),
        (["run", *SLICE, "--config", "x"], "go after '--'"),
        (["run", *SLICE, "--", "--workdir", "runs/x"], "--workdir gs://"),
        (["run", *SLICE[:3], "--spot", "--", *FLAGS], "Give --type"),
        (["run", *SLICE, "--restarts", "many", "--", *FLAGS], "whole number"),
        (["fetch", "runs/x", "here"], "fetch takes gs://"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(stage, arguments, reason):
    assert reason in stage.run("tpu.sh", *arguments, status=2)[1]
    assert not (stage.folder / "calls").exists()

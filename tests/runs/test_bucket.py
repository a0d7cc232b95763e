"""Runs and corpora on gs://, against a stand-in. Clients read their settings once, so they run in other processes."""

import importlib.util
import json
import pathlib
import subprocess
import sys
import textwrap

import pytest

from exrec_jax.runs.folder import RunFolder
from exrec_jax.system.errors import InputError
from tests import tiny
from tests.processes import two_hosts
from tests.runs.bucket import BUCKET, serving_bucket

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("gcsfs"), reason="needs gcsfs: the extra 'gcs'")

ROOT = f"gs://{BUCKET}"


@pytest.fixture
def bucket():
    with serving_bucket() as bucket:
        yield bucket
    assert bucket.strays == []


def start(bucket, code, *arguments, **variables):
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        env=bucket.environment() | variables,
        cwd=pathlib.Path(__file__).parents[2],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def finish(process):
    try:
        out = process.communicate(timeout=900)[0]
    finally:
        process.kill()
    assert process.returncode == 0
    return out


def test_a_run_in_a_bucket_trains_resumes_evaluates_and_explains_like_one_on_disk(bucket, tiny_run, tmp_path):
    chosen = tiny.settings("diffusion")
    chosen["train"]["tensorboard"] = True
    config, run = tiny.write_config(tmp_path / "tiny.py", chosen), f"{ROOT}/my run"
    flags = ["--config", config, "--data", f"{ROOT}/corpus", "--workdir", run]
    code = f"""
        import sys
        from exrec_jax import train
        from exrec_jax.data.corpus.format import write_corpus
        from tests import tiny

        write_corpus(tiny.corpus(), "{ROOT}/corpus")
        sys.exit(train.main([*sys.argv[1:], "--set", "train.max_steps=6"]))
    """
    finish(start(bucket, code, *flags))
    newest = [name for name in bucket.names("my run/checkpoints/6/") if "/d/" in name]
    assert newest
    for name in newest:
        bucket.put(f"my run/checkpoints/6/{name}", b"damaged")
    bucket.put("my run/checkpoints/8/notes/metadata", b"left by a process that was killed while saving")

    code = f"""
        import sys
        import exrec_jax
        from exrec_jax import evaluate, train

        assert train.main(sys.argv[1:]) == 0
        assert evaluate.main(["{run}", "--split", "validation"]) == 0
        here, there = (exrec_jax.load(run).explain("u1", "i2") for run in ({str(tiny_run)!r}, "{run}"))
        assert here == there
    """
    finish(start(bucket, code, *flags))
    manifest = json.loads(bucket.read("my run/manifest.json"))
    assert (manifest["status"], manifest["resumed_from_step"]) == ("complete", 4)
    assert bucket.read("my run/eval/test/predictions.jsonl") == (tiny_run / "eval/test/predictions.jsonl").read_bytes()
    logs = bucket.read("my run/metrics.jsonl"), (tiny_run / "metrics.jsonl").read_bytes()
    there, here = ([json.loads(line)["loss"] for line in log.splitlines()] for log in logs)
    assert there == here
    assert {name.split("/")[0] for name in bucket.names("my run/checkpoints/")} == {"6", "8", "damaged-6"}
    assert bucket.names("my run/eval/validation/")
    assert any(bucket.read(f"my run/tensorboard/{name}") for name in bucket.names("my run/tensorboard/"))
    assert "my run/train.lock" not in bucket.objects


HOLD_LEASE = f"""
    import signal, sys, time
    from exrec_jax.system.errors import InputError, TrainingError
    from exrec_jax.runs import lock
    from exrec_jax.system.storage import as_path

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job inherits SIG_IGN.
    lock._HEARTBEAT_SECONDS = float(sys.argv[1])
    folder = as_path("{ROOT}/run")
    for _ in sys.stdin:
        list(folder.iterdir())
        try:
            with lock.exclusive(folder):
                print("held", flush=True)
                input()
            print("released", flush=True)
        except InputError:
            print("refused", flush=True)
        except TrainingError:
            print("lost", flush=True)
"""


def tell(process):
    print(file=process.stdin, flush=True)
    return process.stdout.readline().strip()


def test_a_lease_keeps_a_second_trainer_out_until_it_is_released_or_abandoned(bucket):
    bucket.put("run/manifest.json", b"{}")
    # The second waits long for a heartbeat, so that a busy machine cannot make the first look dead.
    with start(bucket, HOLD_LEASE, 0.1) as first, start(bucket, HOLD_LEASE, 4) as second:
        try:
            assert [tell(first), tell(second)] == ["held", "refused"]
            assert [tell(first), tell(second)] == ["released", "held"]
            second.kill()
            second.wait()
            assert "run/train.lock" in bucket.objects
            assert [tell(first), tell(first)] == ["held", "released"]
        finally:
            first.kill()
            second.kill()
    assert "run/train.lock" not in bucket.objects


@pytest.mark.parametrize("before", [None, b"an abandoned lease"])
def test_a_trainer_that_is_overtaken_between_reading_and_writing_the_lease_is_refused(bucket, monkeypatch, before):
    def overtaken(method, target, *rest, answer=bucket.answer):
        if "/upload/" in target:
            bucket.put("run/train.lock", b"a quicker trainer")
        return answer(method, target, *rest)

    bucket.put("run/manifest.json", b"{}")
    if before:
        bucket.put("run/train.lock", before)
    monkeypatch.setattr(bucket, "answer", overtaken)
    with start(bucket, HOLD_LEASE, 0.01) as trainer:
        assert tell(trainer) == "refused"
    assert bucket.read("run/train.lock") == b"a quicker trainer"


def test_a_trainer_whose_lease_was_taken_over_stops_and_leaves_it_to_the_other(bucket):
    bucket.put("run/manifest.json", b"{}")
    with start(bucket, HOLD_LEASE.replace("input()", "while True: time.sleep(0.01)"), 0.05) as trainer:
        try:
            assert tell(trainer) == "held"
            with bucket.turn:
                bucket.put("run/train.lock", b"another trainer")
            assert trainer.stdout.readline() == "lost\n"
        finally:
            trainer.kill()
    assert bucket.read("run/train.lock") == b"another trainer"


def test_a_host_sees_the_checkpoint_that_another_has_just_written(bucket):
    code = f"""
        import sys
        from exrec_jax.runs.folder import RunFolder

        folder = RunFolder("{ROOT}/run").checkpoints
        for _ in sys.stdin:
            print(*sorted(entry.name for entry in folder.iterdir()), (folder / "8/done").exists(), flush=True)
    """
    bucket.put("run/checkpoints/4/done", b"yes")
    with start(bucket, code) as host:
        assert tell(host) == "4 False"
        bucket.put("run/checkpoints/8/done", b"yes")
        assert tell(host) == "4 8 True"


def test_every_host_reads_the_compiled_programs_in_a_bucket(bucket, tmp_path):
    code = """
        import os
        del os.environ["JAX_COMPILATION_CACHE_DIR"]
        from exrec_jax.nn import sharding
        from exrec_jax.system import machine
        from tests.processes import cache_hits

        sharding.join_hosts(False)
        sharding.start_jax()
        print(cache_hits(), machine.cache_folder("embeddings"))
    """
    chosen = {"EXREC_CACHE": f"{ROOT}/cache/", "XDG_CACHE_HOME": str(tmp_path), "JAX_PLATFORMS": "cpu"}
    first, second = (start(bucket, code, **chosen, **variables) for variables in two_hosts())
    try:
        last_lines = [finish(host).splitlines()[-1] for host in (first, second)]
    finally:
        second.kill()
    assert last_lines == [f"1 {tmp_path}/exrec_jax/embeddings"] * 2
    assert any("doubled" in name for name in bucket.names("cache/compiled/"))


def test_a_run_in_a_bucket_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    with pytest.raises(InputError, match=r"gcsfs.*pip install 'exrec_jax\[gcs\]'"):
        RunFolder(f"{ROOT}/run")

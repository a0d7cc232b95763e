import struct

import jax
import pytest
from tensorboardX.proto.event_pb2 import Event

from exrec_jax.__main__ import main
from tests import run_files

pytestmark = pytest.mark.xdist_group("nrt")


def events(path):
    """Reads TFRecords: a length, its checksum, the event, and its checksum."""
    data = path.read_bytes()
    while data:
        (length,) = struct.unpack("<Q", data[:8])
        yield Event.FromString(data[12 : 12 + length])
        data = data[16 + length :]


def test_tensorboard_gets_the_logs_numbers_and_a_profile(command, run):
    assert main([*command, "--set", "train.tensorboard=true", "train.profile=true", "train.max_steps=9"]) == 0
    (path,) = (run / "tensorboard").glob("events.out.tfevents.*")
    shown = {(value.tag, event.step): value.simple_value for event in events(path) for value in event.summary.value}
    logged = {(f"{line['split']}/loss", line["step"]): line["loss"] for line in run_files.log(run)}
    assert len(logged) == 9 + 2
    assert {key: shown[key] for key in logged} == pytest.approx(logged)
    (profile,) = (run / "tensorboard").glob("plugins/profile/*/*.xplane.pb")
    planes = jax.profiler.ProfileData.from_file(str(profile)).planes
    traced = {event.name for plane in planes for line in plane.lines for event in line.events}
    assert any("_step" in name for name in traced)
    # A traced Python call is named "$file:line function". That tracer can crash while a checkpoint is saved.
    assert not any(name.startswith("$") for name in traced)


def test_a_damaged_log_does_not_keep_a_run_from_going_on(command, begun):
    (begun / "metrics.jsonl").write_bytes(b"\xff{\n")
    assert main([*command, "--set", "train.tensorboard=true", "train.max_steps=9"]) == 0
    assert b'"step": 9' in (begun / "metrics.jsonl").read_bytes()
    assert main(["report", str(begun), "--out", str(begun / "report.html")]) == 0

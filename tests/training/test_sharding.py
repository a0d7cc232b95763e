"""What the devices exchange in a step, read from the compiled program."""

import dataclasses
from unittest import mock

import jax
import numpy as np
import pytest

from benchmarks import hlo
from exrec_jax.models.registry import registered
from exrec_jax.nn import backend
from exrec_jax.training import feed
from tests import processes, tiny
from tests.models.parts import Parts

pytestmark = pytest.mark.xdist_group("sharding")


def exchanged(settings, mode):
    """Returns the bytes that a step exchanges, those of its state and batch on each device, and the parameters'."""
    # At this size, padding to common shapes would be most of what both modes exchange.
    with backend.assuming(dataclasses.replace(backend.TPU, shares_shapes=False)):
        model = Parts(settings, {"sharding.mode": mode, "train.batch_size": 64})
        stepper = model.steppers()[-1]
        compiled = stepper.steps.lower(stepper.abstract_state, next(model.feed.blocks(0, 0, 1))[0], 0, 1).compile()
    parameters = sum(4 * leaf.size for leaf in jax.tree.leaves(model.network.shapes.params))
    return hlo.collective_bytes(compiled.as_text()), compiled.memory_analysis().argument_size_in_bytes, parameters


@pytest.fixture(scope="module")
def four_devices():
    with processes.worker(devices=4) as worker:
        yield worker


@pytest.mark.parametrize("name", registered())
def test_fsdp_holds_less_and_exchanges_at_most_three_times_as_much(name, four_devices, tiny_gpt2):
    settings = [tiny.settings(name, tiny_gpt2)] * 2
    (data, whole, parameters), (fsdp, share, _) = four_devices.map(exchanged, settings, ("data", "fsdp"))
    # A recurrent cell's gradients are summed at every word.
    assert parameters / 2 < data and (name in ("att2seq", "nete", "nrt") or data < 4 * parameters)
    assert fsdp <= 3 * data
    assert share < whole / 2


def first_blocks(settings):
    """Returns a block from rows that stay on the host, and one from rows on the devices."""
    blocks = []
    for room in (0, 2**30):
        with mock.patch.object(feed, "_room_on_a_device", return_value=room):
            block, _ = next(Parts(settings).feed.blocks(0, 0, 6))
        assert block[1].words.sharding.shard_shape(block[1].words.shape)[2] == 4
        blocks.append(jax.device_get(block))
    return blocks


@pytest.mark.parametrize("name", ["nrt", "diffusion"])
def test_four_devices_that_hold_the_rows_each_gather_their_part_of_a_block(name, four_devices):
    np.testing.assert_equal(*four_devices.submit(first_blocks, tiny.settings(name)).result())


def test_collectives_count_whole_arrays_for_each_trip_of_their_loop():
    text = """HloModule m
%body (p: f32[8]) -> f32[8] {
  %p = f32[8]{0} parameter(0)
  %part = f32[2]{0} reduce-scatter(%p), dimensions={0}, to_apply=%add
  %start = (f32[2]{0}, f32[8]{0}) all-gather-start(%part), dimensions={0}
  ROOT %done = f32[8]{0} all-gather-done(%start)
}
ENTRY %main (x: f32[8], y: bf16[3,5]) -> f32[8] {
  %x = f32[8]{0} parameter(0)
  %y = bf16[3,5]{1,0} parameter(1)
  %sum = bf16[3,5]{1,0} all-reduce(%y), to_apply=%add
  ROOT %loop = f32[8]{0} while(%x), condition=%go, body=%body, backend_config={"known_trip_count":{"n":"3"}}
}
"""
    assert hlo.collective_bytes(text) == 3 * (32 + 32) + 30

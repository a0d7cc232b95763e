"""Both papers' programs lower for hardware that is not here. Nothing is compiled or run."""

import dataclasses
import functools

import jax
import numpy as np
import pytest
from jax.sharding import AbstractMesh

from exrec_jax import sharding
from exrec_jax.batching.batches import budget_for
from exrec_jax.generation.generator import generate
from exrec_jax.training.step import Stepper
from tests import tiny
from tests.models.parts import Parts

MESH = AbstractMesh((8,), (sharding.AXIS,))
ROWS = np.arange(16)
SAMPLERS = {"diffusion": ("greedy", "beam", "sample", "diffusion"), "cvae": ("greedy", "beam", "sample")}


@functools.cache
def parts(name):
    return Parts(tiny.settings(name), {"train.dtype": "bfloat16", "sharding.mode": "fsdp"})


def abstract_batch(model, rows):
    batch = model.batch(rows, budget_for(ROWS[None], 8, model.conditions, model.targets))
    split = sharding.split_along(MESH, rows.ndim - 1)
    return sharding.with_shardings(batch, jax.tree.map(lambda _: split, batch))


def assert_lowers(function, *arguments):
    exported = jax.export.export(function, platforms=("tpu", "cuda"))(*arguments)
    assert (exported.platforms, exported.nr_devices) == (("tpu", "cuda"), 8)
    assert any("dot_general" in line and "bf16" in line for line in exported.mlir_module().splitlines())


@pytest.mark.parametrize("name", SAMPLERS)
def test_the_training_step_lowers_for_eight_tpus_and_gpus(name):
    model = parts(name)
    stepper = Stepper(model.config, model.network, model.config.model.stages()[0], 6, MESH)
    assert stepper.abstract_state.weights.tables["user"].sharding == sharding.split_along(MESH, 0)
    assert_lowers(stepper.step, stepper.abstract_state, *abstract_batch(model, ROWS[None]))


@pytest.mark.parametrize(("name", "sampler"), [(name, sampler) for name in SAMPLERS for sampler in SAMPLERS[name]])
def test_the_sampler_lowers_for_eight_tpus_and_gpus(name, sampler):
    model = parts(name)
    decode = dataclasses.replace(model.config.decode, sampler=sampler, block_repeats=True, samples=2)
    write = functools.partial(generate, model.network, decode, model.assets.tokenizer.never_generated)
    shapes = model.network.shapes
    weights = sharding.with_shardings(shapes, sharding.state_shardings(shapes, MESH, fully=True))
    assert_lowers(jax.jit(write, out_shardings=sharding.replicated(MESH)), weights, abstract_batch(model, ROWS)[0])

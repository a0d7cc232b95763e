"""An accelerator's branches agree with a CPU's when both run here, and lower for hardware that is not here."""

import collections
import dataclasses
import functools

import jax
import jax.extend
import numpy as np
import pytest
from jax.sharding import AbstractMesh, AxisType

from exrec_jax.data.batching.batches import Budget
from exrec_jax.jobs.benchmark.flops import product_flops
from exrec_jax.nn import backend, sharding
from exrec_jax.nn.packing import choose_budget
from exrec_jax.training import generator
from exrec_jax.training.losses import LossMeter
from exrec_jax.training.step import Stepper
from tests import tiny
from tests.models.parts import Parts

MESH = AbstractMesh((8,), (sharding.AXIS,), (AxisType.Auto,))
ROWS = np.arange(16)
SAMPLERS = {"diffusion": ("greedy", "beam", "sample", "diffusion"), "cvae": ("greedy", "beam", "sample")}


@pytest.fixture
def on_gpu():
    with backend.assuming(backend.GPU):
        yield


@functools.cache
def parts(name):
    return Parts(tiny.settings(name), {"train.dtype": "auto", "sharding.mode": "fsdp"})


def abstract_batch(model, rows):
    batch = model.batch(rows, choose_budget(ROWS[None], 8, model.conditions, model.targets))
    split = sharding.split_along(MESH, rows.ndim - 1)
    return sharding.with_shardings(batch, jax.tree.map(lambda _: split, batch))


def assert_lowers(function, *arguments):
    exported = jax.export.export(function, platforms=("tpu", "cuda"))(*arguments)
    assert (exported.platforms, exported.nr_devices) == (("tpu", "cuda"), 8)
    # That is a CPU's packing.
    assert "argsort" not in exported.mlir_module()
    assert any("dot_general" in line and "bf16" in line for line in exported.mlir_module().splitlines())


@pytest.mark.parametrize("name", SAMPLERS)
def test_the_training_step_lowers_for_eight_tpus_and_gpus(name, on_gpu):
    model = parts(name)
    stepper = Stepper(model.config, model.network, model.config.model.stages()[0], 6, MESH)
    assert stepper.abstract_state.weights.tables["user"].sharding == sharding.split_along(MESH, 0)
    assert_lowers(stepper.steps, stepper.abstract_state, abstract_batch(model, np.stack([ROWS[None]] * 3)), 0, 2)


@pytest.mark.parametrize(("name", "sampler"), [(name, sampler) for name in SAMPLERS for sampler in SAMPLERS[name]])
def test_the_sampler_lowers_for_eight_tpus_and_gpus(name, sampler, on_gpu):
    model = parts(name)
    decode = dataclasses.replace(model.config.decode, sampler=sampler, block_repeats=True, samples=2)
    write = generator.compiled(generator.generate, MESH, model.network, decode, model.assets.tokenizer.never_generated)
    shapes = model.network.shapes
    weights = sharding.with_shardings(shapes, sharding.state_shardings(shapes, MESH, fully=True))
    assert_lowers(write, weights, abstract_batch(model, ROWS)[0])


def one_step(settings, choices, dtype="float32"):
    """Returns a step's loss terms, and each weight's change, which under SGD is its gradient."""
    with backend.assuming(choices):
        model = Parts(settings, {"train.optimizer": "sgd", "train.learning_rate": 1.0, "train.dtype": dtype})
        stepper, weights = model.steppers()[-1], model.random_weights()
        state, (terms, _) = stepper.steps(stepper.begin(weights, 0), next(model.feed.blocks(0, 0, 1))[0], 0, 1)
    changes = jax.tree.leaves(jax.tree.map(np.subtract, state.weights, weights))
    return np.array(jax.tree.leaves(terms)), np.concatenate([change.ravel() for change in changes])


@pytest.mark.parametrize("name", [pytest.param(n, marks=pytest.mark.xdist_group(n)) for n in (*SAMPLERS, "nrt")])
def test_an_accelerators_step_equals_a_cpus_dropout_included(name):
    (terms, changes), expected = (one_step(tiny.settings(name), choices) for choices in (backend.GPU, backend.CPU))
    np.testing.assert_allclose(terms, expected[0], rtol=1e-4)
    np.testing.assert_allclose(changes, expected[1], atol=2e-6)


@pytest.mark.xdist_group("diffusion")
@pytest.mark.parametrize("choices", [backend.CPU, backend.GPU], ids=["cpu", "gpu"])
def test_a_bfloat16_step_is_near_a_float32_one(choices):
    terms, changes = one_step(tiny.settings("diffusion"), choices, "bfloat16")
    exact_terms, exact = one_step(tiny.settings("diffusion"), choices)
    np.testing.assert_allclose(terms, exact_terms, rtol=0.01)
    assert 0 < np.linalg.norm(changes - exact) < 0.05 * np.linalg.norm(exact)


def products(jaxpr):
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            yield equation
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            yield from products(inner)


@pytest.mark.parametrize("name", ["peter", "diffusion"])
def test_a_cpus_bfloat16_products_give_float32_as_its_instructions_need(name):
    paper = {"model.width": 512, "model.feed_forward": 2048, "train.dtype": "bfloat16"}
    with backend.assuming(backend.CPU):
        model = Parts(tiny.settings(name), paper)
        stepper = model.steppers()[-1]
        step = stepper.step.trace(stepper.abstract_state, *next(model.feed.on_host(0, 0, 1))).jaxpr.jaxpr
    flops = collections.Counter()
    for product in products(step):
        types = tuple(str(array.aval.dtype) for array in (*product.invars, *product.outvars))
        flops[types] += product_flops(step.replace(eqns=[product]))
    assert flops["bfloat16", "bfloat16", "float32"] > 0.9 * flops.total()


@pytest.mark.parametrize("name", [pytest.param(n, marks=pytest.mark.xdist_group(n)) for n in SAMPLERS])
def test_an_accelerator_writes_what_a_cpu_does(name):
    model = Parts(tiny.settings(name))

    def written(choices):
        with backend.assuming(choices):
            write = generator.compiled(generator.generate, sharding.make_mesh(), model.network, model.config.decode, ())
            return write(model.random_weights(), model.batch(ROWS)[0])

    (candidates, ratings), expected = written(backend.GPU), written(backend.CPU)
    np.testing.assert_array_equal(candidates.tokens, expected[0].tokens)
    np.testing.assert_allclose(ratings, expected[1], rtol=1e-5)


def test_on_an_accelerator_all_batches_have_one_shape(on_gpu):
    model = Parts(tiny.settings("diffusion"))
    meter = LossMeter(model.network, sharding.make_mesh(), 4)
    blocks = [*model.feed.blocks(0, 0, 40), *meter.on_host(model.conditions, model.targets)]
    assert {condition.budget for (condition, _), _ in blocks} == {Budget(jax.device_count())}


def test_on_a_cpu_a_split_that_fits_reuses_the_validation_program():
    model = Parts(tiny.settings("diffusion"))
    shorter = dataclasses.replace(model.targets, words=np.where(np.arange(16) < 3, model.targets.words, -1))
    with backend.assuming(backend.CPU):
        meter = LossMeter(model.network, sharding.make_mesh(), 16)
        small, large, again = (
            next(meter.on_host(model.conditions, t))[0][0].budget for t in (shorter, model.targets, shorter)
        )
    assert small.words < large.words
    assert again == large

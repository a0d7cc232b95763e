"""Gradients written by hand against those that JAX derives."""

import re

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from exrec_jax.nn import backend
from exrec_jax.nn.layers import LayerNorm, against_rows, project
from exrec_jax.nn.output import summed_cross_entropy


def assert_alike(ours, plain, *shapes):
    random = np.random.default_rng(0)
    arguments = [random.normal(1, 1, shape).astype(np.float32) for shape in shapes]

    def grads(function):
        return jax.jit(jax.value_and_grad(lambda given: jnp.sin(function(*given)).sum()))(arguments)

    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), grads(ours), grads(plain))


@pytest.mark.parametrize("outputs", [[3], [9], [3, 9]])
def test_a_projection_has_the_gradient_of_a_product(outputs):
    assert_alike(
        lambda x, *kernels: jnp.hstack(project(x, list(kernels))),
        lambda x, *kernels: x @ jnp.hstack(kernels),
        (7, 5),
        *((5, size) for size in outputs),
    )


@pytest.mark.parametrize("outputs", [[128], [512], [128, 512]])
def test_a_cpu_takes_no_product_of_the_gradient_in_float32(outputs):
    if jax.default_backend() != "cpu" or backend.fastest_dtype() != "bfloat16":
        pytest.skip("needs a CPU with bfloat16 instructions")
    x, kernels = jnp.ones((384, 256), jnp.bfloat16), [jnp.ones((256, size)) for size in outputs]
    grads = jax.grad(lambda *given: sum(jnp.sin(y).sum() for y in project(*given)), (0, 1))
    program = jax.jit(grads).lower(x, kernels).compile().as_text()
    types = dict(re.findall(r"%(\S+) = (\w+)\[", program))
    assert [types[left] for left in re.findall(r" dot\(%(\S+),", program)] == ["bf16"] * 3 * len(outputs)


@pytest.mark.parametrize("rows", [1, 8, 9])
def test_few_rows_and_many_meet_a_table_alike(rows):
    assert_alike(against_rows, jnp.inner, (rows, 5), (6, 5))


def test_the_norm_has_the_gradient_of_flax_s():
    def applied(module):
        return lambda x, scale, bias: module.apply({"params": {"scale": scale, "bias": bias}}, x)

    assert_alike(applied(LayerNorm(1e-5, "float32")), applied(nn.LayerNorm(1e-5)), (7, 5), (5,), (5,))


def test_the_cross_entropy_has_the_gradient_of_a_plain_one():
    words = np.array([3, -1, 0, 3])

    def plain(hidden, weights, bias):
        return -(jax.nn.log_softmax(hidden @ weights.T + bias)[np.arange(4), words] * (words >= 0)).sum()

    assert_alike(lambda *given: summed_cross_entropy(*given, words), plain, (4, 5), (6, 5), (6,))

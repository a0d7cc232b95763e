import flax.linen as nn
import jax
import numpy as np
import pytest
from jax.interpreters.partial_eval import dce_jaxpr

from exrec_jax.jobs.benchmark.flops import product_flops
from exrec_jax.models.cvae import CONFIG
from exrec_jax.models.cvae.blocks import LatentEncoder, encode, orthogonal
from exrec_jax.models.cvae.model import gaussian_kl
from tests import tiny
from tests.models.parts import Parts


@pytest.mark.parametrize("shape", [(5, 5), (12, 36), (200, 7)])
def test_an_orthogonal_kernel_is_the_one_that_flax_draws(shape):
    key = jax.random.key(3)
    np.testing.assert_allclose(orthogonal(key, shape), nn.initializers.orthogonal()(key, shape), atol=1e-5)


def test_the_cvae_starts_with_no_kl_to_shed_and_a_signal_that_depends_on_its_input():
    config, y = CONFIG(), np.random.default_rng(0).normal(size=(8, 16)).astype(np.float32)
    network = LatentEncoder(16, (), config.latent_widths[-1:])
    run = nn.init_with_output(lambda network: encode([network], [y])[0], network)
    first = jax.jit(lambda seed: run(jax.random.key(seed))[0])
    (signal, (prior,)), (_, (posterior,)) = first(0), first(1)
    assert gaussian_kl(posterior, prior).mean() < config.free_nats
    assert signal.std(0).mean() > 0.1


def test_drawing_one_operation_at_a_time_equals_flax_s_init_and_keeps_given_parameters():
    network = Parts(tiny.settings("nrt")).network
    expected = network._initialise(np.uint32(5))
    expected.params["encoder"] = jax.tree.map(np.ones_like, expected.params["encoder"])
    found = network.create(5, {"encoder": expected.params["encoder"]})
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), found, expected)


@pytest.mark.parametrize("name", ["diffusion", "cvae"])
def test_drawing_the_first_weights_runs_no_layer(name):
    network = Parts(tiny.settings(name)).network
    program = type(network)._initialise.trace(network, np.uint32(0)).jaxpr.jaxpr
    assert product_flops(program) > 0
    assert product_flops(dce_jaxpr(program, [True] * len(program.outvars))[0]) == 0

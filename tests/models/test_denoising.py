"""The reverse chain on a real network."""

import pathlib

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import exrec_jax
from exrec_jax.models.diffusion import Diffusion
from exrec_jax.nn.diffusion import add_noise
from tests import tiny
from tests.models.parts import Parts

pytestmark = pytest.mark.xdist_group("diffusion")
RELEASED = pathlib.Path(__file__).parents[1] / "release/stored/diffusion"


# Copying reads the written words off their vectors, so it is exact only while they can be recognised.
@pytest.mark.parametrize(("copy", "times"), [(False, [5, 30, 60, 100]), (True, [5, 10, 15, 20])])
def test_denoise_equals_teacher_forcing_on_clean_and_on_noisy_words(monkeypatch, copy, times):
    model = Parts(tiny.settings("diffusion"), {"model.keywords": "feature", "model.copy": copy})

    @jax.jit
    def losses(weights, condition, target, t):
        call, condition = model.network.bind(weights, condition)
        x_t = add_noise(call("word_vectors")[jnp.maximum(target.words, 0)], call("gammas")[t], jax.random.key(1))
        # Training gets the same noisy words, in place of those that it would draw.
        monkeypatch.setattr(Diffusion, "corrupt", lambda self, x, key: self.at_time(x[:, :1], x_t[:, :-1], t))
        terms = call("loss", condition, target, jax.random.key(0), False)
        logits = call("denoise", call("start", condition)[0], x_t, t)
        each = optax.softmax_cross_entropy_with_integer_labels(logits, jnp.maximum(target.words, 0))
        return jnp.where(target.words >= 0, each, 0).sum(), terms["text"].total, terms["inference_text"].total

    inputs = (model.random_weights(), *model.batch(range(4)))
    denoised, _, clean = map(float, losses(*inputs, np.array([0, 0, 0, 0])))
    assert denoised == pytest.approx(clean, rel=1e-5)
    denoised, noisy, _ = map(float, losses(*inputs, np.array(times)))
    assert denoised == pytest.approx(noisy, rel=1e-5)
    assert denoised != pytest.approx(clean, rel=1e-4)


def repeats_a_pair(text):
    pairs = list(zip(text.split(), text.split()[1:], strict=False))
    return len(set(pairs)) < len(pairs)


def test_the_chain_blocks_repeats_only_if_asked():
    def repeating(block):
        decode = {"sampler": "diffusion", "diffusion_steps": 3, "block_repeats": block}
        explainer = exrec_jax.load(RELEASED, {"decode": decode})
        answers = explainer.explain_batch(zip(explainer.users[:8], explainer.items[:8], strict=False))
        return sum(repeats_a_pair(answer.text) for answer in answers)

    assert repeating(False) > 0
    assert repeating(True) == 0

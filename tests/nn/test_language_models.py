"""The one Transformer trains in each of its forms."""

import dataclasses

import jax
import numpy as np
import optax
import pytest
from flax import traverse_util

from exrec_jax.data.batching.batches import Budget
from exrec_jax.data.batching.tokenizers import PAD
from exrec_jax.nn.language_models import CausalLM, Prefix, TextEncoder, Texts, gpt2_architecture
from exrec_jax.nn.transformer import Architecture, RelativePositions

PLAIN = Architecture(1, 16, 4, 16, dropout=0.05)
BERT = dataclasses.replace(PLAIN, activation="gelu", float32_states=True, inner_dropout=False)
LLAMA = dataclasses.replace(
    BERT, activation="silu", pre_norm=True, gated=True, rms_norm=True, bias=False, key_heads=2, rotary=(1.0, 0.1)
)
FORMS = {
    "PETER": CausalLM(PLAIN, 8, 6, tied=False),
    "GPT-2": CausalLM(gpt2_architecture(1, 16, 4, 16, 0.05, "float32"), 8, 6),
    "Llama in bfloat16": CausalLM(dataclasses.replace(LLAMA, dtype="bfloat16"), 8, tied=False),
    "BERT": TextEncoder(BERT, 8, 6, 2),
    "MPNet": TextEncoder(dataclasses.replace(BERT, relative=RelativePositions(16, 32)), 8, 8, 0, first_position=2),
    "DeBERTa": TextEncoder(dataclasses.replace(BERT, relative=RelativePositions(16, 32, disentangled=True)), 8, 0, 0),
}
# Only attention can tell the rows apart after their first token.
TOKENS = np.array([[0, 3, 4, 5], [1, 3, 4, PAD], [2, 3, PAD, PAD]])
LABELS = np.array([[7, 6, 5, 4], [1, 2, 3, PAD], [0, 7, PAD, PAD]])
TEXTS = Texts(TOKENS, np.tile([0, 0, 1, 1], (3, 1)), np.zeros_like(TOKENS))


def token_loss(model, seed=None):
    if isinstance(model, TextEncoder):
        states = model(TEXTS, seed)
    else:
        states = model(Prefix(np.zeros((3, 0, 16), np.float32), np.zeros((3, 0), bool)), TOKENS, Budget(), seed)
    return model.words.loss(states, jax.numpy.asarray(LABELS), Budget()) / (LABELS != PAD).sum()


def random_params(model):
    random, shapes = np.random.default_rng(0), jax.eval_shape(lambda: model.init(jax.random.key(0), method=token_loss))
    return jax.tree.map_with_path(
        lambda path, leaf: random.normal(path[-1].key == "scale", 0.2, leaf.shape).astype(np.float32), shapes
    )


@pytest.mark.parametrize("form", FORMS)
def test_every_parameter_gets_a_gradient_and_a_tiny_model_overfits(form):
    model, optimiser = FORMS[form], optax.adam(0.02)

    @jax.jit
    def train(params):
        def step(state, seed):
            loss, grads = jax.value_and_grad(lambda params: model.apply(params, seed, method=token_loss))(state[0])
            updates, moments = optimiser.update(grads, state[1])
            return (optax.apply_updates(state[0], updates), moments), (loss, grads)

        end, (losses, grads) = jax.lax.scan(step, (params, optimiser.init(params)), np.arange(300, dtype=np.uint32))
        return losses[0], model.apply(end[0], method=token_loss), grads

    first, last, grads = jax.device_get(train(random_params(model)))
    assert [path for path, grad in traverse_util.flatten_dict(grads).items() if np.abs(grad[0]).max() < 1e-6] == []
    assert first > 1.5
    assert last < 0.02


@pytest.mark.parametrize(("form", "pre_norm"), [("MPNet", False), ("BERT", True)])
def test_the_top_layers_alone_go_on_from_the_stored_states_of_the_lower(form, pre_norm):
    model = FORMS[form].clone(shape=dataclasses.replace(FORMS[form].shape, layers=2, pre_norm=pre_norm))
    params, seed = random_params(model), np.uint32(3)
    run = jax.jit(model.apply, static_argnames="layers")
    stored = np.asarray(run(params, TEXTS, seed, layers=range(1)))
    top = {"params": {"stack": {name: part for name, part in params["params"]["stack"].items() if name != "block_0"}}}
    found = run(top, TEXTS, seed, layers=range(1, 2), states=stored)
    np.testing.assert_allclose(found, run(params, TEXTS, seed), atol=1e-5)
    with pytest.raises(ValueError, match="needs the states"):
        run(params, TEXTS, layers=range(1, 2))

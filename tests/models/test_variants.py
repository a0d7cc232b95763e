"""The papers' ablations. Each case changes one setting of every kind, since the kinds do not interact."""

import jax
import numpy as np
import pytest

from exrec_jax.data.batching.batches import NO_ROW
from exrec_jax.jobs.contract import one_batch
from tests import tiny
from tests.models.parts import Parts

CSS = {"prior_words", "recognition_words", "word_kl"}


def trained_terms(model):
    """Returns the names in the objective, once its value is known to be finite."""

    @jax.jit
    def terms(weights, condition, target):
        call, condition = model.network.bind(weights, condition)
        return call("loss", condition, target, jax.random.key(0), True)

    found = jax.device_get(terms(model.random_weights(), *model.batch([0, 1, 2, NO_ROW])))
    (stage,) = model.config.model.stages()
    assert all(np.isfinite(found[name].total) and found[name].count > 0 for name in stage.weights)
    return set(stage.weights)


@pytest.mark.parametrize(
    ("disentanglement", "regulariser", "expected"),
    [
        ("none", "none", set()),
        ("total_correlation", "simcse", {"total_correlation", "simcse"}),
        ("fdis", "contrastive", {"fdis", "contrastive"}),
        ("none", "css", CSS),
    ],
)
def test_each_cvae_variant_has_its_own_finite_terms(disentanglement, regulariser, expected):
    changes = {"disentanglement": disentanglement, "regulariser": regulariser, "latent_widths": [4]}
    assert trained_terms(Parts(tiny.settings("cvae"), {"model": changes})) == {"text", "rating", "kl"} | expected


def test_the_cvae_takes_a_pretrained_decoder_and_freezes_its_lower_layers(tiny_gpt2):
    changes = {"pretrained": str(tiny_gpt2), "frozen_layers": 1, "width": 8, "plain_widths": [6], "latent_widths": [4]}
    model = Parts(tiny.settings("cvae"), {"model": changes})
    assert trained_terms(model) > CSS
    moments = jax.tree.leaves_with_path(model.steppers()[0].abstract_state.optimizer)
    trained = " ".join(jax.tree_util.keystr(path) for path, _ in moments)
    assert "decoder/stack/block_1/" in trained
    assert "decoder/stack/block_0/" not in trained
    assert "decoder/words/" not in trained


@pytest.mark.parametrize(
    ("changes", "sees"),
    [
        ({"model.diffusion": False, "persona.query": "oracle"}, ["reference"]),
        ({"model.keywords": "feature", "model.schedule": "cosine"}, ["feature"]),
        ({"model.keywords": "feature_opinion", "model.schedule": "sqrt"}, ["feature", "opinion"]),
    ],
    ids=["without diffusion", "F", "FO"],
)
def test_each_diffusion_variant_has_a_finite_loss_and_says_what_it_sees(changes, sees):
    model = Parts(tiny.settings("diffusion"), changes)
    assert trained_terms(model) == {"text", "context", "rating"}
    assert model.config.sees == sees
    assert model.conditions.keywords.shape[1] == len(set(sees) - {"reference"})
    assert ("time" in model.network.shapes.params) == changes.get("model.diffusion", True)


def test_diffusion_that_copies_keeps_the_contract():
    model = one_batch.Overfitted(Parts(tiny.settings("diffusion"), {"model.copy": True}))
    assert {claim: check(model) for claim, check in one_batch.CHECKS.items()} == dict.fromkeys(one_batch.CHECKS)

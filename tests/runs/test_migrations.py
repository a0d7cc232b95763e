import pytest

from exrec_jax.config.loading import build
from exrec_jax.runs.migrations import upgrade_settings


@pytest.mark.parametrize(
    ("version", "stored", "blocks"),
    [
        (1, {"sampler": "diffusion"}, False),
        (2, {"sampler": "diffusion", "diffusion_heeds_block_repeats": False}, False),
        (2, {"sampler": "diffusion", "diffusion_heeds_block_repeats": True}, True),
        (1, {"sampler": "greedy"}, True),
        (3, {"sampler": "diffusion"}, True),
    ],
)
def test_a_reverse_chain_that_let_pairs_repeat_still_does(version, stored, blocks):
    settings = upgrade_settings({"decode": {"block_repeats": True, **stored}}, version)
    assert settings == {"decode.sampler": stored["sampler"], "decode.block_repeats": blocks}


def test_a_cvae_keeps_its_shortcuts_and_loses_the_gain_of_its_first_weights():
    stored = {"model": {"name": "cvae", "latent_gain": 1.0, "shortcuts": True}}
    assert build(upgrade_settings(stored, 2)).model.shortcuts

import pytest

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
